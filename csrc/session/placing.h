// Where a call's segments run. "auto" goes by all the work that the call has had so far.
#pragma once

#include "session/launch_state.h"

void gntr_count_work(const gntr_launch *now, double times);
bool gntr_launch_place(gntr_launch *now);

// Whether its device is left to "auto"; or -1.
int gntr_is_auto(const gntr_trace *trace);
// Where the call would go on, after the work that it has counted so far. `whole_bytes` is as in a
// program.
bool gntr_choose_device(gntr_trace *trace, int64_t whole_bytes, gn_call *call);
