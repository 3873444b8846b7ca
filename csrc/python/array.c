#include "python/array.h"

#include "python/borrow.h"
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

static PyObject *from_dlpack(PyObject *on_host) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    PyObject *ndarray = numpy ? PyObject_CallMethod(numpy, "from_dlpack", "(O)", on_host) : NULL;
    Py_XDECREF(numpy);
    return ndarray;
}

PyObject *gnpy_as_ndarray(PyObject *anything) {
    if (!refuse_masked(anything)) {
        return NULL;
    }
    if (PyArray_Check(anything)) {
        return Py_NewRef(anything);
    }
    const bool only_dlpack = PyType_HasFeature(Py_TYPE(anything), Py_TPFLAGS_HEAPTYPE) &&
                             PyObject_HasAttrString(anything, "__dlpack__") &&
                             !PyObject_HasAttrString(anything, "__array__");
    return only_dlpack ? from_dlpack(anything) : PyArray_FROM_O(anything);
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

bool gnpy_check_writable(PyArrayObject *ndarray, const gn_view *view) {
    if (!PyArray_ISWRITEABLE(ndarray)) {
        PyErr_SetString(PyExc_ValueError, "out is read-only; pass a writable array, or none");
    } else if (gn_view_repeats(view)) {
        PyErr_SetString(PyExc_ValueError,
                        "out is broadcast, so its elements share memory; pass a copy of it");
    }
    return !PyErr_Occurred();
}

// `array->object` has been adopted already.
static bool describe(gnpy_array *array) {
    if (gnpy_is_device_array(array->object)) {
        gnpy_device_array *resident = (gnpy_device_array *)array->object;
        array->device = resident->device;
        array->view = resident->view;
        return gnpy_device_array_settle(resident);
    }
    array->device = GN_AUTO;
    Py_SETREF(array->object, gnpy_as_ndarray(array->object));
    return array->object && gnpy_view_ndarray((PyArrayObject *)array->object, &array->view);
}

bool gnpy_array_from(PyObject *anything, gnpy_array *array) {
    array->object = gnpy_adopt(anything, false);
    return array->object && describe(array);
}

// Another library's array on the host, as an ndarray over its memory.
static PyObject *host_out(PyObject *out) {
    if (!PyObject_HasAttrString(out, "__dlpack__")) {
        PyErr_Format(PyExc_TypeError,
                     "out must be a NumPy array, a DeviceArray, or another library's array with "
                     "__dlpack__ or __cuda_array_interface__; not %s",
                     Py_TYPE(out)->tp_name);
        return NULL;
    }
    return from_dlpack(out);
}

bool gnpy_array_for_out(PyObject *out, gnpy_array *array) {
    array->given = out;
    array->object = out == Py_None ? NULL : gnpy_adopt(out, true);
    if (array->object && !PyArray_Check(array->object) && !gnpy_is_device_array(array->object)) {
        Py_SETREF(array->object, host_out(out));
    }
    if (!array->object) {
        return out == Py_None;
    }
    return describe(array) && (array->device != GN_AUTO ||
                               gnpy_check_writable((PyArrayObject *)array->object, &array->view));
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
