// A GPU can run out of memory between two commands, after the first has overwritten an array. The
// run cannot start over then, so the CPU does the commands that are left.
#pragma once

#include "runtime/run.h"

// Within gn_cuda_run. Calls `work` with a host copy in place of each buffer that is on the GPU, and
// sends back those that outlast the run. False if that did not succeed.
bool gn_take_over(gn_call *call, gn_run *run, gn_status (*work)(void *context), void *context);
