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

// A write that can be judged only by what it stores.
typedef struct {
    touch write;
    gn_cell cell; // as it was before
    unsigned rivals;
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

// Whether `other` is a part of the same read and write of one address as `write`.
static bool is_same_update(gn_record write, gn_record other) {
    const unsigned guard = gn_sites[write.site].guard;
    return guard && write.kind != GN_ATOMIC && (other.site == guard || other.site == write.site);
}

static const char *remedy(gn_record now, gn_record earlier) {
    if (is_same_update(now, earlier) || is_same_update(earlier, now)) {
        return "Update it with an atomic function, such as atomicAdd().";
    }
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
    char place[160];
    spell_thread(now->record, first, sizeof first);
    spell_thread(earlier, second, sizeof second);
    gn_describe_place(now->region, now->address, place, sizeof place);
    (void)snprintf(text, GN_FINDING_BYTES, ": a data race: %s %s%s, and %s it%s. %s", first, place,
                   gn_sites[now->record.site].calls, second, gn_sites[earlier.site].calls,
                   remedy(now->record, earlier));
}

static void report_race(const touch *now, gn_record earlier) {
    char text[GN_FINDING_BYTES];
    gn_require_serial();
    describe(text, now, earlier);
    gn_end_with("race", text);
}

// One of the two reads, and the other writes.
static void doubt(gn_doubt_kind kind, const touch *now, gn_record earlier, bool is_silent) {
    const bool is_read_first = gn_writes(now->record);
    const gn_record read = is_read_first ? earlier : now->record;
    const gn_record write = is_read_first ? now->record : earlier;
    const bool is_atomic = write.kind == GN_ATOMIC;
    const gn_access_site *site = &gn_sites[write.site];
    // Nothing can excuse this one, and to go on from it might never end.
    if (kind == GN_RACING && !is_silent && !is_atomic && !site->is_guarded &&
        (site->varies || site->fills)) {
        report_race(now, earlier);
    }
    char *text =
        gn_add_doubt((gn_doubt){kind, read.site, write.site, is_atomic, is_read_first, is_silent});
    if (text) {
        describe(text, now, earlier);
    }
}

void gn_doubt_update(const gn_region *region, char *address, unsigned read, unsigned write,
                     unsigned other) {
    char *text = gn_add_doubt((gn_doubt){.kind = GN_LOST, .read = read, .write = write});
    if (text) {
        const touch now = {region, address, 0,
                           gn_record_of(GN_WRITE, gn_clock.thread, write, gn_clock.now)};
        gn_sites[write].guard = read;
        describe(text, &now, gn_record_of(GN_WRITE, other, write, gn_clock.now));
    }
}

// For two accesses that nothing orders.
static bool may_overlap(const gn_region *region, gn_record now, gn_record earlier) {
    if (!gn_writes(now) && !gn_writes(earlier)) {
        return true;
    }
    // Lanes go in step through volatile accesses.
    if (region->is_stepped && (is_volatile(now) || is_volatile(earlier)) &&
        gn_distance(earlier) < GN_WARP_LANES) {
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

// For an access that its cell may have dropped by now.
static bool is_rival(const touch *now, gn_record earlier) {
    return !gn_is_empty(now->region->history, earlier) &&
           !gn_happens_before(earlier.tick, earlier.thread) &&
           !may_overlap(now->region, now->record, earlier);
}

static gn_change *change_at(const gn_history *history, const char *address) {
    return &history->changes[(address - history->start) >> history->shift];
}

// The latest write among the records that have a bit in `among`, or -1.
static int latest_write(const gn_cell *cell, unsigned among) {
    int latest = cell->count - 1;
    while (latest >= 0 && !(gn_writes(cell->record[latest]) && (among >> latest & 1))) {
        latest--;
    }
    return latest;
}

static void check_volatile_read(const touch *now, gn_record write, bool is_silent) {
    if (write.tick >= gn_clock.seen[now->record.thread]) {
        gn_sites[now->record.site].polls = true;
        doubt(GN_RACING_VOLATILE, now, write, is_silent);
    } else if (!gn_is_this_block(write.tick)) {
        doubt(GN_UNFENCED, now, write, is_silent);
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
    gn_access_site *site = &gn_sites[now->record.site];
    const int latest = latest_write(cell, ~0U);
    if (latest < 0 && is_volatile(now->record)) {
        site->polls = true;
    }
    unsigned plain = 0;
    for (int i = 0; i < cell->count; i++) {
        plain |= (unsigned)(cell->record[i].kind == GN_WRITE) << i;
    }
    rivals &=
        plain & ordered ? ~plain : ~0U; // plain writes that are both kept have stored the same
    if (!rivals) {
        return;
    }
    gn_require_values();
    const gn_change change = *change_at(now->region->history, now->address);
    const bool is_silent = !is_rival(now, change.write) && !is_rival(now, change.replaced);
    for (unsigned left = rivals; left; left &= left - 1) {
        const gn_record write = cell->record[__builtin_ctz(left)];
        if (is_volatile(now->record) && is_flag_write(write)) {
            check_volatile_read(now, write, is_silent);
        } else {
            doubt(GN_RACING, now, write, is_silent);
        }
    }
    // A thread that tries an update again must get to see how its last attempt ended.
    const bool may_retry = !(rivals >> latest & 1) && (site->is_guard || is_volatile(now->record));
    if (gn_job->probe == GN_STALE && !is_silent && !may_retry && gn_is_suspect(site->instruction)) {
        lend_stale(now);
    }
}

static void settle_later(const touch *write, const gn_cell *cell, unsigned rivals) {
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
    added->cell = *cell;
    added->rivals = rivals;
    memcpy(added->before, write->address, write->bytes);
    gn_is_unsettled = true;
}

// What the thread has done to the grain since the last barrier. Lanes in step count as one.
static void note_guards(gn_record write, const gn_cell *cell) {
    const unsigned reach = is_volatile(write) ? GN_WARP_LANES : 1;
    gn_access_site *site = &gn_sites[write.site];
    for (const gn_record *each = cell->record; each < cell->record + cell->count; each++) {
        const unsigned distance = gn_distance(*each);
        if (each->tick < gn_clock.barrier || distance >= reach) {
            continue;
        }
        if (gn_writes(*each)) {
            site->accumulates |= !distance;
        } else {
            gn_sites[each->site].is_guard = site->is_guarded = true;
            site->guard = distance ? site->guard : each->site;
        }
    }
}

static void check_write(const touch *now, const gn_cell *cell, unsigned rivals) {
    // To compare it with the value that is there says nothing of readers, or of a value before
    // that.
    for (unsigned left = rivals; left; left &= left - 1) {
        if (cell->record[__builtin_ctz(left)].rewrites || latest_write(cell, rivals) < 0) {
            gn_require_values();
        }
    }
    if (gn_job->keeps_values) {
        note_guards(now->record, cell);
    }
    if (rivals || gn_job->keeps_values) {
        settle_later(now, cell, rivals);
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
        } else if (!may_overlap(region, access, each)) {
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

static void note_change(const unsettled *made) {
    const touch *write = &made->write;
    const gn_history *history = write->region->history;
    gn_change change = {.write = write->record};
    // Of the writes that it replaces, the farthest is the least likely to be in order with a
    // reader.
    for (const gn_record *each = made->cell.record; each < made->cell.record + made->cell.count;
         each++) {
        if (gn_writes(*each) &&
            (!change.replaced.tick || gn_distance(*each) >= gn_distance(change.replaced))) {
            change.replaced = *each;
        }
    }
    bool was_junk = history->is_for_block;
    for (size_t i = 0; i < write->bytes; i++) {
        *change_at(history, write->address + i) = change;
        was_junk &= (unsigned char)made->before[i] == GN_JUNK;
    }
    memcpy(history->stale + (write->address - history->start), made->before, write->bytes);
    gn_sites[write->record.site].fills |= was_junk;
    gn_sites[write->record.site].marks |= !was_junk;
}

static void settle(const unsettled *made) {
    const touch *write = &made->write;
    const bool is_silent = !memcmp(made->before, write->address, write->bytes);
    const int rival = latest_write(&made->cell, made->rivals);
    if (rival >= 0 && !is_silent) {
        report_race(write, made->cell.record[rival]);
    }
    if (!gn_job->keeps_values) {
        return;
    }
    if (!is_silent) {
        note_change(made);
    }
    if (rival >= 0) {
        gn_sites[write->record.site].marks = true;
        // To repeat a rival's value harms no reader that the rival did not, but an older one may
        // differ.
        const gn_record older = change_at(write->region->history, write->address)->replaced;
        if (is_rival(write, older)) {
            report_race(write, older);
        }
        return;
    }
    for (unsigned left = made->rivals; left; left &= left - 1) {
        const gn_record read = made->cell.record[__builtin_ctz(left)];
        doubt(is_volatile(read) && is_flag_write(write->record) ? GN_RACING_VOLATILE : GN_RACING,
              write, read, is_silent);
    }
}

static void note_value(gn_access_site *site) {
    uint64_t hash = 0;
    for (const unsettled *each = pending; each < pending + pending_count; each++) {
        for (size_t i = 0; i < each->write.bytes; i++) {
            hash = (hash ^ (unsigned char)each->write.address[i]) * 0x100000001b3; // FNV-1a
        }
    }
    site->varies |= site->has_stored && site->stored != hash;
    site->has_stored = true;
    site->stored = hash;
}

void gn_settle_write(void) {
    if (pending_count && gn_job->keeps_values) {
        note_value(&gn_sites[pending->write.record.site]);
    }
    for (size_t i = 0; i < pending_count; i++) {
        settle(&pending[i]);
    }
    pending_count = 0;
    gn_is_unsettled = gn_follows_fence = false;
}
