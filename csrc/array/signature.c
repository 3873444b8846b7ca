// The key under which a function with retrace=False finds its trace.
#include "python/device_array.h"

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

PyMethodDef gntr_signature_methods[] = {{"signature", signature, METH_O, NULL},
                                        {NULL, NULL, 0, NULL}};
