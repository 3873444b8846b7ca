// Conveyors: what one thread needs to move host data. The link carries pinned memory at several
// times the rate of pageable memory, and it takes several threads' memcpy to keep it fed.
#pragma once

#include "cuda/driver.h"

#include <stdint.h>

enum {
    GN_MAX_CONVEYORS = 16,
    GN_SLOTS = 2, // one is filled or emptied while the other is in flight
    GN_SLOT_BYTES = 4 << 20,
};

typedef struct {
    CUstream stream;
    char *pinned[GN_SLOTS];
    CUevent done[GN_SLOTS];
    struct gn_mark *marks; // see timeline.h
    int64_t mark_count;
    int64_t mark_capacity;
} gn_conveyor;

struct gn_gpu;

// Readies `slots` slots on each of the first `count` conveyors. Conveyor 0 uses the GPU's stream.
gn_status gn_conveyors_prepare(struct gn_gpu *gpu, int count, int slots);
void gn_conveyors_release(struct gn_gpu *gpu);
