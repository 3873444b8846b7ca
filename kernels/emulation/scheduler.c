#include "emulation/scheduler.h"

#include "emulation/fiber.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_WARPS = GN_MOST_THREADS / GN_WARP_LANES,
    SHARED_ALIGNMENT = 1024,
};

typedef struct {
    gn_xyz index;
    gn_fiber *fiber; // NULL until it starts, and after it ends
    gn_wait kind;
    unsigned mask;
    unsigned long long value;
    gn_site site;
    unsigned answer;
} thread;

// Masks of lanes.
typedef struct {
    unsigned alive;
    unsigned ready;
    unsigned at_barrier; // the block's
    unsigned in_step; // lanes that are neither ready nor in these two wait for others of their warp
    unsigned spinning; // of those in step
} warp;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards all that follows
static const gn_emulated_launch *launch;
static const gn_observer *observer; // or NULL
static char *complaint;
static uint64_t random_state;

static int thread_count;
static int warp_count;
static thread threads[GN_MOST_THREADS];
static warp warps[MOST_WARPS];
static unsigned long long offered[GN_WARP_LANES];
static int current;
static bool is_spinning; // a lane of the running warp

// A thread holds a fiber only from its start to its end, so a kernel with no waits needs just one.
static gn_fiber scheduler;
static gn_fiber fibers[GN_MOST_THREADS];
static gn_fiber *idle[GN_MOST_THREADS];
static int started_count;
static int idle_count;

// Visits each number below a power of two once: the i-th is (i * step + start) & mask.
typedef struct {
    uint64_t step;
    uint64_t start;
    uint64_t mask;
} permutation;

static permutation permute(uint64_t count) {
    const uint64_t mask = count > 1 ? UINT64_MAX >> __builtin_clzll(count - 1) : 0;
    if (launch->order != GN_RANDOM) {
        return launch->order == GN_FORWARD ? (permutation){1, 0, mask}
                                           : (permutation){mask, mask, mask};
    }
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL; // Knuth's
    return (permutation){random_state >> 48 | 1, random_state >> 32, mask};
}

static uint64_t nth(permutation order, uint64_t i) {
    return (i * order.step + order.start) & order.mask;
}

static bool failed(void) {
    return complaint[0] != '\0';
}

static void complain(int culprit, const char *what, gn_site site) {
    const gn_xyz own = threads[culprit].index;
    const gn_xyz block = launch->kernel->running->block;
    const int length =
        snprintf(complaint, GN_COMPLAINT_BYTES, "%s: thread (%u, %u, %u) of block (%u, %u, %u) %s",
                 launch->kernel->name, own.x, own.y, own.z, block.x, block.y, block.z, what);
    if (site.file && length < GN_COMPLAINT_BYTES) {
        (void)snprintf(complaint + length, GN_COMPLAINT_BYTES - length, " at %s:%d", site.file,
                       site.line);
    }
}

// The next three run on a thread's fiber.

static void fail(const char *what, gn_site site) {
    complain(current, what, site);
    gn_fiber_switch(&threads[current].fiber->context, &scheduler.context);
}

static unsigned wait_for(gn_wait kind, unsigned mask, unsigned long long value, gn_site site) {
    thread *self = &threads[current];
    warp *own = &warps[current / GN_WARP_LANES];
    const unsigned lane = 1U << current % GN_WARP_LANES;
    if (kind == GN_BLOCK_BARRIER) {
        own->at_barrier |= lane;
    } else if (kind == GN_IN_STEP) {
        own->in_step |= lane;
        own->spinning |= value ? lane : 0;
        is_spinning |= value != 0;
    } else if (!(mask & lane)) {
        fail("is not in the mask that it gives", site);
    }
    self->kind = kind;
    self->mask = mask;
    self->value = value;
    self->site = site;
    gn_fiber_switch(&self->fiber->context, &scheduler.context);
    return self->answer;
}

static void run_threads(void) {
    for (;;) {
        launch->kernel->run(launch->arguments);
        gn_fiber *own = threads[current].fiber;
        threads[current].fiber = NULL;
        warps[current / GN_WARP_LANES].alive &= ~(1U << current % GN_WARP_LANES);
        idle[idle_count++] = own;
        gn_fiber_switch(&own->context, &scheduler.context);
    }
}

static gn_fiber *take_fiber(void) {
    if (idle_count > 0) {
        return idle[--idle_count];
    }
    return gn_fiber_start(&fibers[started_count], run_threads) ? &fibers[started_count++] : NULL;
}

static void resume(int number) {
    thread *next = &threads[number];
    next->fiber = next->fiber ? next->fiber : take_fiber();
    if (!next->fiber) {
        (void)snprintf(complaint, GN_COMPLAINT_BYTES, "there is no memory for a thread's stack");
        return;
    }
    current = number;
    launch->kernel->running->thread = next->index;
    launch->kernel->running->lane = number % GN_WARP_LANES;
    if (observer) {
        observer->thread_resumes(number, next->fiber->stack);
    }
    gn_fiber_switch(&scheduler.context, &next->fiber->context);
    if (observer && !failed()) {
        observer->thread_pauses();
    }
}

static bool same_line(gn_site a, gn_site b) {
    return a.line == b.line && (a.file == b.file || strcmp(a.file, b.file) == 0);
}

// Those of the `waiting` lanes that wait for the same thing as `first`.
static unsigned companions(const thread *lanes, unsigned waiting, const thread *first) {
    unsigned found = 0;
    for (; waiting; waiting &= waiting - 1) {
        const thread *other = &lanes[__builtin_ctz(waiting)];
        const bool same = other->kind == first->kind && other->mask == first->mask &&
                          (first->kind != GN_ACTIVE_LANES || same_line(other->site, first->site));
        found |= same ? waiting & -waiting : 0;
    }
    return found;
}

// Readies each group of lanes that is complete. As in CUDA, lanes that have ended are not missed.
static void release_lanes(int number) {
    warp *own = &warps[number];
    thread *lanes = &threads[(size_t)number * GN_WARP_LANES];
    for (unsigned waiting = own->alive & ~own->at_barrier & ~own->in_step; waiting;) {
        const thread *first = &lanes[__builtin_ctz(waiting)];
        const unsigned group = companions(lanes, waiting, first);
        waiting &= ~group;
        if (first->kind != GN_ACTIVE_LANES && group != (first->mask & own->alive)) {
            continue;
        }
        if (observer && first->kind != GN_ACTIVE_LANES) {
            observer->lanes_meet(number, first->mask);
        }
        own->ready |= group;
        for (unsigned left = group; left; left &= left - 1) {
            const int lane = __builtin_ctz(left);
            offered[lane] = lanes[lane].value;
            lanes[lane].answer = group;
        }
    }
    if (observer && own->in_step && !own->ready) {
        own->ready = observer->next_lanes(number, own->in_step, own->spinning);
        own->in_step &= ~own->ready;
        own->spinning &= ~own->ready;
    }
}

// False if it has given way to the other warps, and has more to do before the next barrier.
static bool run_warp(int number) {
    warp *own = &warps[number];
    if (!own->ready) {
        release_lanes(number);
    }
    while (own->ready && !failed()) {
        const permutation order = permute(GN_WARP_LANES);
        for (int i = 0; i < GN_WARP_LANES && !failed(); i++) {
            const int lane = (int)nth(order, i);
            if (own->ready >> lane & 1) {
                resume(number * GN_WARP_LANES + lane);
            }
        }
        own->ready = 0;
        if (is_spinning) {
            is_spinning = false;
            return false;
        }
        release_lanes(number);
    }
    const unsigned stuck = own->alive & ~own->at_barrier;
    if (stuck && !failed()) {
        const int culprit = number * GN_WARP_LANES + __builtin_ctz(stuck);
        complain(culprit, "waits for lanes of its mask that do not come", threads[culprit].site);
    }
    return true;
}

static void run_warps(void) {
    for (bool done = false; !done && !failed();) {
        const permutation order = permute(warp_count);
        done = true;
        for (uint64_t i = 0; i <= order.mask; i++) {
            if (nth(order, i) < (uint64_t)warp_count) {
                done &= run_warp((int)nth(order, i));
            }
        }
        if (observer && !done && !failed()) {
            observer->block_spins();
        }
    }
}

// Once no thread can go on. False if the block has ended, or some threads missed the barrier.
static bool pass_barrier(void) {
    int first = 0;
    while (first < warp_count && !warps[first].alive) {
        first++;
    }
    if (first == warp_count) {
        return false;
    }
    const gn_site site = threads[first * GN_WARP_LANES + __builtin_ctz(warps[first].alive)].site;
    unsigned count = 0;
    for (int i = 0; i < thread_count; i++) {
        if (!threads[i].fiber || !same_line(threads[i].site, site)) {
            complain(i, "does not reach the barrier", site);
            return false;
        }
        count += threads[i].value != 0;
    }
    for (int i = 0; i < thread_count; i++) {
        threads[i].answer = count;
    }
    for (int i = 0; i < warp_count; i++) {
        warps[i].ready = warps[i].alive;
        warps[i].at_barrier = 0;
    }
    if (observer) {
        observer->barrier_opens();
    }
    return true;
}

static void run_block(uint64_t number) {
    gn_running_thread *running = launch->kernel->running;
    running->block = gn_place_in(launch->grid_size, number);
    memset(running->dynamic_shared, GN_JUNK, launch->shared_bytes);
    for (int i = 0; i < warp_count; i++) {
        const unsigned lanes = thread_count - i * GN_WARP_LANES;
        const unsigned all = lanes < GN_WARP_LANES ? (1U << lanes) - 1 : ~0U;
        warps[i] = (warp){.alive = all, .ready = all};
    }
    do {
        run_warps();
    } while (!failed() && pass_barrier());
}

static void prepare(void *shared) {
    const gn_xyz grid = launch->grid_size;
    const gn_xyz block = launch->block_size;
    *launch->kernel->running = (gn_running_thread){.block_size = block,
                                                   .grid_size = grid,
                                                   .dynamic_shared = shared,
                                                   .offered = offered,
                                                   .wait = wait_for,
                                                   .fail = fail};
    random_state = launch->seed;
    thread_count = (int)(block.x * block.y * block.z);
    warp_count = (thread_count + GN_WARP_LANES - 1) / GN_WARP_LANES;
    for (int i = 0; i < thread_count; i++) {
        threads[i] = (thread){.index = gn_place_in(block, i)};
    }
}

static void run_grid(void) {
    const gn_xyz grid = launch->grid_size;
    const uint64_t blocks = (uint64_t)grid.x * grid.y * grid.z;
    const permutation order = permute(blocks);
    for (uint64_t i = 0; i <= order.mask && !failed(); i++) {
        if (nth(order, i) < blocks) {
            run_block(nth(order, i));
        }
    }
    if (failed()) { // some fibers are in the middle of the kernel, so all must start anew
        started_count = 0;
        idle_count = 0;
    }
}

bool gn_emulate(const gn_emulated_launch *given, char text[GN_COMPLAINT_BYTES]) {
    // Of the exact size, so that a sanitizer sees an access past it.
    void *shared = NULL;
    if (posix_memalign(&shared, SHARED_ALIGNMENT, given->shared_bytes) != 0) {
        (void)snprintf(text, GN_COMPLAINT_BYTES, "there is no memory for a block's shared memory");
        return false;
    }
    text[0] = '\0';
    pthread_mutex_lock(&lock);
    launch = given;
    complaint = text;
    prepare(shared);
    run_grid();
    pthread_mutex_unlock(&lock);
    free(shared);
    return text[0] == '\0';
}

bool gn_emulate_blocks(const gn_emulated_launch *given, void *shared, const gn_observer *watching,
                       char text[GN_COMPLAINT_BYTES]) {
    text[0] = '\0';
    launch = given;
    observer = watching;
    complaint = text;
    prepare(shared);
    for (uint64_t block = 0; !failed() && observer->next_block(&block);) {
        run_block(block);
    }
    return !failed();
}
