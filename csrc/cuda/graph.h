// CUDA graphs. When a program runs again with the same addresses and numbers, as the rounds of a
// loop do, its launches become a graph, which later runs launch in one call.
#pragma once

#include "cuda/kernel.h"

// Launches one of our kernels, and adds it to the graph that is being built, if there is one.
CUresult gn_start_kernel(gn_gpu *gpu, const gn_kernel *kernel, unsigned blocks, int shared_bytes,
                         CUstream stream, const void **parameters);
