// The jobs that are a copy: to_device, to_host, and full, which copies one value everywhere.
#include "python/copy.h"

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/borrow.h"
#include "python/device_array.h"
#include "python/devices.h"
#include "python/job.h"

static void init_copy(gnpy_job *job, const char *name, PyObject *device, const gnpy_array *source) {
    gnpy_job_init(job, name, device, gn_cpu_copy, gn_cuda_copy, NULL);
    gn_space_from(&job->space, &source->view);
    job->inputs = 1;
    job->input[0] = source;
    job->dtype = source->view.dtype;
    job->home = GNPY_RESULT_RESIDENT;
}

PyObject *gnpy_to_host(PyObject *device_array) {
    gnpy_array source;
    PyObject *result = NULL;
    if (gnpy_array_from(device_array, &source)) {
        gnpy_job job;
        init_copy(&job, "to_host", Py_None, &source);
        job.home = GNPY_RESULT_HOST;
        result = gnpy_job_run(&job);
    }
    gnpy_array_release(&source);
    return result;
}

static PyObject *to_host(PyObject *Py_UNUSED(module), PyObject *anything) {
    PyObject *array = gnpy_adopt(anything, false);
    if (array) {
        Py_SETREF(array, gnpy_is_device_array(array) ? gnpy_to_host(array) : PyArray_FROM_O(array));
    }
    return array;
}

// Makes `source` something that a job on device `wanted` can read.
static bool bring_within_reach(gnpy_array *source, int wanted) {
    const bool stays = source->device == GN_AUTO || wanted == GN_AUTO || wanted == source->device ||
                       (wanted == GN_ANY_GPU && source->device >= 0);
    if (stays) {
        return true;
    }
    if (source->device == GN_CPU) {
        source->device = GN_AUTO; // its memory is host memory like any other
        return true;
    }
    PyObject *host = gnpy_to_host(source->object);
    gnpy_array_release(source);
    const bool ok = host && gnpy_array_from(host, source);
    Py_XDECREF(host);
    return ok;
}

static PyObject *to_device(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *anything = NULL;
    PyObject *device = NULL;
    int wanted = GN_AUTO;
    if (!PyArg_ParseTuple(arguments, "OO", &anything, &device) ||
        !gnpy_parse_device(device, &wanted)) {
        return NULL;
    }
    gnpy_array source;
    PyObject *result = NULL;
    const bool ok = gnpy_array_from(anything, &source);
    if (ok && wanted == GN_CPU && source.device >= 0) {
        // The download is already a private copy, and only needs wrapping.
        if (bring_within_reach(&source, wanted)) {
            result = gnpy_device_array_over(&source.view, GN_CPU, source.object);
        }
    } else if (ok && bring_within_reach(&source, wanted)) {
        gnpy_job job;
        init_copy(&job, "to_device", device, &source);
        result = gnpy_job_run(&job);
    }
    gnpy_array_release(&source);
    return result;
}

// (target, source), of one shape. From the host to packed memory this needs no kernel.
static PyObject *copy_into(PyObject *Py_UNUSED(module), PyObject *const *argument,
                           Py_ssize_t count) {
    gnpy_array target = {.object = NULL};
    gnpy_array source = {.object = NULL};
    PyObject *result = NULL;
    if (gnpy_expect_arguments(count, 2) && gnpy_array_for_out(argument[0], &target) &&
        gnpy_array_from(argument[1], &source)) {
        gnpy_job job;
        init_copy(&job, "copy", Py_None, &source);
        job.out = &target;
        result = gnpy_job_run(&job);
    }
    gnpy_array_release(&source);
    gnpy_array_release(&target);
    return result;
}

// Sets a C-order space of the given shape, which `value` must broadcast to.
static bool space_of_shape(const char *name, PyObject *shape, gn_view *value, gn_space *space) {
    PyArray_Dims given = {NULL, 0};
    if (!PyArray_IntpConverter(shape, &given)) {
        return false;
    }
    gn_view wanted = {.rank = given.len};
    bool negative = false;
    for (int axis = 0; axis < given.len; axis++) {
        wanted.shape[axis] = given.ptr[axis];
        negative = negative || given.ptr[axis] < 0;
    }
    PyDimMem_FREE(given.ptr);
    if (negative) {
        PyErr_Format(PyExc_ValueError, "%s: negative dimensions are not allowed: %R", name, shape);
        return false;
    }
    gn_space_from(space, &wanted); // equal strides keep the axes in order
    const gn_view unaligned = *value;
    gn_view_raise_rank(value, wanted.rank);
    bool fits = value->rank == wanted.rank;
    for (int axis = 0; fits && axis < wanted.rank; axis++) {
        fits = value->shape[axis] == 1 || value->shape[axis] == wanted.shape[axis];
    }
    if (!fits) {
        gnpy_raise_shapes("%s: could not broadcast a value of shape %S into shape %S", name,
                          &unaligned, &wanted);
    }
    return fits;
}

// The array takes `value`'s dtype and, if `filled`, its elements.
static PyObject *create(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name = NULL;
    PyObject *shape = NULL;
    PyObject *value_argument = NULL;
    int filled = 0;
    PyObject *device = NULL;
    if (!PyArg_ParseTuple(arguments, "sOOpO", &name, &shape, &value_argument, &filled, &device)) {
        return NULL;
    }
    gnpy_array value;
    PyObject *result = NULL;
    if (gnpy_array_from(value_argument, &value)) {
        gnpy_job job;
        init_copy(&job, name, device, &value);
        job.cpu = filled ? job.cpu : NULL;
        if (space_of_shape(name, shape, &value.view, &job.space)) {
            result = gnpy_job_run(&job);
        }
    }
    gnpy_array_release(&value);
    return result;
}

PyMethodDef gnpy_copy_methods[] = {
    {"to_host", to_host, METH_O, NULL},
    {"to_device", to_device, METH_VARARGS, NULL},
    GNPY_FASTCALL("copy_into", copy_into),
    {"create", create, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
