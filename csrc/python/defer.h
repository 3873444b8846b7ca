// Lets gpunum's own functions take arrays that have no values yet: a fused function's, and Dask's.
#pragma once

#include "python/array.h"

bool gnpy_prepare_deferring(PyTypeObject *traced_type);

// Whether some argument has no values yet. If so, `*result` is that of the Python function of that
// name in gpunum/_array/jobs.py or gpunum/_dask/.
bool gnpy_deferred(const char *function, PyObject *const *argument, Py_ssize_t count,
                   PyObject **result);

// A job on complex numbers is a formula of their parts, and so is traced.
bool gnpy_has_complex(const gnpy_array *first, const gnpy_array *second, const gnpy_array *out,
                      PyObject *dtype);
// Calls the function of that name in gpunum/_array/jobs.py.
PyObject *gnpy_traced_job(const char *function, PyObject *const *argument, Py_ssize_t count);
