// A segment's program on its way: it is given a device, and the stores that it needs move there.
#pragma once

#include "session/launch_state.h"

// Counts its work, so many times, towards "auto"'s choice. `given` holds its parameters, unless
// that is NULL.
gntr_launch *gntr_launch_new(gntr_trace *trace, PyObject *description, PyObject *given,
                             int64_t times);
// It is placed first, unless that has been done. Unless it has run, it can be tried again.
bool gntr_launch_run(gntr_launch *now);
// So that it can run once more.
bool gntr_launch_renew(gntr_launch *now);
void gntr_launch_free(gntr_launch *now);

// For one that will run later: its results' stores get their layouts now, and count as awaited.
void gntr_launch_promise(const gntr_launch *now);
// Whether that argument or result will be kept on its GPU, as things stand.
bool gntr_will_be_on_gpu(const gntr_launch *now, int buffer);
