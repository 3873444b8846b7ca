// The accesses that each grain of some memory has had, as far as they can still be part of a race.
#pragma once

#include "emulation/runner/order.h"

#include <stddef.h>

typedef enum {
    GN_READ,
    GN_VOLATILE_READ,
    GN_WRITE,
    GN_RELEASE, // a plain write right after a fence, which may set a flag or free a lock
    GN_VOLATILE_WRITE,
    GN_ATOMIC,
} gn_access_kind;

enum {
    GN_SITE_BITS = 13,
    GN_MOST_RECORDS = 8,
    GN_LARGEST_GRAIN = 16,
};

// No access has the tick zero.
typedef union {
    uint64_t bits;
    struct {
        uint64_t kind : 3;
        uint64_t thread : 10;
        uint64_t site : GN_SITE_BITS;
        uint64_t rewrites : 1; // a write that is in order after another one
        // These two count only in a grain's first record.
        uint64_t further : 3;
        uint64_t is_locked : 1;
        uint64_t tick : GN_TICK_BITS;
    };
} gn_record;

// The latest write that gave a grain another value, and one that had stored the value before.
typedef struct {
    gn_record write;
    gn_record replaced;
} gn_change;

// A grain's n-th record is in the n-th plane, so that most planes are never touched.
typedef struct {
    char *start;
    size_t bytes;
    int number;         // below 63, and shared only if there are more
    int shift;          // of a grain's size
    bool is_for_block;  // shared memory, which each worker has for itself
    bool is_contended;  // other workers use it at the same time
    gn_record *records; // the planes
    size_t plane;       // its length
    // Only in a run that keeps values: each grain's change, and each byte as it was before that.
    gn_change *changes;
    char *stale;
} gn_history;

// A grain's records, oldest first.
typedef struct {
    int count;
    gn_record record[GN_MOST_RECORDS];
} gn_cell;

// A grain starts as the largest power of two that divides `grain`.
gn_history *gn_new_history(void *start, size_t bytes, size_t grain, bool is_for_block);

// Makes the grains so small that `multiple` is a whole number of them.
void gn_refine(gn_history *history, size_t multiple);

// Other workers wait between these two.
void gn_open_cell(const gn_history *history, size_t index, gn_cell *cell);
void gn_close_cell(const gn_history *history, size_t index, const gn_cell *cell);

// Adds an access, in place of those that it makes needless. `ordered` has a bit for each record
// that happens before it.
void gn_add_record(gn_cell *cell, gn_record access, unsigned ordered);

static inline bool gn_writes(gn_record access) {
    return access.kind >= GN_WRITE;
}

// A barrier orders all that came before it in shared memory.
static inline bool gn_is_empty(const gn_history *history, gn_record first) {
    return history->is_for_block ? first.tick < gn_clock.barrier : !first.tick;
}

// The farther an access is from the running thread, the less there is that can order the two.
static inline unsigned gn_distance(gn_record access) {
    return gn_is_this_block(access.tick) ? access.thread ^ gn_clock.thread : GN_MOST_THREADS;
}

static inline gn_record gn_record_of(gn_access_kind kind, unsigned thread, unsigned site,
                                     uint64_t tick) {
    return (gn_record){.kind = kind, .thread = thread, .site = site, .tick = tick};
}

// Stands for accesses of this kind by several blocks that run side by side.
static inline gn_record gn_crowd(gn_access_kind kind) {
    return gn_record_of(kind, 0, 0, GN_NO_WORKERS_TICK);
}

// As gn_add_record would, for a grain of shared memory that has only been read.
static inline bool gn_add_reader(const gn_history *history, gn_record *own, gn_record access) {
    gn_record kept = *own;
    if (kept.further) {
        const gn_record second = own[history->plane];
        if (kept.further > 1 || second.kind != GN_READ ||
            kept.tick < gn_clock.last_meeting[access.thread / GN_WARP_LANES]) {
            return false;
        }
        kept = (second.thread ^ access.thread) > (kept.thread ^ access.thread) ? second : kept;
    }
    kept.further = 1;
    *own = kept;
    own[history->plane] = access;
    return true;
}

// Most accesses find a grain that is new, or their thread's own, or one that is only read. False
// for the others, which may be part of a race.
__attribute__((always_inline)) static inline bool gn_add_quickly(const gn_history *history,
                                                                 size_t index, gn_record access) {
    gn_record *own = &history->records[index];
    gn_record first = {__atomic_load_n(&own->bits, __ATOMIC_RELAXED)};
    if (history->is_contended && first.bits == gn_crowd(access.kind).bits) {
        return true;
    }
    const bool is_read = access.kind == GN_READ;
    if (first.is_locked || history->stale || (!is_read && access.kind != GN_WRITE)) {
        return false;
    }
    if (!gn_is_empty(history, first)) {
        if (first.further || gn_distance(first)) {
            return is_read && first.kind == GN_READ && history->is_for_block &&
                   gn_add_reader(history, own, access);
        }
        if (is_read && first.kind == GN_WRITE && first.tick == access.tick) {
            return true;
        }
        if (is_read && gn_writes(first)) {
            return false;
        }
        access.rewrites = gn_writes(first);
    }
    if (history->is_contended) {
        return __atomic_compare_exchange_n(&own->bits, &first.bits, access.bits, false,
                                           __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    }
    *own = access;
    return true;
}
