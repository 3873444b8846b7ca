// NVRTC, opened at run time, behind the disk cache.
#pragma once

#include "cuda/cache.h"
#include "cuda/backend.h"

// Says why the NVRTC that was found cannot serve this GPU and driver.
gn_status gn_compiler_check(const gn_gpu_info *gpu, int driver_version);

// `source` may include the files of kernels/. The caller frees image->data.
gn_status gn_compile(const char *source, const gn_gpu_info *gpu, gn_image *image);
