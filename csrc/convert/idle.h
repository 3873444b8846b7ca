// A function that is called again and again while nothing is recorded only pays for its hooks. So
// it runs unconverted, as other code, but for a call now and then that finds whether that still
// holds.
#pragma once

#include "convert/callees.h"

// Counts a call of it.
bool gncv_is_idle(gntr_trace *trace, PyObject *function);
// NULL with no exception if its arguments are worth converting it for.
PyObject *gncv_call_idle(gntr_trace *trace, PyObject *function, PyObject *const *arguments,
                         Py_ssize_t count, PyObject *keywords);
