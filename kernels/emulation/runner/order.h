// Which earlier accesses happen before what the running thread does now.
//
// A clock ticks at each barrier, meeting of lanes, fence, and atomic or volatile write. Within a
// block, an access is ordered by a later barrier, or by meetings that lead from its lane to this
// one. Otherwise it needs a fence after it, and this thread must have seen an atomic or volatile
// write that came after that fence. Any such write will do, which spares a clock for each thread of
// the grid. It can only hide a race, and never make one up.
#pragma once

#include "emulation/interface.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    GN_TICK_BITS = 33
};

#define GN_NO_WORKERS_TICK ((1ULL << GN_TICK_BITS) - 1)

typedef struct {
    uint64_t now;
    uint64_t turn;    // when this block started, or last went on after others
    uint64_t barrier; // when it started, or passed its last one
    bool was_parked;
    unsigned thread; // the one that runs
    uint64_t last_meeting[GN_MOST_THREADS / GN_WARP_LANES];
    uint64_t last_full_meeting[GN_MOST_THREADS / GN_WARP_LANES];
    uint64_t seen[GN_MOST_THREADS]; // the latest atomic or volatile write that each knows of
    uint64_t met[GN_MOST_THREADS][GN_WARP_LANES]; // up to when each knows what its warp's lanes did
} gn_clocks;

extern gn_clocks gn_clock;

// Before the workers start, and then in each.
void gn_prepare_order(void);
void gn_start_clock(int worker);

void gn_order_block(uint64_t block);
void gn_order_parking(void (*park)(void)); // other blocks run during that call
void gn_order_barrier(void);
void gn_order_lanes(unsigned warp, unsigned lanes);
void gn_order_fence(bool is_for_grid);
void gn_tick(void);

// These need a serial run.
uint64_t gn_block_at(uint64_t tick);
bool gn_is_fenced(uint64_t tick, unsigned thread);
bool gn_any_fence(void);

static inline bool gn_is_this_block(uint64_t tick) {
    return tick - gn_clock.turn <= gn_clock.now - gn_clock.turn ||
           (gn_clock.was_parked && gn_block_at(tick) == gn_block_at(gn_clock.now));
}

static inline bool gn_happens_before(uint64_t tick, unsigned thread) {
    const unsigned self = gn_clock.thread;
    const unsigned warp = self / GN_WARP_LANES;
    if (gn_is_this_block(tick) &&
        (thread == self || tick < gn_clock.barrier ||
         (tick < gn_clock.last_meeting[warp] && thread / GN_WARP_LANES == warp &&
          (tick < gn_clock.last_full_meeting[warp] ||
           tick < gn_clock.met[self][thread % GN_WARP_LANES])))) {
        return true;
    }
    return tick < gn_clock.seen[self] && gn_is_fenced(tick, thread);
}
