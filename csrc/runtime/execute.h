// The one executor. Every job, formula and integral runs here, on either back end.
#pragma once

#include "runtime/run.h"

// Runs the commands on call->device, and waits for them. It does not need the GIL. The arguments
// and results must be bound, and the numbers checked.
gn_status gn_execute(gn_call *call, gn_run *run);

// Frees what runs of the program have left in it.
void gn_program_forget_runs(gn_program *program);

// Has the call's GPU begin to compile the kernels that it lacks for a run. That is not bound yet,
// and says only which arrays will be on the GPU. `*count` is as from gn_cuda_foresee.
gn_status gn_foresee_kernels(gn_call *call, gn_run *run, int *count);
