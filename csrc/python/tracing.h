// Lets gpunum's own functions take arrays that have no values yet: a fused function's, and Dask's.
#pragma once

#include "python/api.h"

bool gnpy_prepare_deferring(void);

// The Python module that handles a call with these arguments; NULL if all have values.
const char *gnpy_deferring_module(PyObject *const *argument, Py_ssize_t count);
// Hands the call to that module's version of _core's function of that name.
PyObject *gnpy_defer(const char *module_name, const char *function, PyObject *const *argument,
                     Py_ssize_t count);
