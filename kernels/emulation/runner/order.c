#include "emulation/runner/order.h"

#include "emulation/runner/findings.h"
#include "emulation/runner/job.h"

#include <string.h>

enum {
    MOST_ENTRIES = 1 << 26 // in each log
};

// A stretch of time in which one block runs.
typedef struct {
    uint64_t start;
    uint64_t block;
    uint32_t first;        // of the block's turns
    uint32_t after_fences; // in that one: the index after the block's last fence
} turn;

typedef struct {
    uint64_t tick;
    uint64_t for_block; // it covers what any thread of its block did before this tick
    uint64_t for_warp;
    uint32_t first_turn;
    uint16_t thread;
    bool is_for_grid;
} fence;

// Only a serial run keeps these logs. Both are in the order of time.
static struct {
    uint64_t now; // while no worker runs
    uint32_t turn_count;
    uint32_t fence_count;
} *logs;
static turn *turns;
static fence *fences;

gn_clocks gn_clock;
static uint64_t last_tick; // that this worker may use
static uint32_t first_turn;
static bool has_block_fence;

static void require_room(bool has_room) {
    if (!has_room) {
        gn_require_serial();
        gn_end_with("fault", ": the launch is too long for the emulator. Give it less work.");
    }
}

void gn_prepare_order(void) {
    logs = gn_reserve(sizeof *logs, true);
    if (gn_is_serial()) {
        turns = gn_reserve(MOST_ENTRIES * sizeof *turns, true);
        fences = gn_reserve(MOST_ENTRIES * sizeof *fences, true);
    }
}

// Workers that run side by side each have their own range of ticks.
void gn_start_clock(int worker) {
    const uint64_t share = GN_NO_WORKERS_TICK / gn_job->workers;
    gn_clock.now = gn_is_serial() ? logs->now : worker * share;
    last_tick = (gn_is_serial() ? share : gn_clock.now + share) - 1;
}

void gn_tick(void) {
    require_room(gn_clock.now++ < last_tick);
    if (gn_is_serial()) {
        logs->now = gn_clock.now;
    }
}

static void start_turn(uint64_t block) {
    gn_tick();
    gn_clock.turn = gn_clock.now;
    if (gn_is_serial()) {
        require_room(logs->turn_count < MOST_ENTRIES);
        turns[logs->turn_count++] = (turn){gn_clock.now, block, first_turn, 0};
    }
}

static size_t thread_count(void) {
    return gn_job->block[0] * gn_job->block[1] * gn_job->block[2];
}

void gn_order_block(uint64_t block) {
    first_turn = logs->turn_count;
    start_turn(block);
    gn_clock.barrier = gn_clock.now;
    gn_clock.was_parked = has_block_fence = false;
    memset(gn_clock.seen, 0, thread_count() * sizeof *gn_clock.seen);
}

void gn_order_parking(void (*park)(void)) {
    park();
    gn_clock.now = logs->now;
    gn_clock.was_parked = true;
    start_turn(turns[first_turn].block);
}

static uint64_t later(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

void gn_order_barrier(void) {
    gn_tick();
    gn_clock.barrier = gn_clock.now;
    const size_t count = thread_count();
    uint64_t latest = 0;
    for (size_t i = 0; i < count; i++) {
        latest = later(latest, gn_clock.seen[i]);
    }
    for (size_t i = 0; latest && i < count; i++) {
        gn_clock.seen[i] = latest;
    }
}

// The lanes pool what they know of the others.
static void join_clocks(uint64_t (*met)[GN_WARP_LANES], unsigned lanes) {
    uint64_t joined[GN_WARP_LANES] = {0};
    for (unsigned left = lanes; left; left &= left - 1) {
        joined[__builtin_ctz(left)] = gn_clock.now;
    }
    for (unsigned others = ~lanes; others; others &= others - 1) {
        const int other = __builtin_ctz(others);
        for (unsigned left = lanes; left; left &= left - 1) {
            joined[other] = later(joined[other], met[__builtin_ctz(left)][other]);
        }
    }
    for (unsigned left = lanes; left; left &= left - 1) {
        memcpy(met[__builtin_ctz(left)], joined, sizeof joined);
    }
}

void gn_order_lanes(unsigned warp, unsigned lanes) {
    const size_t first = (size_t)warp * GN_WARP_LANES;
    const size_t present = thread_count() - first;
    lanes &= present < GN_WARP_LANES ? (1U << present) - 1 : ~0U;
    gn_tick();
    gn_clock.last_meeting[warp] = gn_clock.now;
    if (lanes == ~0U) {
        gn_clock.last_full_meeting[warp] = gn_clock.now;
    } else {
        join_clocks(&gn_clock.met[first], lanes);
    }
    uint64_t latest = 0;
    for (unsigned left = lanes; left; left &= left - 1) {
        latest = later(latest, gn_clock.seen[first + __builtin_ctz(left)]);
    }
    for (unsigned left = lanes; latest && left; left &= left - 1) {
        gn_clock.seen[first + __builtin_ctz(left)] = latest;
    }
}

void gn_order_fence(bool is_for_grid) {
    gn_require_serial();
    gn_tick();
    require_room(logs->fence_count < MOST_ENTRIES);
    const unsigned self = gn_clock.thread;
    // It passes on what other threads have handed to this one by fences for the block.
    const uint64_t handed = has_block_fence ? gn_clock.seen[self] : 0;
    fences[logs->fence_count++] = (fence){.tick = gn_clock.now,
                                          .for_block = later(gn_clock.barrier, handed),
                                          .for_warp = gn_clock.last_meeting[self / GN_WARP_LANES],
                                          .first_turn = first_turn,
                                          .thread = self,
                                          .is_for_grid = is_for_grid};
    turns[first_turn].after_fences = logs->fence_count;
    has_block_fence |= !is_for_grid;
}

// The index of the first entry that is later than `tick`. Each starts with its own.
static uint32_t first_after(uint64_t tick, const void *entries, size_t bytes, uint32_t count) {
    uint32_t low = 0;
    while (low < count) {
        const uint32_t middle = low + (count - low) / 2;
        if (*(const uint64_t *)((const char *)entries + middle * bytes) <= tick) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

static const turn *turn_at(uint64_t tick) {
    return &turns[first_after(tick, turns, sizeof *turns, logs->turn_count) - 1];
}

uint64_t gn_block_at(uint64_t tick) {
    return turn_at(tick)->block;
}

bool gn_any_fence(void) {
    return logs->fence_count > 0;
}

bool gn_is_fenced(uint64_t tick, unsigned thread) {
    if (!gn_any_fence()) {
        return false;
    }
    const uint32_t first = turn_at(tick)->first;
    const uint32_t end = turns[first].after_fences;
    for (const fence *each = fences + first_after(tick, fences, sizeof *fences, end);
         each < fences + end && each->tick < gn_clock.seen[gn_clock.thread]; each++) {
        const bool in_warp = each->thread / GN_WARP_LANES == thread / GN_WARP_LANES;
        if (each->first_turn == first && (each->is_for_grid || first == first_turn) &&
            (each->thread == thread || tick < each->for_block ||
             (in_warp && tick < each->for_warp))) {
            return true;
        }
    }
    return false;
}
