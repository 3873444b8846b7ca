// While a trace is direct, and after it has ended, NumPy does each step itself. These return NULL
// with no exception if they decline.
#pragma once

#include "session/value.h"

PyObject *gntr_direct_ufunc(PyObject *ufunc, PyObject *const *operands, int count,
                            PyObject *target);
// Such an array is not lent for writing until it must be, since it would then have to go back.
bool gntr_is_unwritten_on_gpu(gntr_value *value);
PyObject *gntr_direct_subscript(gntr_value *value, PyObject *key);
PyObject *gntr_direct_assign(gntr_value *value, PyObject *key, PyObject *source);
