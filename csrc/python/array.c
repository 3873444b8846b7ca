#include "python/array.h"

#include "python/device_array.h"
#include "python/dtype.h"
#include "python/errors.h"

// np.asarray would drop the mask in silence. Only a program that imported numpy.ma can have one.
static bool refuse_masked(PyObject *object) {
    if (PyArray_CheckExact(object) || !PyArray_Check(object)) {
        return true;
    }
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy.ma");
    PyObject *type = module ? PyObject_GetAttrString(module, "MaskedArray") : NULL;
    if (type && PyObject_IsInstance(object, type) > 0) {
        PyErr_SetString(PyExc_TypeError,
                        "gpunum does not support masked arrays. Pass .filled(np.nan) to a nan "
                        "function such as gn.nansum, or pass .compressed().");
    }
    Py_XDECREF(type);
    return !PyErr_Occurred();
}

PyObject *gnpy_as_ndarray(PyObject *anything) {
    if (!refuse_masked(anything)) {
        return NULL;
    }
    return PyArray_Check(anything) ? Py_NewRef(anything) : PyArray_FROM_O(anything);
}

static bool view_ndarray(PyArrayObject *ndarray, gn_view *view) {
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

bool gnpy_array_from(PyObject *anything, gnpy_array *array) {
    if (gnpy_is_device_array(anything)) {
        const gnpy_device_array *resident = (gnpy_device_array *)anything;
        array->object = Py_NewRef(anything);
        array->device = resident->device;
        array->view = resident->view;
        return true;
    }
    array->device = GN_AUTO;
    array->object = gnpy_as_ndarray(anything);
    return array->object && view_ndarray((PyArrayObject *)array->object, &array->view);
}

bool gnpy_array_for_out(PyObject *out, gnpy_array *array) {
    array->object = NULL;
    if (out == Py_None) {
        return true;
    }
    if (!PyArray_Check(out) && !gnpy_is_device_array(out)) {
        PyErr_Format(PyExc_TypeError, "out must be a NumPy array or a DeviceArray, not %s",
                     Py_TYPE(out)->tp_name);
        return false;
    }
    if (PyArray_Check(out) && !PyArray_ISWRITEABLE((PyArrayObject *)out)) {
        PyErr_SetString(PyExc_ValueError, "out is read-only; pass a writable array, or none");
        return false;
    }
    return gnpy_array_from(out, array);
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

static PyObject *new_ndarray(gn_view *view) {
    PyObject *ndarray = PyArray_NewFromDescr(&PyArray_Type, gnpy_descriptor(view->dtype),
                                             view->rank, view->shape, view->stride, NULL, 0, NULL);
    view->data = ndarray ? PyArray_BYTES((PyArrayObject *)ndarray) : NULL;
    return ndarray;
}

bool gnpy_array_allocate(gnpy_array *array, int device) {
    array->device = device;
    array->view.swapped = false;
    array->view.on_gpu = device >= 0;
    if (device >= 0) {
        array->object = gnpy_device_array_on_gpu(&array->view, device);
        return array->object != NULL;
    }
    array->object = new_ndarray(&array->view);
    if (array->object && device == GN_CPU) {
        Py_SETREF(array->object, gnpy_device_array_over(&array->view, GN_CPU, array->object));
    }
    return array->object != NULL;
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
        gnpy_raise_axis_error(given, rank);
        return false;
    }
    *axis = (int)(given < 0 ? given + rank : given);
    return true;
}
