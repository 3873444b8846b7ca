// Decides where a job runs.
#pragma once

#include "python/job.h"

#include "core/place.h"

// Sets call->device, and lowers the call's thread count to what the job can use on the CPU.
// `resident_on` becomes the device on which array results stay, or GN_AUTO if they go to NumPy.
bool gnpy_place(const gnpy_job *job, const gn_cost *cost, gn_call *call, int *resident_on);
