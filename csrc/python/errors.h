#pragma once

#include "python/api.h"

#include "core/status.h"

bool gnpy_add_errors(PyObject *module);

// True on success. Otherwise raises the status as an exception, and frees it.
bool gnpy_succeeded(gn_status status);

// Calls the function, with the argument unless that is NULL, after work that went `ok` or raised.
// The work's own exception wins over the function's.
bool gnpy_clean_up(PyObject *function, PyObject *argument, bool ok);

// Whether the exception that is set is a CompileError.
bool gnpy_did_not_compile(void);
// Whether the exception that is set is an OutOfMemoryError or a DeviceLostError.
bool gnpy_gpu_was_full_or_lost(void);
// Turns the exception that is set into a warning that the CPU takes over. Later calls only clear
// theirs, until gnpy_end_outage.
bool gnpy_warn_of_outage(void);
void gnpy_end_outage(void);
