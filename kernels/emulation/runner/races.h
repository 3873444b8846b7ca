// Finds data races: two threads touch a byte, one of them writes, and nothing orders them.
#pragma once

#include "emulation/runner/history.h"
#include "emulation/runner/job.h"
#include "emulation/runner/regions.h"

// For one grain of the region's history.
void gn_check_grain(const gn_region *region, size_t index, gn_record access);

// The running thread and `other` have both read this address at one site, and write it at another.
void gn_doubt_update(const gn_region *region, char *address, unsigned read, unsigned write,
                     unsigned other);

// An access is checked before it is made, so what a write has stored shows only later. Call this
// before the thread writes again, and before another one runs.
void gn_settle_write(void);
extern bool gn_is_unsettled;

// Makes the running thread's next write a GN_RELEASE. Settling takes that back.
void gn_note_fence(void);
extern bool gn_follows_fence;

__attribute__((always_inline)) static inline void gn_check_races(const gn_region *region,
                                                                 const char *address, size_t bytes,
                                                                 gn_access_kind kind,
                                                                 unsigned site) {
    gn_history *history = region->history;
    const size_t offset = address - history->start;
    if ((offset | bytes) & ((1U << history->shift) - 1)) {
        gn_refine(history, offset | bytes);
    }
    if (kind >= GN_RELEASE && gn_is_serial()) {
        gn_tick();
    }
    const gn_record access = gn_record_of(kind, gn_clock.thread, site, gn_clock.now);
    const size_t end = (offset + bytes) >> history->shift;
    for (size_t index = offset >> history->shift; index < end; index++) {
        if (!gn_add_quickly(history, index, access)) {
            gn_check_grain(region, index, access);
        }
    }
}
