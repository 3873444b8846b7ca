// One run of a launch, as gpunum/_module/emulate.py describes it. All its processes share this.
#pragma once

#include "emulation/interface.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What a doubtful read gets, in place of the value that memory holds.
typedef enum {
    GN_NO_PROBE,
    GN_STALE,   // the value before the write that it races with
    GN_ALONE,   // the value after the updates of the earlier lanes of its warp
    GN_ZERO,    // these three are for memory that nothing wrote
    GN_HIGHEST, // as a float, infinity
    GN_LOWEST,
} gn_probe;

typedef struct {
    int64_t is_array; // the kernel gets the address of these bytes, and else the bytes themselves
    int64_t offset;
    int64_t bytes;
    int64_t grain; // the bytes of its smallest numbers, or zero if its pointer is const
} gn_parameter;

typedef struct {
    _Atomic uint64_t next_block;
    _Atomic int64_t endings;
    int64_t grid[3];
    int64_t block[3];
    int64_t shared_bytes;
    int64_t workers;
    int64_t is_reversed;  // the last thread of the last block goes first
    int64_t keeps_values; // of the writes, which takes a serial run
    int64_t stepped;      // a bit for the number of each history that steps.h applies to
    int64_t probe;
    int64_t suspect; // the offset in the library of the one read that is probed, or zero for all
    int64_t seconds; // of a worker's CPU time, or zero for no limit
    int64_t variables;
    int64_t count;
    gn_parameter parameter[];
} gn_job_header;

extern gn_job_header *gn_job;

// Only then can the accesses of different blocks be put in order.
static inline bool gn_is_serial(void) {
    return gn_job->workers == 1;
}

static inline uint64_t gn_block_count(void) {
    return (uint64_t)gn_job->grid[0] * gn_job->grid[1] * gn_job->grid[2];
}

static inline gn_xyz gn_size_of(const int64_t extents[3]) {
    return (gn_xyz){extents[0], extents[1], extents[2]};
}

// Maps the job from its file. A failure ends the process, here and below.
void gn_map_job(int file);

// Zeros, which take no memory until they are touched. Later workers share them, or each has its
// own.
void *gn_reserve(size_t bytes, bool is_shared);
