// _core.Trace. Inside `with trace:`, operations on its values are recorded.
#pragma once

#include "trace/record.h"

extern PyTypeObject gntr_trace_type;

bool gntr_prepare_tracing(void);

// For one operation on DeviceArrays. It is never opened.
gntr_trace *gntr_eager_trace(PyObject *name);

// Whether it is the trace that this thread is recording.
bool gntr_is_current(const gntr_trace *trace);
