#include "python/ndarray.h"

#include "python/device_array.h"
#include "python/dtype.h"
#include "python/hooks.h"
#include "python/interrupts.h"

// np.asarray makes an array of one object from it.
static PyObject *refuse_sparse(PyObject *given, PyObject *converted) {
    if (converted && PyArray_ISOBJECT((PyArrayObject *)converted) &&
        gnpy_has_attribute_named(given, "toarray")) {
        PyErr_SetString(PyExc_TypeError,
                        "gpunum does not support sparse matrices. Pass .toarray(), "
                        "or .data for the stored values alone.");
        Py_CLEAR(converted);
    }
    return converted;
}

static bool check_nested(PyObject *anything, int depth) {
    if (PyArray_CheckExact(anything) || anything == Py_None || gnpy_is_device_array(anything) ||
        PyArray_IsAnyScalar(anything)) {
        return true;
    }
    if (!PyList_Check(anything) && !PyTuple_Check(anything)) {
        return gnpy_went_well(gnpy_call_hook(GNPY_REFUSE_EXTRAS, "(O)", anything));
    }
    if (depth == NPY_MAXDIMS) {
        PyErr_Format(PyExc_ValueError, "an array can have %d dimensions at most", NPY_MAXDIMS);
        return false;
    }
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PySequence_Fast_GET_SIZE(anything); i++) {
        PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(anything, i));
        ok = PyFloat_CheckExact(item) || PyLong_CheckExact(item) || check_nested(item, depth + 1);
        Py_DECREF(item);
    }
    return ok;
}

bool gnpy_check_plain(PyObject *anything) {
    return check_nested(anything, 0);
}

PyObject *gnpy_as_ndarray(PyObject *anything) {
    if (PyArray_Check(anything)) {
        return Py_NewRef(anything);
    }
    const bool only_dlpack = PyType_HasFeature(Py_TYPE(anything), Py_TPFLAGS_HEAPTYPE) &&
                             gnpy_has_attribute_named(anything, "__dlpack__") &&
                             !gnpy_has_attribute_named(anything, "__array__");
    PyObject *converted = only_dlpack ? gnpy_call_hook(GNPY_FROM_DLPACK, "(O)", anything)
                                      : refuse_sparse(anything, PyArray_FROM_O(anything));
    if (converted && !gnpy_check_plain(converted)) { // a dataset in a file may read as masked
        Py_CLEAR(converted);
    }
    return converted;
}

bool gnpy_view_ndarray(PyArrayObject *ndarray, gn_view *view) {
    view->data = PyArray_BYTES(ndarray);
    view->swapped = PyArray_ISBYTESWAPPED(ndarray);
    view->on_gpu = false;
    view->rank = PyArray_NDIM(ndarray);
    for (int axis = 0; axis < view->rank; axis++) {
        view->shape[axis] = PyArray_DIM(ndarray, axis);
        view->stride[axis] = PyArray_STRIDE(ndarray, axis);
    }
    return gnpy_dtype_from(PyArray_DESCR(ndarray), &view->dtype);
}

bool gnpy_check_writable(const gn_view *view, bool is_writable) {
    if (!is_writable) {
        PyErr_SetString(PyExc_ValueError, "out is read-only; pass a writable array, or none");
    } else if (gn_view_repeats(view)) {
        PyErr_SetString(PyExc_ValueError,
                        "out is broadcast, so its elements share memory; pass a copy of it");
    }
    return !PyErr_Occurred();
}

bool gnpy_check_size(const gn_view *view) {
    int64_t bytes = gn_dtype_size(view->dtype);
    for (int axis = 0; axis < view->rank; axis++) {
        if (__builtin_mul_overflow(bytes, gn_max(view->shape[axis], 1), &bytes)) {
            PyErr_SetString(PyExc_ValueError, "array is too big: it would need over 2**63 bytes");
            return false;
        }
    }
    return true;
}

PyObject *gnpy_new_ndarray(gn_view *view) {
    PyObject *ndarray = PyArray_NewFromDescr(&PyArray_Type, gnpy_descriptor(view->dtype),
                                             view->rank, view->shape, view->stride, NULL, 0, NULL);
    view->data = ndarray ? PyArray_BYTES((PyArrayObject *)ndarray) : NULL;
    return ndarray;
}

PyObject *gnpy_shape_tuple(const gn_view *view) {
    return PyArray_IntTupleFromIntp(view->rank, view->shape);
}

void gnpy_raise_shapes(const char *format, const char *job, const gn_view *a, const gn_view *b) {
    PyObject *first = gnpy_shape_tuple(a);
    PyObject *second = first ? gnpy_shape_tuple(b) : NULL;
    if (second) {
        PyErr_Format(PyExc_ValueError, format, job, first, second);
    }
    Py_XDECREF(first);
    Py_XDECREF(second);
}

static void raise_axis_error(Py_ssize_t axis, int rank) {
    PyObject *error = gnpy_call_hook(GNPY_AXIS_ERROR, "(ni)", axis, rank);
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    }
    Py_XDECREF(error);
}

bool gnpy_parse_axis(PyObject *argument, int rank, int *axis) {
    if (PyBool_Check(argument)) {
        PyErr_SetString(PyExc_TypeError, "axis must be an integer, not a bool");
        return false;
    }
    const Py_ssize_t given = PyNumber_AsSsize_t(argument, PyExc_OverflowError);
    if (given == -1 && PyErr_Occurred()) {
        return false;
    }
    if (given < -rank || given >= rank) {
        raise_axis_error(given, rank);
        return false;
    }
    *axis = (int)(given < 0 ? given + rank : given);
    return true;
}

int gnpy_parse_integers(PyObject *sequence, int64_t *integers) {
    const int count = PyArray_IntpFromSequence(sequence, integers, GN_MAX_RANK);
    if (count > GN_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "an array can have %d dimensions at most", NPY_MAXDIMS);
        return -1;
    }
    return count;
}

bool gnpy_parse_view(PyObject *arguments, int64_t *offset, gn_view *view, int *read_only) {
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    if (!PyArg_ParseTuple(arguments, "lOO|p", offset, &shape, &strides, read_only)) {
        return false;
    }
    view->dtype = GN_UINT8;
    view->rank = gnpy_parse_integers(shape, view->shape);
    const int count = view->rank < 0 ? -1 : gnpy_parse_integers(strides, view->stride);
    bool fits = count == view->rank && count <= NPY_MAXDIMS;
    for (int axis = 0; fits && axis < count; axis++) {
        fits = view->shape[axis] >= 0;
    }
    if (count >= 0 && !fits) {
        PyErr_Format(PyExc_ValueError, "an array has %d dimensions at most, and none is negative",
                     NPY_MAXDIMS);
    }
    return count >= 0 && fits && gnpy_check_size(view);
}
