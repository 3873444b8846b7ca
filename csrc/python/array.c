#include "python/array.h"

#include "python/borrow.h"
#include "python/device_array.h"
#include "python/dtype.h"
#include "python/hooks.h"
#include "python/interrupts.h"

bool gnpy_array_describe(gnpy_array *array) {
    if (gnpy_is_device_array(array->object)) {
        const gnpy_device_array *resident = (gnpy_device_array *)array->object;
        array->device = resident->device;
        gn_view_copy(&array->view, &resident->view);
        return true;
    }
    if (!PyArray_Check(array->object)) {
        PyErr_Format(PyExc_TypeError, "expected an array, not %s", Py_TYPE(array->object)->tp_name);
        return false;
    }
    array->device = GN_AUTO;
    return gnpy_view_ndarray((PyArrayObject *)array->object, &array->view);
}

// The check comes first, since an array with units may lend the memory of the one inside it.
static PyObject *adopt_plain(PyObject *anything, bool for_writing) {
    const bool is_plain = PyArray_CheckExact(anything) || gnpy_check_plain(anything);
    return is_plain ? gnpy_adopt(anything, for_writing) : NULL;
}

// `array->object` has been adopted already.
static bool convert(gnpy_array *array) {
    if (!gnpy_is_device_array(array->object)) {
        Py_SETREF(array->object, gnpy_as_ndarray(array->object));
    }
    return array->object && gnpy_array_describe(array);
}

bool gnpy_array_from(PyObject *anything, gnpy_array *array) {
    array->object = adopt_plain(anything, false);
    return array->object && convert(array);
}

// Another library's array on the host, as an ndarray over its memory.
static PyObject *host_out(PyObject *out) {
    if (!gnpy_has_attribute_named(out, "__dlpack__")) {
        PyErr_Format(PyExc_TypeError,
                     "out must be a NumPy array, a DeviceArray, or another library's array with "
                     "__dlpack__ or __cuda_array_interface__; not %s",
                     Py_TYPE(out)->tp_name);
        return NULL;
    }
    return gnpy_call_hook(GNPY_FROM_DLPACK, "(O)", out);
}

bool gnpy_array_for_out(PyObject *out, gnpy_array *array) {
    array->given = out;
    array->object = out == Py_None ? NULL : adopt_plain(out, true);
    if (array->object && !PyArray_Check(array->object) && !gnpy_is_device_array(array->object)) {
        Py_SETREF(array->object, host_out(out));
    }
    if (!array->object) {
        return out == Py_None;
    }
    if (!convert(array)) {
        return false;
    }
    return array->device == GN_AUTO
               ? gnpy_check_writable(&array->view,
                                     PyArray_ISWRITEABLE((PyArrayObject *)array->object))
               : gnpy_device_array_check_writable((gnpy_device_array *)array->object);
}

bool gnpy_array_allocate(gnpy_array *array, int device) {
    array->device = device;
    array->view.swapped = false;
    array->view.on_gpu = device >= 0;
    if (device >= 0) {
        array->object = gnpy_device_array_on_gpu(&array->view, device);
        return array->object != NULL;
    }
    array->object = gnpy_new_ndarray(&array->view);
    if (array->object && device == GN_CPU) {
        Py_SETREF(array->object, gnpy_device_array_over(&array->view, GN_CPU, array->object));
    }
    return array->object != NULL;
}

// These give Python the checks, and the errors, of the built-in jobs.

static PyObject *adopt(PyObject *Py_UNUSED(module), PyObject *anything) {
    return gnpy_adopt(anything, false);
}

static PyObject *check_plain(PyObject *Py_UNUSED(module), PyObject *anything) {
    return gnpy_check_plain(anything) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *supported_dtype(PyObject *Py_UNUSED(module), PyObject *given) {
    gn_dtype dtype = GN_FLOAT64;
    return gnpy_parse_dtype(given, &dtype) ? (PyObject *)gnpy_descriptor(dtype) : NULL;
}

static PyObject *as_array(PyObject *Py_UNUSED(module), PyObject *anything) {
    gnpy_array array;
    PyObject *result = gnpy_array_from(anything, &array) ? Py_NewRef(array.object) : NULL;
    if (result && array.device == GN_AUTO) {
        result = PyArray_EnsureArray(result);
    }
    gnpy_array_release(&array);
    return result;
}

// (ndarray, byte offset)
static PyObject *element(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyArrayObject *array = NULL;
    int64_t offset = 0;
    gn_view view;
    if (!PyArg_ParseTuple(arguments, "O!l", &PyArray_Type, &array, &offset) ||
        !gnpy_view_ndarray(array, &view)) {
        return NULL;
    }
    return gn_extent_holds(gn_view_extent(&view), gn_extent_of(offset, view.dtype, 0, NULL, NULL))
               ? PyArray_ToScalar(view.data + offset, array)
               : PyErr_Format(PyExc_ValueError, "an element would lie outside its array");
}

static PyObject *check_out(PyObject *Py_UNUSED(module), PyObject *out) {
    gnpy_array array;
    PyObject *result = NULL;
    if (gnpy_array_for_out(out, &array)) {
        result = Py_NewRef(array.object ? array.object : Py_None);
    }
    gnpy_array_release(&array);
    return result;
}

PyMethodDef gnpy_array_methods[] = {
    {"adopt", adopt, METH_O, NULL},
    {"supported_dtype", supported_dtype, METH_O, NULL},
    {"as_array", as_array, METH_O, NULL},
    {"element", element, METH_VARARGS, NULL},
    {"check_out", check_out, METH_O, NULL},
    {"check_plain", check_plain, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
