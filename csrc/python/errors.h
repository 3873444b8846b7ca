#pragma once

#include "python/api.h"

#include "core/status.h"

bool gnpy_add_errors(PyObject *module);

// True on success. Otherwise raises the status as an exception, and frees it.
bool gnpy_succeeded(gn_status status);

// Raises numpy.exceptions.AxisError.
void gnpy_raise_axis_error(Py_ssize_t axis, int rank);
