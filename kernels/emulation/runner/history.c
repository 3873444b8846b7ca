#include "emulation/runner/history.h"

#include "emulation/runner/findings.h"
#include "emulation/runner/job.h"

#include <sched.h>

enum {
    NUMBERS = 63,
    STAGGER = 40, // keeps the planes from evicting each other from the cache
};

gn_history *gn_new_history(void *start, size_t bytes, size_t grain, bool is_for_block) {
    static int count;
    const bool is_shared = !is_for_block;
    gn_history *made = gn_reserve(sizeof *made, is_shared);
    const size_t plane = bytes + STAGGER;
    *made = (gn_history){
        .start = start,
        .bytes = bytes,
        .number = count++ % NUMBERS,
        .shift = __builtin_ctzll(grain | GN_LARGEST_GRAIN),
        .is_for_block = is_for_block,
        .is_contended = is_shared && !gn_is_serial(),
        .records = gn_reserve(GN_MOST_RECORDS * plane * sizeof(gn_record), is_shared),
        .plane = plane,
    };
    if (gn_job->keeps_values) {
        made->changes = gn_reserve(bytes * sizeof(gn_change), is_shared);
        made->stale = gn_reserve(bytes, is_shared);
    }
    return made;
}

void gn_refine(gn_history *history, size_t multiple) {
    if (history->is_contended) {
        gn_require_serial();
    }
    const int shift = __builtin_ctzll(multiple);
    for (size_t index = ((history->bytes - 1) >> shift) + 1; index-- > 0;) {
        gn_cell cell;
        gn_open_cell(history, index >> (history->shift - shift), &cell);
        gn_close_cell(history, index, &cell);
        if (history->changes) {
            history->changes[index] = history->changes[index >> (history->shift - shift)];
        }
    }
    history->shift = shift;
}

static gn_record lock(gn_record *first) {
    const gn_record locked = {.is_locked = 1};
    for (;;) {
        const gn_record before = {__atomic_exchange_n(&first->bits, locked.bits, __ATOMIC_ACQUIRE)};
        if (!before.is_locked) {
            return before;
        }
        sched_yield();
    }
}

void gn_open_cell(const gn_history *history, size_t index, gn_cell *cell) {
    gn_record *own = &history->records[index];
    const gn_record first = history->is_contended ? lock(own) : *own;
    cell->count = gn_is_empty(history, first) ? 0 : 1 + first.further;
    cell->record[0] = first;
    for (int i = 1; i < cell->count; i++) {
        cell->record[i] = own[i * history->plane];
    }
}

void gn_close_cell(const gn_history *history, size_t index, const gn_cell *cell) {
    gn_record *own = &history->records[index];
    for (int i = 1; i < cell->count; i++) {
        own[i * history->plane] = cell->record[i];
    }
    gn_record first = {0};
    if (cell->count) {
        first = cell->record[0];
        first.further = cell->count - 1;
    }
    __atomic_store_n(&own->bits, first.bits, __ATOMIC_RELEASE);
}

#define KIND(name) (1U << GN_##name)

// The earlier kinds of access with which nothing races that would not race with this kind too.
static const unsigned covered[] = {
    [GN_READ] = KIND(READ) | KIND(VOLATILE_READ),
    [GN_VOLATILE_READ] = KIND(VOLATILE_READ),
    [GN_WRITE] = ~0U,
    [GN_RELEASE] = ~KIND(WRITE),
    [GN_VOLATILE_WRITE] = KIND(VOLATILE_READ) | KIND(VOLATILE_WRITE) | KIND(ATOMIC),
    [GN_ATOMIC] = KIND(VOLATILE_READ) | KIND(VOLATILE_WRITE) | KIND(ATOMIC),
};

// A cell keeps two of each group: the latest, and the one that is farthest from it.
static const unsigned group[] = {
    [GN_READ] = KIND(READ),
    [GN_VOLATILE_READ] = KIND(VOLATILE_READ),
    [GN_WRITE] = KIND(WRITE) | KIND(RELEASE),
    [GN_RELEASE] = KIND(WRITE) | KIND(RELEASE),
    [GN_VOLATILE_WRITE] = KIND(VOLATILE_WRITE) | KIND(ATOMIC),
    [GN_ATOMIC] = KIND(VOLATILE_WRITE) | KIND(ATOMIC),
};

void gn_add_record(gn_cell *cell, gn_record access, unsigned ordered) {
    unsigned dropped = 0;
    int peer = -1;
    for (int i = 0; i < cell->count; i++) {
        const gn_record each = cell->record[i];
        access.rewrites |= gn_writes(access) && gn_writes(each) && (ordered >> i & 1);
        if ((ordered >> i) & (covered[access.kind] >> each.kind) & 1) {
            dropped |= 1U << i;
        } else if (group[access.kind] >> each.kind & 1) {
            if (peer >= 0) {
                dropped |= 1U << (gn_distance(each) > gn_distance(cell->record[peer]) ? peer : i);
            }
            peer = i;
        }
    }
    int kept = 0;
    for (int i = 0; i < cell->count; i++) {
        cell->record[kept] = cell->record[i];
        kept += !(dropped >> i & 1);
    }
    cell->record[kept] = access;
    cell->count = kept + 1;
}
