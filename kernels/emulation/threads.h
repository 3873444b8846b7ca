// A thread's place in the grid, and the functions in which it waits for other threads.
#pragma once

#include "emulation/interface.h"

// In a user's kernel the compiler reports each access to runner/accesses.c, but none of these.
#define GN_UNWATCHED __attribute__((no_sanitize("thread")))
// An access is known by the address of its instruction, so each caller needs its own copy.
#define GN_AT_CALLER inline __attribute__((always_inline))

#ifdef GN_USERS_KERNEL
extern "C" void gn_fence(bool is_for_grid);
#else
// A block's threads take turns on one core, so each sees all that the others wrote before.
inline void gn_fence(bool is_for_grid) {
    if (is_for_grid) {
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
    }
}
#endif

namespace gn_emulation {

#ifdef GN_USERS_KERNEL
// Its variables are shared between processes, and this one must not be.
extern "C" gn_running_thread gn_runners_thread;
inline constexpr gn_running_thread &running = gn_runners_thread;
#else
inline gn_running_thread running;
#endif

// As a default argument, this is the line of the call.
constexpr gn_site here(const char *file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
}

// A lane outside the thread's own segment of `width` lanes gives it back its own value.
template <class T>
T shuffle(unsigned mask, T value, unsigned from, bool in_segment, gn_site site) {
    static_assert(sizeof value <= sizeof *running.offered);
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    const unsigned present = running.wait(GN_SHUFFLE, mask, bits, site);
    if (in_segment) {
        // CUDA leaves the value of an absent lane undefined.
        bits = (present >> from & 1) != 0 ? running.offered[from] : ~bits;
    }
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned lanes_that_offered(unsigned long long value, unsigned present) {
    unsigned lanes = 0;
    for (unsigned lane = 0; lane < GN_WARP_LANES; lane++) {
        lanes |= running.offered[lane] == value ? 1U << lane : 0;
    }
    return lanes & present;
}

} // namespace gn_emulation

using uint3 = gn_xyz;
inline constexpr const uint3 &threadIdx = gn_emulation::running.thread;
inline constexpr const uint3 &blockIdx = gn_emulation::running.block;
inline constexpr const uint3 &blockDim = gn_emulation::running.block_size;
inline constexpr const uint3 &gridDim = gn_emulation::running.grid_size;
inline constexpr int warpSize = GN_WARP_LANES;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are CUDA's
inline int __syncthreads_count(bool predicate, gn_site site = gn_emulation::here()) {
    return static_cast<int>(gn_emulation::running.wait(GN_BLOCK_BARRIER, 0, predicate, site));
}

inline void __syncthreads(gn_site site = gn_emulation::here()) {
    __syncthreads_count(false, site);
}

inline int __syncthreads_or(bool predicate, gn_site site = gn_emulation::here()) {
    return __syncthreads_count(predicate, site) != 0;
}

inline int __syncthreads_and(bool predicate, gn_site site = gn_emulation::here()) {
    return __syncthreads_count(!predicate, site) == 0;
}

inline void __syncwarp(unsigned mask = ~0U, gn_site site = gn_emulation::here()) {
    gn_emulation::running.wait(GN_WARP_BARRIER, mask, 0, site);
}

inline unsigned __activemask(gn_site site = gn_emulation::here()) {
    return gn_emulation::running.wait(GN_ACTIVE_LANES, ~0U, 0, site);
}

inline unsigned __ballot_sync(unsigned mask, bool predicate, gn_site site = gn_emulation::here()) {
    const unsigned present = gn_emulation::running.wait(GN_VOTE, mask, predicate, site);
    return gn_emulation::lanes_that_offered(1, present);
}

inline int __any_sync(unsigned mask, bool predicate, gn_site site = gn_emulation::here()) {
    return __ballot_sync(mask, predicate, site) != 0;
}

inline int __all_sync(unsigned mask, bool predicate, gn_site site = gn_emulation::here()) {
    return __ballot_sync(mask, !predicate, site) == 0;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize,
              gn_site site = gn_emulation::here()) {
    const unsigned from = (gn_emulation::running.lane & -width) + (lane & (width - 1));
    return gn_emulation::shuffle(mask, value, from, true, site);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize,
                 gn_site site = gn_emulation::here()) {
    const unsigned lane = gn_emulation::running.lane;
    return gn_emulation::shuffle(mask, value, lane - distance, lane % width >= distance, site);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize,
                   gn_site site = gn_emulation::here()) {
    const unsigned from = gn_emulation::running.lane + distance;
    const unsigned last = gn_emulation::running.lane | (width - 1);
    return gn_emulation::shuffle(mask, value, from, from <= last, site);
}

// This one may also read from an earlier segment.
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize,
                  gn_site site = gn_emulation::here()) {
    const unsigned from = gn_emulation::running.lane ^ bits;
    const unsigned last = gn_emulation::running.lane | (width - 1);
    return gn_emulation::shuffle(mask, value, from, from <= last, site);
}

inline void __threadfence_block() {
    gn_fence(false);
}

inline void __threadfence() {
    gn_fence(true);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
