#include "emulation/runner/steps.h"

#include "emulation/runner/doubts.h"
#include "emulation/runner/faults.h"
#include "emulation/runner/races.h"
#include "emulation/runner/sites.h"

#include <limits.h>

enum {
    LONGEST_PATH = 1000,
    KEPT_READS = 4,
    // How often lanes spin before later ones may pass them. A long loop looks much the same.
    SPINS_BEFORE_PARTING = 256,
};

typedef struct {
    const char *address;
    unsigned site;
    unsigned thread;
} access;

// A path has two numbers for each call and loop that the thread is in, and for the statement that
// it runs: where that is in the source, and how many rounds or calls it has been through. Paths
// sort in the order of the program.
typedef struct {
    int length;
    int base;    // where the running function's part begins
    bool writes; // next, which comes last in a statement
    unsigned read_count;
    access reads[KEPT_READS]; // the statement's latest
    unsigned path[LONGEST_PATH];
} place;

static place *places;
static bool *may_part; // shared, so that each worker need not find it out again
static unsigned spins[GN_MOST_THREADS / GN_WARP_LANES]; // in a row, while later lanes have waited

// Since the lanes were let go.
static access written[GN_WARP_LANES];
static int written_count;

// These two hold for the running thread, until it waits or its statement ends.
static bool follows_plain_write;
static bool is_alone;

void gn_prepare_steps(void) {
    places = gn_reserve(GN_MOST_THREADS * sizeof *places, false);
    may_part = gn_reserve(sizeof *may_part, true);
}

void gn_require_steps(const gn_region *region) {
    gn_end_with_number("steps", region->history->number, "");
}

static int compare(const place *a, const place *b) {
    for (int i = 0; i < a->length && i < b->length; i++) {
        const unsigned left = a->writes && i == a->length - 1 ? UINT_MAX : a->path[i];
        const unsigned right = b->writes && i == b->length - 1 ? UINT_MAX : b->path[i];
        if (left != right) {
            return left < right ? -1 : 1;
        }
    }
    return a->length - b->length;
}

static unsigned earliest(const place *lanes, unsigned among) {
    unsigned found = among & -among;
    for (among &= among - 1; among; among &= among - 1) {
        const int order = compare(&lanes[__builtin_ctz(among)], &lanes[__builtin_ctz(found)]);
        found = (order < 0 ? 0 : found) | (order > 0 ? 0 : among & -among);
    }
    return found;
}

unsigned gn_next_lanes(unsigned warp, unsigned waiting, unsigned spinning) {
    const place *lanes = &places[(size_t)warp * GN_WARP_LANES];
    written_count = 0;
    // The lanes that spin may be waiting for one of their own warp, as for a lock.
    if (*may_part && spinning) {
        return waiting == spinning ? spinning : earliest(lanes, waiting & ~spinning);
    }
    const unsigned next = earliest(lanes, waiting);
    spins[warp] = next == waiting ? 0 : spins[warp] + (next & spinning ? 1 : 0);
    if (spins[warp] == SPINS_BEFORE_PARTING) {
        *may_part = true;
    }
    return next;
}

static void wait_for_turn(bool writes, bool is_spinning) {
    const bool follows_fence = gn_follows_fence;
    places[gn_clock.thread].writes = writes;
    gn_runners_thread.wait(GN_IN_STEP, ~0U, is_spinning, (gn_site){"", 0});
    follows_plain_write = is_alone = false;
    if (follows_fence) {
        gn_note_fence();
    }
}

void gn_give_way(void) {
    wait_for_turn(false, true);
}

// Lanes that read an address together and then write it may lose all their updates but one.
static void check_update(const gn_region *region, char *address, access write) {
    const place *own = &places[write.thread];
    for (unsigned i = 0; i < own->read_count && i < KEPT_READS; i++) {
        if (own->reads[i].address != address) {
            continue;
        }
        for (const access *each = written; each < written + written_count; each++) {
            if (each->address == address && each->thread != write.thread) {
                gn_doubt_update(region, address, own->reads[i].site, write.site, each->thread);
                return;
            }
        }
        if (written_count < GN_WARP_LANES) {
            written[written_count++] = write;
        }
        return;
    }
}

void gn_wait_in_step(const gn_region *region, char *address, gn_access_kind kind, unsigned site) {
    const access now = {address, site, gn_clock.thread};
    place *own = &places[now.thread];
    // The copy of a struct announces its write, then its read, and only then makes them.
    if (!is_alone && !(follows_plain_write && kind == GN_READ)) {
        wait_for_turn(kind >= GN_WRITE, false);
    }
    follows_plain_write = kind == GN_WRITE;
    if (kind < GN_WRITE) {
        own->reads[own->read_count++ % KEPT_READS] = now;
        is_alone |= gn_job->probe == GN_ALONE && gn_is_suspect(gn_sites[site].instruction);
    } else if (kind != GN_ATOMIC) {
        check_update(region, address, now);
    }
}

// NOLINTBEGIN(misc-use-internal-linkage): user/steps.h calls these
void gn_step_to(int loops, unsigned statement) {
    place *own = &places[gn_clock.thread];
    own->length = own->base + 2 * loops + 2;
    if (own->length > LONGEST_PATH) {
        gn_fault("overflows its stack");
    }
    own->path[own->length - 2] = statement;
    own->path[own->length - 1] = own->read_count = 0;
    follows_plain_write = is_alone = false;
}

void gn_step_around(int loops) {
    place *own = &places[gn_clock.thread];
    own->path[own->base + 2 * loops + 1]++;
    gn_step_to(loops + 1, 0);
}

static void count_call(place *own) {
    if (own->length) {
        own->path[own->length - 1]++;
    }
}

int gn_step_in(void) {
    place *own = &places[gn_clock.thread];
    const int caller = own->base;
    count_call(own);
    own->base = own->length;
    return caller;
}

void gn_step_out(int caller) {
    place *own = &places[gn_clock.thread];
    own->length = own->base;
    own->base = caller;
    count_call(own);
    follows_plain_write = is_alone = false;
}
// NOLINTEND(misc-use-internal-linkage)
