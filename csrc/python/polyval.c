#include "python/job.h"

#include "core/jobs.h"
#include "python/copy.h"
#include "python/dtype.h"
#include "python/defer.h"

enum {
    COEFFICIENTS,
    POINTS,
    ASCENDING,
    COMPENSATED,
    DTYPE,
    OUT,
    DEVICE,
    ARGUMENTS
};

static bool check_coefficients(const gn_view *p) {
    if (p->rank != 1) {
        PyErr_Format(p->rank == 0 ? PyExc_TypeError : PyExc_ValueError,
                     "polyval: p must be a sequence of coefficients with one dimension, not %d; "
                     "the points x come second",
                     p->rank);
    }
    return p->rank == 1;
}

// The zero polynomial has one coefficient, which takes no part in promotion. It stays on its
// device.
static bool fill_in_zero(gnpy_array *p) {
    const int device = p->device;
    gnpy_array_release(p);
    p->view.dtype = GN_BOOL;
    p->view.shape[0] = 1;
    p->view.stride[0] = 1;
    p->object = PyArray_ZEROS(1, p->view.shape, NPY_BOOL, false);
    if (p->object && device != GN_AUTO) {
        Py_SETREF(p->object, gnpy_to_device(p->object, device));
    }
    return p->object != NULL;
}

static PyObject *evaluate(PyObject *const *argument, gnpy_array *p, const gnpy_array *x,
                          const gnpy_array *out) {
    const int ascending = PyObject_IsTrue(argument[ASCENDING]);
    const int compensated = ascending < 0 ? -1 : PyObject_IsTrue(argument[COMPENSATED]);
    if (compensated < 0 || !check_coefficients(&p->view) ||
        (p->view.shape[0] == 0 && !fill_in_zero(p))) {
        return NULL;
    }
    gn_dtype dtype = gnpy_promote(p->view.dtype, x->view.dtype);
    if (!gnpy_parse_dtype(argument[DTYPE], &dtype) ||
        !gnpy_check_cast("polyval", "p", p->view.dtype, dtype) ||
        !gnpy_check_cast("polyval", "x", x->view.dtype, dtype) ||
        (out && !gnpy_check_cast("polyval", "the result, for out,", dtype, out->view.dtype))) {
        return NULL;
    }
    gnpy_job job;
    gn_command *command = gnpy_job_begin(&job, "polyval", argument[DEVICE], GN_POLY);
    gn_space_from(&command->space, &x->view);
    gnpy_job_read(&job, x);
    const int buffer = gn_single_add_argument(&job.single);
    job.arguments[buffer] = p->object;
    const int64_t count = p->view.shape[0];
    const int64_t stride = ascending ? -p->view.stride[0] : p->view.stride[0];
    command->poly = (gn_poly_command){
        .coefficients = {.buffer = buffer,
                         .dtype = p->view.dtype,
                         .offset = ascending ? (1 - count) * stride : 0,
                         .stride = &stride},
        .count = count,
        .dtype = dtype,
        .compensated = compensated && gn_is_float(dtype)}; // integers are exact already
    job.dtype = dtype;
    job.out = out;
    return gnpy_job_run(&job);
}

static PyObject *polyval(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    PyObject *result = NULL;
    if (gnpy_deferred("polyval", argument, count, &result)) {
        return result;
    }
    gnpy_array p;
    gnpy_array x;
    gnpy_array out;
    p.object = NULL;
    x.object = NULL;
    out.object = NULL;
    if (gnpy_expect_arguments(count, ARGUMENTS) && gnpy_array_from(argument[COEFFICIENTS], &p) &&
        gnpy_array_from(argument[POINTS], &x) && gnpy_array_for_out(argument[OUT], &out)) {
        result = gnpy_has_complex(&p, &x, &out, argument[DTYPE])
                     ? gnpy_traced_job("polyval", argument, count)
                     : evaluate(argument, &p, &x, out.object ? &out : NULL);
    }
    gnpy_array_release(&p);
    gnpy_array_release(&x);
    gnpy_array_release(&out);
    return result;
}

PyMethodDef gnpy_polyval_methods[] = {GNPY_FASTCALL("polyval", polyval), {NULL, NULL, 0, NULL}};
