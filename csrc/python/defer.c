#include "python/defer.h"

#include "python/device_array.h"
#include "python/dtype.h"
#include "python/hooks.h"
#include "python/interrupts.h"

enum {
    MOST_THINGS = 256
};

static PyTypeObject *traced_type;
static PyObject *dask_mark;
static PyObject *selection_mark;

// Dask is never imported for this: its array is known by its type's attributes.
static bool is_dask_array(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    return PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) && !gnpy_is_device_array(object) &&
           _PyType_Lookup(type, dask_mark) &&
           gnpy_has_attribute_named((PyObject *)type, "numblocks");
}

// x[mask], in a fused function.
static bool is_selection(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    return PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) &&
           PyDict_GetItem(type->tp_dict, selection_mark);
}

// The module that takes a call with these arguments; GNPY_HOOK_COUNT if all have values.
static gnpy_hook_name module_for(PyObject *const *argument, Py_ssize_t count) {
    gnpy_hook_name module = GNPY_HOOK_COUNT;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (Py_TYPE(argument[i])->tp_base == traced_type || is_selection(argument[i])) {
            return GNPY_TRACED_JOBS;
        }
        module = is_dask_array(argument[i]) ? GNPY_DASK_JOBS : module;
    }
    return module;
}

static PyObject *call_in(gnpy_hook_name name, const char *function, PyObject *const *argument,
                         Py_ssize_t count) {
    PyObject *module = gnpy_hook(name);
    PyObject *callable = module ? PyObject_GetAttrString(module, function) : NULL;
    PyObject *result =
        callable ? PyObject_Vectorcall(callable, argument, (size_t)count, NULL) : NULL;
    Py_XDECREF(callable);
    return result;
}

bool gnpy_deferred(const char *function, PyObject *const *argument, Py_ssize_t count,
                   PyObject **result) {
    const gnpy_hook_name name = module_for(argument, count);
    if (name != GNPY_HOOK_COUNT) {
        *result = call_in(name, function, argument, count);
    }
    return name != GNPY_HOOK_COUNT;
}

bool gnpy_has_complex(const gnpy_array *first, const gnpy_array *second, const gnpy_array *out,
                      PyObject *dtype) {
    gn_dtype asked = GN_BOOL;
    if (dtype != Py_None && !gnpy_parse_dtype(dtype, &asked)) {
        gnpy_ignore_failure(); // the job raises it again
    }
    return gn_is_complex(first->view.dtype) || gn_is_complex(second->view.dtype) ||
           (out->object && gn_is_complex(out->view.dtype)) || gn_is_complex(asked);
}

PyObject *gnpy_traced_job(const char *function, PyObject *const *argument, Py_ssize_t count) {
    return call_in(GNPY_TRACED_JOBS, function, argument, count);
}

bool gnpy_prepare_deferring(PyTypeObject *type) {
    traced_type = type;
    dask_mark = PyUnicode_InternFromString("__dask_graph__");
    selection_mark = PyUnicode_InternFromString("_is_selection");
    return dask_mark && selection_mark;
}

// It looks into tuples, lists and dicts, but at so many things only, however large those are.
static bool holds_dask(PyObject *object, int *budget) {
    --*budget;
    bool found = is_dask_array(object);
    if (PyDict_CheckExact(object)) {
        PyObject *value = NULL;
        for (Py_ssize_t at = 0; !found && *budget > 0 && PyDict_Next(object, &at, NULL, &value);) {
            found = holds_dask(value, budget);
        }
    } else if (PyTuple_Check(object) || PyList_CheckExact(object)) {
        for (Py_ssize_t i = 0; !found && *budget > 0 && i < PySequence_Fast_GET_SIZE(object); i++) {
            PyObject *item = PySequence_Fast_GET_ITEM(object, i);
            if (i == 0 && PyList_Check(object) && PyArray_IsAnyScalar(item)) {
                break;
            }
            found = holds_dask(item, budget);
        }
    }
    return found;
}

static PyObject *any_dask(PyObject *Py_UNUSED(module), PyObject *anything) {
    return PyBool_FromLong(holds_dask(anything, &(int){MOST_THINGS}));
}

PyMethodDef gnpy_defer_methods[] = {{"any_dask", any_dask, METH_O, NULL}, {NULL, NULL, 0, NULL}};
