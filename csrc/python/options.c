#include "python/options.h"

#include "cpu/backend.h"
#include "python/devices.h"

enum {
    OPTIONS = 5
};

// Tuples of the options in gn_options' order. In an override, None leaves the default in force.
static PyObject *defaults;
static PyObject *overrides_variable;
static PyObject *recorder_variable;

bool gnpy_add_options(PyObject *module) {
    defaults = Py_BuildValue("iiiii", GN_AUTO, 1, 0, 0, 0);
    overrides_variable = PyContextVar_New("gpunum.options", NULL);
    recorder_variable = PyContextVar_New("gpunum.profile", NULL);
    return defaults && PyModule_AddObjectRef(module, "overrides", overrides_variable) == 0 &&
           PyModule_AddObjectRef(module, "recorder", recorder_variable) == 0;
}

static bool is_options_tuple(PyObject *object) {
    if (!PyTuple_Check(object) || PyTuple_GET_SIZE(object) != OPTIONS) {
        PyErr_SetString(PyExc_TypeError, "expected a tuple of options");
        return false;
    }
    return true;
}

static int64_t option_at(PyObject *overrides, int index) {
    PyObject *value = overrides ? PyTuple_GET_ITEM(overrides, index) : Py_None;
    return PyLong_AsLongLong(value == Py_None ? PyTuple_GET_ITEM(defaults, index) : value);
}

bool gnpy_call_begin(gn_call *call, PyObject **recorder) {
    PyObject *overrides = NULL;
    *call = (gn_call){.device = GN_CPU};
    if (PyContextVar_Get(overrides_variable, NULL, &overrides) == 0 &&
        (!overrides || is_options_tuple(overrides))) {
        call->options =
            (gn_options){(int)option_at(overrides, 0), (int)option_at(overrides, 1),
                         option_at(overrides, 2), option_at(overrides, 3), option_at(overrides, 4)};
    }
    Py_XDECREF(overrides);
    if (recorder && !PyErr_Occurred()) {
        call->profiling = PyContextVar_Get(recorder_variable, NULL, recorder) == 0 && *recorder;
    }
    return !PyErr_Occurred();
}

bool gnpy_call_record(const gn_call *call, PyObject *recorder, const char *name, double started,
                      int64_t bytes) {
    if (!recorder) {
        return true;
    }
    const double *stage = call->seconds;
    PyObject *result = PyObject_CallFunction(
        recorder, "sNdL(ddddd)sLL", name, gnpy_device_name(call->device), gn_clock(call) - started,
        (long long)bytes, stage[0], stage[1], stage[2], stage[3], stage[4], call->reason,
        (long long)call->uploaded, (long long)call->downloaded);
    Py_XDECREF(result);
    return result != NULL;
}

static PyObject *set_defaults(PyObject *Py_UNUSED(module), PyObject *options) {
    if (!is_options_tuple(options)) {
        return NULL;
    }
    Py_SETREF(defaults, Py_NewRef(options));
    Py_RETURN_NONE;
}

static PyObject *choose_simd(PyObject *Py_UNUSED(module), PyObject *cap) {
    const long level = PyLong_AsLong(cap);
    if (PyErr_Occurred()) {
        return NULL;
    }
    gn_simd_choose((gn_simd)gn_max(gn_min(level, GN_SIMD_AVX512), GN_SIMD_BASELINE));
    return PyLong_FromLong(gn_simd_level);
}

PyMethodDef gnpy_option_methods[] = {
    {"set_defaults", set_defaults, METH_O, NULL},
    {"choose_simd", choose_simd, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
