// What NVRTC predefines, for the host's C++17 compiler. Include it before a kernel's source, write
// GN_EMULATE(name) after it, and hand the shared library's kernel to scheduler.h.
//
// Shared memory is static storage, so one block of one kernel runs at a time. That is also what
// lets AddressSanitizer guard it, which it does not do for thread-local storage.
#pragma once

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are CUDA's
#define GN_EMULATED 1
#define __CUDACC_RTC__ 1
#define __CUDA_ARCH__ 750 // the last that needs no inline PTX
#define __host__
#define __device__
#define __global__
#define __constant__
#define __shared__ static
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#include "emulation/atomics.h"
#include "emulation/entry.h"
#include "emulation/intrinsics.h"
#include "emulation/maths.h"
#include "emulation/threads.h"

extern "C" void *memcpy(void *to, const void *from, __SIZE_TYPE__ bytes) noexcept;

#define GN_EMULATE(name)                                                                           \
    extern "C" __attribute__((visibility("default")))                                              \
    const gn_emulated_kernel gn_emulated_##name = gn_emulation::Entry<name>::named(#name)
