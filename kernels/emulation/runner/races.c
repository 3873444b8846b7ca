#include "emulation/runner/races.h"

#include "emulation/runner/doubts.h"
#include "emulation/runner/sites.h"
#include "emulation/scheduler.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// An access of the running thread's to one grain.
typedef struct {
    const gn_region *region;
    char *address;
    size_t bytes;
    gn_record record;
} touch;

// A write that is harmless if it stores what is there already, or whose site wants to know what it
// stores.
typedef struct {
    touch write;
    gn_record rival; // or zero
    char before[GN_LARGEST_GRAIN];
} unsettled;

static unsettled *pending;
static size_t pending_count;
bool gn_is_unsettled;
bool gn_follows_fence;

static bool is_volatile(gn_record access) {
    return access.kind == GN_VOLATILE_READ || access.kind == GN_VOLATILE_WRITE;
}

// PTX's word for the accesses that may overlap without being a data race.
static bool is_strong(gn_record access) {
    return is_volatile(access) || access.kind == GN_ATOMIC;
}

static bool is_flag_write(gn_record access) {
    return access.kind >= GN_RELEASE;
}

static void spell_thread(gn_record access, char *text, size_t room) {
    const gn_xyz thread = gn_place_in(gn_size_of(gn_job->block), access.thread);
    const gn_xyz block = gn_place_in(gn_size_of(gn_job->grid), gn_block_at(access.tick));
    const char *verb = access.kind == GN_ATOMIC ? "atomically updates"
                       : gn_writes(access)      ? "writes"
                                                : "reads";
    (void)snprintf(text, room, "thread (%u, %u, %u) of block (%u, %u, %u) %s", thread.x, thread.y,
                   thread.z, block.x, block.y, block.z, verb);
}

static const char *remedy(gn_record earlier) {
    if (!gn_is_this_block(earlier.tick)) {
        return "No barrier orders two blocks: use atomics, a second launch, or __threadfence() "
               "and then a flag.";
    }
    return gn_distance(earlier) < GN_WARP_LANES
               ? "Put __syncthreads() or __syncwarp() between them, or make both atomic."
               : "Put __syncthreads() between them, or make both atomic.";
}

static void describe(char *text, const touch *now, gn_record earlier) {
    char first[128];
    char second[128];
    char place[128];
    spell_thread(now->record, first, sizeof first);
    spell_thread(earlier, second, sizeof second);
    gn_describe_place(now->region, now->address, place, sizeof place);
    (void)snprintf(text, GN_FINDING_BYTES, ": a data race: %s %s%s, and %s it%s. %s", first, place,
                   gn_sites[now->record.site].calls, second, gn_sites[earlier.site].calls,
                   remedy(earlier));
}

static void report_race(const touch *now, gn_record earlier) {
    char text[GN_FINDING_BYTES];
    gn_require_serial();
    describe(text, now, earlier);
    gn_end_with("race", text);
}

// One of the two reads, and the other writes.
static void doubt(gn_doubt_kind kind, const touch *now, gn_record earlier) {
    const bool is_read_first = gn_writes(now->record);
    const gn_record read = is_read_first ? earlier : now->record;
    const gn_record write = is_read_first ? now->record : earlier;
    if (kind != GN_UNFENCED && write.kind != GN_ATOMIC && !gn_sites[write.site].is_guarded) {
        gn_require_serial();
        if (kind == GN_RACING) {
            report_race(now, earlier);
        }
        return;
    }
    char *text = gn_add_doubt(
        (gn_doubt){kind, read.site, write.site, write.kind == GN_ATOMIC, is_read_first});
    if (text) {
        describe(text, now, earlier);
    }
}

// For two accesses that nothing orders.
static bool may_overlap(gn_record now, gn_record earlier) {
    if (!gn_writes(now) && !gn_writes(earlier)) {
        return true;
    }
    // Lanes go in step through volatile accesses.
    if ((is_volatile(now) || is_volatile(earlier)) && gn_distance(earlier) < GN_WARP_LANES) {
        return true;
    }
    if (now.kind == GN_ATOMIC || earlier.kind == GN_ATOMIC) {
        const gn_record other = now.kind == GN_ATOMIC ? earlier : now;
        if (is_strong(other) || other.kind == GN_RELEASE) {
            return true;
        }
    }
    if (is_flag_write(now) && is_flag_write(earlier) && (is_strong(now) || is_strong(earlier))) {
        return true;
    }
    // A thread that has seen a counter's last update can reset it, and after fences read it.
    if ((is_strong(earlier) || earlier.kind == GN_RELEASE) &&
        earlier.tick <= gn_clock.seen[now.thread] && !is_strong(now)) {
        return gn_writes(now) || (earlier.kind == GN_ATOMIC && gn_any_fence());
    }
    return false;
}

static void check_volatile_read(const touch *now, gn_record write) {
    if (write.tick >= gn_clock.seen[now->record.thread]) {
        gn_sites[now->record.site].polls = true;
        doubt(GN_RACING_VOLATILE, now, write);
    } else if (!gn_is_this_block(write.tick)) {
        doubt(GN_UNFENCED, now, write);
    }
}

static void lend_stale(const touch *read) {
    const gn_history *history = read->region->history;
    char *stale = history->stale + (read->address - history->start);
    for (size_t i = 0; i < read->bytes; i++) {
        const char fresh = read->address[i];
        gn_lend(read->address + i, stale[i]);
        if (is_volatile(read->record)) {
            stale[i] = fresh; // a loop may be waiting for it
        }
    }
}

// `rivals` and `ordered` have a bit for each record.
static void check_read(const touch *now, const gn_cell *cell, unsigned rivals, unsigned ordered) {
    int latest = -1;
    bool has_value = false;
    for (int i = 0; i < cell->count; i++) {
        latest = gn_writes(cell->record[i]) ? i : latest;
        has_value |= cell->record[i].kind == GN_WRITE && (ordered >> i & 1);
    }
    if (latest < 0 && is_volatile(now->record)) {
        gn_sites[now->record.site].polls = true;
    }
    for (unsigned left = rivals; left; left &= left - 1) {
        const int i = __builtin_ctz(left);
        const gn_record write = cell->record[i];
        if (has_value && write.kind == GN_WRITE) {
            continue; // plain writes that are both kept have stored the same
        }
        if (is_volatile(now->record) && is_flag_write(write)) {
            check_volatile_read(now, write);
        } else {
            doubt(GN_RACING, now, write);
        }
        if (i == latest && now->region->history->stale &&
            gn_is_suspect(gn_sites[now->record.site].instruction)) {
            lend_stale(now);
        }
    }
}

static void settle_later(const touch *write, gn_record rival) {
    static size_t room;
    if (pending_count == room) {
        room = 2 * room + 8;
        unsettled *more = realloc(pending, room * sizeof *pending);
        if (!more) {
            err(EXIT_FAILURE, "the emulator cannot note a write");
        }
        pending = more;
    }
    unsettled *added = &pending[pending_count++];
    added->write = *write;
    added->rival = rival;
    memcpy(added->before, write->address, write->bytes);
    gn_is_unsettled = true;
}

// Whether the thread has read the grain since the last barrier. Lanes in step count as one.
static bool note_guards(gn_record write, const gn_cell *cell) {
    const unsigned reach = is_volatile(write) ? GN_WARP_LANES : 1;
    bool is_guarded = false;
    for (const gn_record *each = cell->record; each < cell->record + cell->count; each++) {
        if (!gn_writes(*each) && each->tick >= gn_clock.barrier && gn_distance(*each) < reach) {
            gn_sites[each->site].is_guard = gn_sites[write.site].is_guarded = is_guarded = true;
        }
    }
    return is_guarded;
}

static void check_write(const touch *now, const gn_cell *cell, unsigned rivals) {
    const gn_history *history = now->region->history;
    if (history->stale) {
        memcpy(history->stale + (now->address - history->start), now->address, now->bytes);
    }
    const bool is_guarded = gn_is_serial() && note_guards(now->record, cell);
    gn_record rival = {0};
    for (unsigned left = rivals; left; left &= left - 1) {
        const gn_record each = cell->record[__builtin_ctz(left)];
        rival = gn_writes(each) ? each : rival;
    }
    if (rival.bits || (is_guarded && now->record.kind != GN_ATOMIC)) {
        settle_later(now, rival);
    }
    // A write that repeats a rival's value does no harm to the readers that the rival did not.
    for (unsigned left = rival.bits ? 0 : rivals; left; left &= left - 1) {
        const gn_record read = cell->record[__builtin_ctz(left)];
        doubt(is_volatile(read) && is_flag_write(now->record) ? GN_RACING_VOLATILE : GN_RACING, now,
              read);
    }
}

static void acquire(const gn_cell *cell) {
    uint64_t *seen = &gn_clock.seen[gn_clock.thread];
    for (const gn_record *each = cell->record; each < cell->record + cell->count; each++) {
        if (is_flag_write(*each) && each->tick > *seen) {
            *seen = each->tick;
        }
    }
}

void gn_check_grain(const gn_region *region, size_t index, gn_record access) {
    const gn_history *history = region->history;
    const touch now = {region, history->start + (index << history->shift), 1U << history->shift,
                       access};
    gn_cell cell;
    gn_open_cell(history, index, &cell);
    unsigned ordered = 0;
    unsigned rivals = 0;
    bool is_foreign = false;
    bool is_alike = true;
    for (int i = 0; i < cell.count; i++) {
        const gn_record each = cell.record[i];
        if (gn_happens_before(each.tick, each.thread)) {
            ordered |= 1U << i;
        } else if (!may_overlap(access, each)) {
            rivals |= 1U << i;
        }
        is_foreign |= history->is_contended && !gn_is_this_block(each.tick);
        is_alike &= each.kind == access.kind;
    }
    if (is_foreign && rivals) {
        gn_require_serial();
    }
    if (gn_writes(access)) {
        check_write(&now, &cell, rivals);
    } else if (rivals || is_volatile(access)) {
        check_read(&now, &cell, rivals, ordered);
    }
    if ((access.kind == GN_ATOMIC || access.kind == GN_VOLATILE_READ) && gn_is_serial()) {
        acquire(&cell);
    }
    if (is_foreign && is_alike) {
        cell.count = 1;
        cell.record[0] = gn_crowd(access.kind);
    } else {
        gn_add_record(&cell, access, ordered);
    }
    gn_close_cell(history, index, &cell);
}

void gn_note_fence(void) {
    gn_follows_fence = gn_is_unsettled = true;
}

void gn_settle_write(void) {
    uint64_t hash = 0;
    for (const unsettled *each = pending; each < pending + pending_count; each++) {
        const touch *write = &each->write;
        if (each->rival.bits && memcmp(each->before, write->address, write->bytes) != 0) {
            report_race(write, each->rival);
        }
        for (size_t i = 0; i < write->bytes; i++) {
            hash = (hash ^ (unsigned char)write->address[i]) * 0x100000001b3; // FNV-1a
        }
    }
    gn_access_site *site = &gn_sites[pending_count ? pending->write.record.site : 0];
    if (site->is_guarded && pending_count) {
        site->varies |= site->has_stored && site->stored != hash;
        site->has_stored = true;
        site->stored = hash;
    }
    pending_count = 0;
    gn_is_unsettled = gn_follows_fence = false;
}
