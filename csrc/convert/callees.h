// What converted code calls in place of a function: its converted copy, or what gpunum/_convert/
// known.py says of it.
#pragma once

#include "convert/other.h"

typedef enum {
    GNCV_INERT,      // it touches no array and calls nothing, whatever it is given
    GNCV_REPLACED,   // the replacement is called instead, and sees to all
    GNCV_PREPARED,   // it is inert once its arguments have been prepared, as its letters say
    GNCV_OTHER,      // it is other code, with that conduct
    GNCV_UFUNC,      // it takes values for any of its arrays
    GNCV_FUNCTION,   // it goes by way of `__array_function__`
    GNCV_METHOD,     // of ndarray, which values have too
    GNCV_IDLE,       // a Python function, as idle.h describes
    GNCV_CREATOR,    // the replacement takes values, or makes one from nothing
    GNCV_RULED,      // the replacement is offered it and its arguments; see gpunum/_numpy/offers.py
    GNCV_CONSTRUCTOR // a class, whose `__new__` and `__init__` are converted
} gncv_how;

typedef struct {
    PyObject_HEAD
    gncv_how how;
    gncv_conduct conduct;
    bool accumulates;
    bool keeps_byte_order;
    PyObject *letters;     // bytes; calls.c describes them
    PyObject *replacement; // or None
    PyObject *otherwise;   // the verdict that holds when a rule declines; or None
} gncv_known;

// A function with what is known of it.
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    const gncv_known *known;
    PyObject *function;
    PyObject *self; // its first argument; or NULL
} gncv_callee;

extern PyTypeObject gncv_known_type;
extern PyTypeObject gncv_callee_type;
PyObject *gncv_call_known(PyObject *object, PyObject *const *arguments, size_t flags,
                          PyObject *keywords);

// What to call. `self` is bound to it, unless that is NULL.
PyObject *gncv_resolve(PyObject *function, PyObject *self);
// The converted copy of a Python function that has one.
PyObject *gncv_copy_of(gntr_trace *trace, PyObject *function);
// What to call if that is the function's verdict.
PyObject *gncv_callee_by(gntr_trace *trace, PyObject *function, PyObject *verdict);
// Resolves it, and calls that with no keywords.
PyObject *gncv_invoke(PyObject *function, PyObject *const *arguments, Py_ssize_t count);
// The same for what a class has, such as `__add__`. The first argument is the instance.
PyObject *gncv_invoke_special(PyObject *special, PyObject *const *arguments, Py_ssize_t count);

// -1 after a failure.
int gncv_is_converted(PyObject *function);
bool gncv_is_converted_code(PyObject *code);
// (code, verdict) The verdict is as the hook's; or True, for code that is converted.
PyObject *gncv_remember(PyObject *module, PyObject *arguments);
PyObject *gncv_verdict(PyObject *module, PyObject *function);
// At exit.
PyObject *gncv_forget(PyObject *module, PyObject *nothing);
