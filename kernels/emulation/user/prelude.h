// What nvcc predefines, for the host's C++ compiler. It goes before a user's source, which
// gpunum/_module/host_build.py makes into a library for runner/runner.c.
#pragma once

#define GN_USERS_KERNEL 1

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are CUDA's
#define __host__
#define __device__
#define __global__
#define __constant__
#define __managed__
#define __grid_constant__
#define __shared__ gn_shared // gpunum/_module/adapt.py replaces it
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(n) __attribute__((aligned(n)))
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __builtin_assume(...)

// What these headers of the toolkit declare is defined here.
#define __VECTOR_TYPES_H__
#define __VECTOR_FUNCTIONS_H__
#define __DEVICE_LAUNCH_PARAMETERS_H__
#define __NV_SILENCE_DEPRECATION_BEGIN
#define __NV_SILENCE_DEPRECATION_END
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// The user's words are renamed to these, since other headers must not see them defined.
#define GN_CUDACC 1
#define GN_CUDA_ARCH 750
#define GN_CUDACC_VER_MAJOR 12
#define GN_NOINLINE __attribute__((noinline))
#define GN_INLINE_PTX(...)                                                                         \
    gn_emulation::running.fail("runs inline PTX, which cannot be emulated,", gn_emulation::here())

#include "emulation/atomics.h"
#include "emulation/entry.h"
#include "emulation/intrinsics.h"
#include "emulation/user/bits.h"
#include "emulation/user/functions.h"
#include "emulation/user/locals.h"
#include "emulation/user/rounding.h"
#include "emulation/user/steps.h"

using cudaTextureObject_t = unsigned long long;
using cudaSurfaceObject_t = unsigned long long;

extern "C" char gn_dynamic_shared[];
extern "C" [[noreturn]] void gn_refuse(const char *errors);

// <time.h> would take many names that a kernel is free to use.
extern "C" clock_t clock() noexcept;

inline long long clock64() {
    return clock();
}

// Each is taken for an atomic of the whole grid.
#define GN_SCOPED(name)                                                                            \
    template <class T, class... Values>                                                            \
    GN_AT_CALLER T name##_block(T *address, Values... values) {                                    \
        return name(address, values...);                                                           \
    }                                                                                              \
    template <class T, class... Values>                                                            \
    GN_AT_CALLER T name##_system(T *address, Values... values) {                                   \
        return name(address, values...);                                                           \
    }

GN_SCOPED(atomicAdd)
GN_SCOPED(atomicSub)
GN_SCOPED(atomicMin)
GN_SCOPED(atomicMax)
GN_SCOPED(atomicAnd)
GN_SCOPED(atomicOr)
GN_SCOPED(atomicXor)
GN_SCOPED(atomicExch)
GN_SCOPED(atomicCAS)
GN_SCOPED(atomicInc)
GN_SCOPED(atomicDec)

#undef GN_SCOPED
