// The launch queue. A segment waits in it for one of two reasons. On a first call a GPU may lack
// its kernels: tracing goes on meanwhile, so that those of several segments compile side by side.
// Or the call is observed or replayed, and "auto" should see more of it before it places any.
#pragma once

#include "session/trace.h"

// Runs the launch that is described as in launch.h. Only if `can_wait` is false is it sure to have
// run on return. `is_taken` says whether it has run or is waiting, even if an exception followed.
bool gntr_launch_in_turn(gntr_trace *trace, PyObject *description, bool can_wait, bool *is_taken);
// For a replay, whose parameters `given` holds.
bool gntr_queue_again(gntr_trace *trace, PyObject *description, PyObject *given, int64_t times);
// Takes over a task that should take a GPU about so long. The queue may then be worked off.
bool gntr_enqueue(gntr_trace *trace, gntr_task *task, double seconds);

// Raises if the record has been lost, or if a segment is running.
bool gntr_check_can_run(const gntr_trace *trace);
// Runs the tasks in their order. After an exception, those that have not run stay.
bool gntr_catch_up(gntr_trace *trace);
void gntr_drop_queue(gntr_trace *trace);

// Whether the store's numbers will stay as they are until the queue has been worked off. For that,
// a caller's array is uploaded now. False with no exception if they may not.
bool gntr_secure(gntr_store *store, int device);
