// Lets gpunum's own functions be called inside a fused function.
#pragma once

#include "python/api.h"

// Whether any argument is a traced value rather than an array.
bool gnpy_any_traced(PyObject *const *argument, Py_ssize_t count);

// Hands the call to the tracer's version of _core's function of that name.
PyObject *gnpy_trace(const char *function, PyObject *const *argument, Py_ssize_t count);
