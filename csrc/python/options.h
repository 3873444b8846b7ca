// The options in force, and who is profiling. gpunum/_options.py validates and sets them.
#pragma once

#include "python/api.h"

#include "core/call.h"

bool gnpy_add_options(PyObject *module);

// Starts a call with the calling context's options. If `recorder` is given, it must point to NULL,
// and gets a new reference to the callable that profiles the call, if there is one.
bool gnpy_call_begin(gn_call *call, PyObject **recorder);

// Reports a finished call to its recorder.
bool gnpy_call_record(const gn_call *call, PyObject *recorder, const char *name, double started,
                      int64_t bytes);
