// For commands whose inputs are tables, and whose maps find them by themselves.
#pragma once

#include "cuda/kernel.h"

// A rehearsal only notes the kernel. `elements` is its share of the command's space.
gn_status gn_cuda_run_tiles(gn_call *call, const gn_cuda_map *map, int64_t tiles, int64_t elements);

// Gives `work` an address on the GPU for the command's one output, which is packed.
gn_status gn_cuda_fill_output(gn_call *call, const gn_plan *plan, const void *job,
                              gn_status (*work)(gn_call *call, const void *job, char *output));
