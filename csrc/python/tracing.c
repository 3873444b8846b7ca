#include "python/tracing.h"

#include "python/array.h"
#include "python/device_array.h"
#include "python/dtype.h"

static PyObject *traced_type;
static PyObject *traced_functions; // a module

bool gnpy_any_traced(PyObject *const *argument, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if ((PyObject *)Py_TYPE(argument[i]) == traced_type) {
            return true;
        }
    }
    return false;
}

PyObject *gnpy_trace(const char *function, PyObject *const *argument, Py_ssize_t count) {
    PyObject *callable = PyObject_GetAttrString(traced_functions, function);
    PyObject *result =
        callable ? PyObject_Vectorcall(callable, argument, (size_t)count, NULL) : NULL;
    Py_XDECREF(callable);
    return result;
}

static PyObject *set_tracer(PyObject *Py_UNUSED(module), PyObject *const *argument,
                            Py_ssize_t count) {
    if (!gnpy_expect_arguments(count, 2)) {
        return NULL;
    }
    Py_XSETREF(traced_type, Py_NewRef(argument[0]));
    Py_XSETREF(traced_functions, Py_NewRef(argument[1]));
    Py_RETURN_NONE;
}

// The next three give the tracer the checks, and the errors, of every other job.

static PyObject *supported_dtype(PyObject *Py_UNUSED(module), PyObject *given) {
    gn_dtype dtype = GN_FLOAT64;
    return gnpy_parse_dtype(given, &dtype) ? (PyObject *)gnpy_descriptor(dtype) : NULL;
}

static PyObject *as_array(PyObject *Py_UNUSED(module), PyObject *anything) {
    gnpy_array array;
    PyObject *result =
        gnpy_array_from(anything, &array) ? PyArray_EnsureArray(Py_NewRef(array.object)) : NULL;
    gnpy_array_release(&array);
    return result;
}

static PyObject *check_out(PyObject *Py_UNUSED(module), PyObject *out) {
    gnpy_array array;
    const bool ok = gnpy_array_for_out(out, &array);
    gnpy_array_release(&array);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *layout_bytes(int64_t dtype, int rank, const int64_t *shape,
                              const int64_t *stride) {
    int64_t words[1 + 2 * GN_MAX_RANK];
    words[0] = dtype;
    for (int axis = 0; axis < rank; axis++) {
        words[1 + 2 * axis] = shape[axis];
        words[2 + 2 * axis] = stride[axis];
    }
    return PyBytes_FromStringAndSize((const char *)words,
                                     (1 + 2 * rank) * (Py_ssize_t)sizeof *words);
}

// None for a kind of argument that needs more care.
static PyObject *signature_of(PyObject *argument) {
    if (PyArray_CheckExact(argument)) {
        PyArrayObject *array = (PyArrayObject *)argument;
        return layout_bytes(PyArray_TYPE(array), PyArray_NDIM(array), PyArray_DIMS(array),
                            PyArray_STRIDES(array));
    }
    if (gnpy_is_device_array(argument)) {
        const gn_view *view = &((gnpy_device_array *)argument)->view;
        return layout_bytes(~(int64_t)view->dtype, view->rank, view->shape, view->stride);
    }
    if (PyFloat_CheckExact(argument)) {
        return Py_NewRef(Py_TYPE(argument));
    }
    if (PyLong_CheckExact(argument) || PyBool_Check(argument) || PyUnicode_CheckExact(argument)) {
        return PyTuple_Pack(2, Py_TYPE(argument), argument);
    }
    Py_RETURN_NONE;
}

// A key that is equal for arguments that trace alike, made without running any Python; or None.
static PyObject *signature(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const Py_ssize_t count = PyTuple_Size(arguments);
    PyObject *key = count < 0 ? NULL : PyTuple_New(count);
    for (Py_ssize_t i = 0; key && i < count; i++) {
        PyObject *part = signature_of(PyTuple_GET_ITEM(arguments, i));
        if (!part || part == Py_None) {
            Py_DECREF(key);
            return part;
        }
        PyTuple_SET_ITEM(key, i, part);
    }
    return key;
}

PyMethodDef gnpy_tracing_methods[] = {
    GNPY_FASTCALL("set_tracer", set_tracer), {"supported_dtype", supported_dtype, METH_O, NULL},
    {"as_array", as_array, METH_O, NULL},    {"check_out", check_out, METH_O, NULL},
    {"signature", signature, METH_O, NULL},  {NULL, NULL, 0, NULL},
};
