// How long the work that has been recorded would take. Ctrl-C must wait for the part of it that the
// caller can see, so that part is kept short.
#pragma once

#include "session/trace.h"

// Of a segment that Ctrl-C can wait for.
static const double gntr_brief_seconds = 0.1;

// On the device of the last segment.
double gntr_seconds_of(const gntr_trace *trace, const gn_cost *cost);
double gntr_running_seconds(const gntr_trace *trace);
// For Python, unless it has met the same record before.
double gntr_scheduling_seconds(const gntr_trace *trace);

// Whether some of that work, which would take so long, is for an array that the caller can reach.
bool gntr_is_seen(gntr_trace *trace, double seconds);

// Before a GPU gets work of about that length. It waits, if the GPU has enough already.
bool gntr_make_room(gntr_trace *trace, double seconds);
bool gntr_wait_for_gpu(gntr_trace *trace);
