// For the report, which shares a segment's time among the user's lines by the work that each added.
#pragma once

#include "session/trace.h"

static inline bool gntr_is_weighed(const gntr_trace *trace) {
    return trace->session.weights && trace->session.weights != Py_None;
}

// Before each step, if the session has weights.
bool gntr_weigh_step(gntr_trace *trace);
// The dict, which starts afresh; or None.
PyObject *gntr_take_weights(gntr_trace *trace, PyObject *nothing);
