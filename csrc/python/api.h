// Python's and NumPy's headers. Every file of the bindings includes this first.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL gnpy_numpy_api
#ifndef GNPY_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <stdbool.h>
#include <stddef.h>

// The module's functions, a table for each file. gpunum/_core.pyi has their signatures.
extern PyMethodDef gnpy_reduce_methods[];
extern PyMethodDef gnpy_matvec_methods[];
extern PyMethodDef gnpy_polyval_methods[];
extern PyMethodDef gnpy_arange_methods[];
extern PyMethodDef gnpy_copy_methods[];
extern PyMethodDef gnpy_option_methods[];
extern PyMethodDef gnpy_device_methods[];
extern PyMethodDef gnpy_hook_methods[];
extern PyMethodDef gnpy_interrupt_methods[];
extern PyMethodDef gnpy_array_methods[];
extern PyMethodDef gnpy_defer_methods[];
extern PyMethodDef gnpy_formula_methods[];
extern PyMethodDef gnpy_compile_methods[];
extern PyMethodDef gnpy_loaded_methods[];
extern PyMethodDef gnpy_parameter_methods[];
extern PyMethodDef gnpy_launch_methods[];
extern PyMethodDef gnpy_lend_methods[];
extern PyMethodDef gnpy_integrate_methods[];
extern PyMethodDef gnpy_survey_methods[];
extern PyMethodDef gnpy_frame_methods[];
extern PyMethodDef gnpy_checksum_methods[];
extern PyMethodDef gnpy_short_product_methods[];
extern PyMethodDef gntr_signature_methods[];
extern PyMethodDef gntr_record_methods[];
extern PyMethodDef gntr_store_methods[];
extern PyMethodDef gntr_trace_methods[];

// Functions that return bool or a pointer return false or NULL with an exception set.

static inline bool gnpy_expect_arguments(Py_ssize_t given, Py_ssize_t wanted) {
    if (given != wanted) {
        PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", wanted, given);
    }
    return given == wanted;
}

// An exception that is set aside, while work that must not be skipped is done.
typedef struct {
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
} gnpy_exception;

static inline gnpy_exception gnpy_set_aside(void) {
    gnpy_exception held;
    PyErr_Fetch(&held.type, &held.value, &held.traceback);
    PyErr_NormalizeException(&held.type, &held.value, &held.traceback);
    return held;
}

// Raises it again, in place of any later one. Returns whether there is no exception.
static inline bool gnpy_take_up(gnpy_exception held) {
    if (held.type) {
        PyErr_Restore(held.type, held.value, held.traceback);
    }
    return !PyErr_Occurred();
}

static inline void gnpy_drop(gnpy_exception held) {
    Py_XDECREF(held.type);
    Py_XDECREF(held.value);
    Py_XDECREF(held.traceback);
}

#define GNPY_METHOD(name, function, flags)                                                         \
    {name, (PyCFunction)(void (*)(void))(function), flags, NULL}
#define GNPY_FASTCALL(name, function) GNPY_METHOD(name, function, METH_FASTCALL)
