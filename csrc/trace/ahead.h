// Looks ahead on a first call: a segment whose kernels are missing goes to the backlog.
#pragma once

#include "trace/record.h"

// As gntr_launch, but only if `can_wait` is false is the step sure to have been launched on return.
bool gntr_launch_in_turn(gntr_trace *trace, PyObject *step, bool can_wait);
