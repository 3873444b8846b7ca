#include "python/job.h"

// `head` is a NumPy array of the first two elements.
static PyObject *arange(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *head_argument = NULL;
    PyObject *device = NULL;
    long long length = 0;
    if (!PyArg_ParseTuple(arguments, "O!LO", &PyArray_Type, &head_argument, &length, &device)) {
        return NULL;
    }
    gnpy_array head;
    PyObject *result = NULL;
    if (!gnpy_array_from(head_argument, &head)) {
        goto done;
    }
    if (head.view.rank != 1 || head.view.shape[0] != 2 || head.view.swapped || length < 0) {
        PyErr_SetString(PyExc_ValueError, "expected two native elements and a length");
        goto done;
    }
    if (gn_is_complex(head.view.dtype)) {
        PyErr_SetString(PyExc_TypeError, "arange takes real numbers; multiply its result by 1j");
        goto done;
    }
    gn_arange given = {0, 0};
    const size_t size = (size_t)gn_dtype_size(head.view.dtype);
    memcpy(&given.first, head.view.data, size);
    memcpy(&given.second, head.view.data + head.view.stride[0], size);

    gnpy_job job;
    gn_command *command = gnpy_job_begin(&job, "arange", device, GN_ARANGE);
    command->arange = given;
    head.view.shape[0] = length;
    gn_space_from(&command->space, &head.view);
    job.dtype = head.view.dtype;
    job.home = GNPY_RESULT_RESIDENT;
    result = gnpy_job_run(&job);
done:
    gnpy_array_release(&head);
    return result;
}

PyMethodDef gnpy_arange_methods[] = {{"arange", arange, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
