#include "python/tracing.h"

#include "python/array.h"
#include "python/borrow.h"
#include "python/device_array.h"
#include "python/dtype.h"

enum {
    DEEPEST_NESTING = 8
};

static PyObject *traced_type;
static PyObject *dask_mark;

// Dask is never imported for this: its array is known by its type's attributes.
static bool is_dask_array(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    return PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && !gnpy_is_device_array(object) &&
           PyObject_HasAttr(object, dask_mark) &&
           PyObject_HasAttrString((PyObject *)type, "numblocks");
}

const char *gnpy_deferring_module(PyObject *const *argument, Py_ssize_t count) {
    const char *module = NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        if ((PyObject *)Py_TYPE(argument[i]) == traced_type) {
            return "gpunum._formula.jobs";
        }
        module = is_dask_array(argument[i]) ? "gpunum._dask" : module;
    }
    return module;
}

PyObject *gnpy_defer(const char *module_name, const char *function, PyObject *const *argument,
                     Py_ssize_t count) {
    PyObject *module = PyImport_ImportModule(module_name);
    PyObject *callable = module ? PyObject_GetAttrString(module, function) : NULL;
    PyObject *result =
        callable ? PyObject_Vectorcall(callable, argument, (size_t)count, NULL) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(module);
    return result;
}

bool gnpy_prepare_deferring(void) {
    dask_mark = PyUnicode_InternFromString("__dask_graph__");
    return dask_mark != NULL;
}

// As map_leaves looks: into tuples, dicts, and lists that are not of numbers.
static bool holds_dask(PyObject *object, int depth) {
    bool found = is_dask_array(object);
    if (depth > 0 && PyDict_CheckExact(object)) {
        PyObject *value = NULL;
        for (Py_ssize_t at = 0; !found && PyDict_Next(object, &at, NULL, &value);) {
            found = holds_dask(value, depth - 1);
        }
    } else if (depth > 0 && (PyTuple_Check(object) || PyList_CheckExact(object))) {
        for (Py_ssize_t i = 0; !found && i < PySequence_Fast_GET_SIZE(object); i++) {
            PyObject *item = PySequence_Fast_GET_ITEM(object, i);
            if (i == 0 && PyList_Check(object) && PyArray_IsAnyScalar(item)) {
                break;
            }
            found = holds_dask(item, depth - 1);
        }
    }
    return found;
}

static PyObject *any_dask(PyObject *Py_UNUSED(module), PyObject *anything) {
    return PyBool_FromLong(holds_dask(anything, DEEPEST_NESTING));
}

static PyObject *set_traced_type(PyObject *Py_UNUSED(module), PyObject *type) {
    Py_XSETREF(traced_type, Py_NewRef(type));
    Py_RETURN_NONE;
}

static PyObject *adopt(PyObject *Py_UNUSED(module), PyObject *anything) {
    return gnpy_adopt(anything, false);
}

// The next three give the tracer the checks, and the errors, of every other job.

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

static PyObject *check_out(PyObject *Py_UNUSED(module), PyObject *out) {
    gnpy_array array;
    PyObject *result = NULL;
    if (gnpy_array_for_out(out, &array)) {
        result = Py_NewRef(array.object ? array.object : Py_None);
    }
    gnpy_array_release(&array);
    return result;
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
    {"set_traced_type", set_traced_type, METH_O, NULL},
    {"adopt", adopt, METH_O, NULL},
    {"any_dask", any_dask, METH_O, NULL},
    {"supported_dtype", supported_dtype, METH_O, NULL},
    {"as_array", as_array, METH_O, NULL},
    {"check_out", check_out, METH_O, NULL},
    {"signature", signature, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
