// The launch queue. A segment waits in it for one of two reasons. On a first call a GPU may lack
// its kernels: tracing goes on meanwhile, so that those of several segments compile side by side.
// Or the call is observed or replayed, and "auto" should see more of it before it places any.
#pragma once

#include "session/trace.h"

// Runs the launch that is described as in launch.h, or the stages that it has in place of a
// program. Only if `can_wait` is false is it sure to have run on return. `is_taken` says whether it
// has run or is waiting, even if an exception followed.
bool gntr_launch_segment(gntr_trace *trace, PyObject *description, bool can_wait, bool *is_taken);
// For a replay, whose parameters `given` holds.
bool gntr_queue_again(gntr_trace *trace, PyObject *description, PyObject *given, int64_t times);

// Raises if the record has been lost, or if a segment is running.
bool gntr_check_can_run(const gntr_trace *trace);
// Runs the tasks in their order. After an exception, those that have not run stay.
bool gntr_catch_up(gntr_trace *trace);
void gntr_drop_queue(gntr_trace *trace);
