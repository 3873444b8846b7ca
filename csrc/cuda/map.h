// Launches the skeleton for jobs with no reduction.
#pragma once

#include "cuda/kernel.h"

// The map that yields its input as `dtype`.
gn_cuda_map gn_cuda_load_map(gn_dtype dtype, bool zero_nan);

// `batch` is the elements a thread takes: GN_BATCH, or 1 to spread a few costly ones out.
gn_status gn_cuda_run_map(gn_call *call, const gn_plan *plan, const gn_cuda_map *map, int batch);
