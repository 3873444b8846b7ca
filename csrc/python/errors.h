#pragma once

#include "python/api.h"

#include "core/status.h"

bool gnpy_add_errors(PyObject *module);

// True on success. Otherwise raises the status as an exception, and frees it.
bool gnpy_succeeded(gn_status status);

// Raises numpy.exceptions.AxisError.
void gnpy_raise_axis_error(Py_ssize_t axis, int rank);

// Whether the exception that is set is an OutOfMemoryError or a DeviceLostError.
bool gnpy_gpu_was_full_or_lost(void);
// Whether it is the first of those.
bool gnpy_gpu_was_full(void);
// Turns the exception that is set into a warning that the CPU takes over. Later calls only clear
// theirs, until gnpy_end_outage.
bool gnpy_warn_of_outage(void);
void gnpy_end_outage(void);
