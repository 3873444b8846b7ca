// Launches the skeleton for jobs with no reduction.
#pragma once

#include "cuda/kernel.h"

// The map that yields its input as `dtype`.
gn_cuda_map gn_cuda_load_map(gn_dtype dtype, bool zero_nan);

gn_status gn_cuda_run_map(gn_call *call, const gn_plan *plan, const gn_cuda_map *map);
