// Looks ahead on a first call: a segment whose kernels are missing goes to the backlog. So does one
// that an observer is shown, so that "auto" sees more of the call before it places it.
#pragma once

#include "trace/record.h"

// As gntr_launch, but only if `can_wait` is false is the step sure to have been launched on return.
// `is_taken` says whether it has run or been put off, which it may have in spite of an exception.
bool gntr_launch_in_turn(gntr_trace *trace, PyObject *step, bool can_wait, bool *is_taken);
