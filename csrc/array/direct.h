// While a trace is direct, and after it has ended, NumPy does each step itself. These return NULL
// with no exception if they decline.
#pragma once

#include "session/value.h"

PyObject *gntr_direct_ufunc(PyObject *ufunc, PyObject *const *operands, int count,
                            PyObject *target);
PyObject *gntr_direct_subscript(gntr_value *value, PyObject *key);
PyObject *gntr_direct_assign(gntr_value *value, PyObject *key, PyObject *source);
