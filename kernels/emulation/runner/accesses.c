#include "emulation/runner/accesses.h"

#include "emulation/fiber.h"
#include "emulation/runner/doubts.h"
#include "emulation/runner/faults.h"
#include "emulation/runner/races.h"
#include "emulation/runner/sites.h"
#include "emulation/runner/steps.h"
#include "emulation/runner/unwritten.h"

#include <string.h>

#define INLINE __attribute__((always_inline)) static inline

enum {
    REMEMBERED = 1 << 12,
    PATIENCE = 1024, // polls, after which a thread gives way
    IDLE_POLL = 32,  // what a poll counts for if nothing has happened since the last
    SAMPLES = 4,     // reads in a row
    SAMPLE_EVERY = 1 << 12,
};

// An instruction nearly always stays in one region.
typedef struct {
    uintptr_t instruction;
    gn_region region;
    unsigned site;
} habit;

// A poll is an atomic that changes nothing, or a volatile read.
typedef struct {
    const char *address;
    uint64_t progress;
    unsigned count;
} polling;

static habit habits[REMEMBERED];
static polling polls[GN_MOST_THREADS];
static bool has_polled;
static uint64_t progress; // counts the accesses to arguments and variables, but for polls
static char *stack;
static const char *sampled[GN_MOST_THREADS];

static void finish_accesses(void) {
    if (gn_lent_count) {
        gn_take_back();
    }
    if (gn_is_unsettled) {
        gn_settle_write();
    }
}

void gn_block_starts(void) {
    if (has_polled) {
        memset(polls, 0, sizeof polls);
        has_polled = false;
    }
}

void gn_thread_resumes(unsigned thread, char *own_stack) {
    gn_clock.thread = thread;
    stack = own_stack;
    if (!gn_job->stepped) { // or else it would be paused before every sample
        sampled[thread] = NULL;
    }
}

void gn_thread_pauses(void) {
    finish_accesses();
}

__attribute__((noinline)) static void look_up(habit *found, uintptr_t instruction,
                                              const char *address, size_t bytes, const char *verb) {
    const gn_region offered = {.start = (char *)gn_runners_thread.offered,
                               .bytes = GN_WARP_LANES * sizeof *gn_runners_thread.offered};
    const gn_region *region =
        gn_region_holds(&offered, address, bytes) ? &offered : gn_find_region(address, bytes);
    if (!region) {
        char place[192];
        gn_describe_stray(address, place, sizeof place);
        gn_fault("%s %zu bytes at %s,", verb, bytes, place);
    }
    if (region->kind == GN_UNLISTED) {
        gn_fault(
            "uses a static variable inside a function, or a template's, which cannot be emulated,");
    }
    *found = (habit){instruction, *region, region->history ? gn_site_of(instruction) : 0};
}

static bool is_local(const char *address, size_t bytes) {
    return gn_region_holds(&(gn_region){.start = stack, .bytes = GN_STACK_BYTES}, address, bytes);
}

static unsigned char *marks_of_local(char *address) {
    return (unsigned char *)address + GN_STACK_BYTES;
}

// Other lanes may take the habit's place meanwhile.
__attribute__((noinline)) static void wait_in_step(habit *own, char *address, gn_access_kind kind) {
    const habit kept = *own;
    gn_wait_in_step(&kept.region, address, kind, kept.site);
    *own = kept;
}

// A thread that spins on a plain read must give way too, or its race would never show.
__attribute__((noinline)) static void sample(const char *address, uintptr_t instruction) {
    static unsigned repeats;
    repeats = address == sampled[gn_clock.thread] ? repeats + 1 : 0;
    sampled[gn_clock.thread] = address;
    if (repeats > SAMPLES) { // all of the last samples, and now the next ones
        gn_sites[gn_site_of(instruction)].spins = true;
        gn_give_way();
    }
}

INLINE habit *habit_of(const char *address, size_t bytes, gn_access_kind kind,
                       uintptr_t instruction) {
    habit *own = &habits[instruction % REMEMBERED];
    if (own->instruction != instruction || !gn_region_holds(&own->region, address, bytes)) {
        look_up(own, instruction, address, bytes, kind < GN_WRITE ? "reads" : "writes");
    }
    return own;
}

INLINE void check(char *address, size_t bytes, gn_access_kind kind, uintptr_t instruction) {
    if (gn_lent_count) {
        gn_take_back();
    }
    if (is_local(address, bytes)) {
        gn_check_written(address, marks_of_local(address), bytes, kind, instruction);
        return;
    }
    if (kind == GN_READ && progress % SAMPLE_EVERY < SAMPLES) {
        sample(address, instruction);
    }
    habit *own = habit_of(address, bytes, kind, instruction);
    const gn_region *region = &own->region;
    if (region->kind == GN_OTHER_MEMORY) {
        return;
    }
    if (region->is_stepped) {
        wait_in_step(own, address, kind);
    }
    progress += kind != GN_VOLATILE_READ && kind != GN_ATOMIC;
    // Not before a read: the copy of a struct announces its write first, and then its read.
    if (kind >= GN_WRITE && gn_is_unsettled) {
        kind = kind == GN_WRITE && gn_follows_fence ? GN_RELEASE : kind;
        gn_settle_write();
    }
    if (region->marks) {
        gn_check_written(address, region->marks + (address - region->start), bytes, kind,
                         instruction);
    }
    if (region->history) {
        gn_check_races(region, address, bytes, kind, own->site);
    }
}

// One copy for all that are rare.
__attribute__((noinline)) void gn_check(const volatile void *address, size_t bytes,
                                        gn_access_kind kind, uintptr_t instruction) {
    if (bytes) {
        check((char *)address, bytes, kind, instruction);
    }
}

// A local that has been written, or the thread's own index. These are worth a way with no calls.
INLINE bool is_plainly_fine(char *address, size_t bytes) {
    const gn_region own = {.start = (char *)&gn_runners_thread, .bytes = sizeof gn_runners_thread};
    if (is_local(address, bytes)) {
        return !gn_may_be_marked(marks_of_local(address), bytes);
    }
    return gn_region_holds(&own, address, bytes);
}

// The usual read needs no call either: of one grain that has been written, in the instruction's
// usual region.
INLINE bool is_read_quickly(const char *address, size_t bytes, uintptr_t instruction) {
    const habit *own = &habits[instruction % REMEMBERED];
    const gn_region *region = &own->region;
    if (own->instruction != instruction || !gn_region_holds(region, address, bytes) ||
        gn_lent_count || progress % SAMPLE_EVERY < SAMPLES || region->is_stepped ||
        (region->marks && gn_may_be_marked(region->marks + (address - region->start), bytes))) {
        return false;
    }
    const gn_history *history = region->history;
    if (history) {
        const size_t offset = address - history->start;
        if (1U << history->shift != bytes || offset % bytes ||
            !gn_add_quickly(history, offset / bytes,
                            gn_record_of(GN_READ, gn_clock.thread, own->site, gn_clock.now))) {
            return false;
        }
    }
    progress += region->kind != GN_OTHER_MEMORY;
    return true;
}

// Whether the thread seems to spin until another one writes.
static bool has_lost_patience(const char *address) {
    polling *own = &polls[gn_clock.thread];
    progress += address != own->address;
    const unsigned count = own->count + (own->progress == progress ? IDLE_POLL : 1);
    *own = (polling){address, progress, count % PATIENCE};
    has_polled = true;
    return count >= PATIENCE;
}

static void check_volatile(char *address, size_t bytes, gn_access_kind kind,
                           uintptr_t instruction) {
    if (!is_local(address, bytes)) {
        const gn_region *region = &habit_of(address, bytes, kind, instruction)->region;
        if (region->history && !region->is_stepped) {
            gn_require_steps(region);
        }
        if (kind == GN_VOLATILE_READ && has_lost_patience(address)) {
            gn_give_way();
        }
    }
    gn_check(address, bytes, kind, instruction);
}

void gn_check_atomic(const void *address, size_t bytes, gn_access_kind kind,
                     uintptr_t instruction) {
    gn_check(address, bytes, kind, instruction);
    if ((uintptr_t)address % bytes) {
        gn_fault("uses a misaligned address");
    }
}

void gn_after_atomic(const void *address, bool has_changed) {
    progress += has_changed;
    if (!has_changed && has_lost_patience(address)) {
        gn_give_way();
    }
}

void gn_fence(bool is_for_grid) {
    finish_accesses();
    gn_order_fence(is_for_grid);
    gn_note_fence();
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
#define HOOKS(verb, KIND, bytes, is_common)                                                        \
    __attribute__((noinline)) static void verb##bytes(char *address, uintptr_t instruction) {      \
        if ((is_common) && GN_##KIND == GN_WRITE) {                                                \
            check(address, bytes, GN_WRITE, instruction);                                          \
        } else if (!(is_common) || !is_read_quickly(address, bytes, instruction)) {                \
            gn_check(address, bytes, GN_##KIND, instruction);                                      \
        }                                                                                          \
    }                                                                                              \
    void __tsan_##verb##bytes(char *address) {                                                     \
        if (!is_plainly_fine(address, bytes)) {                                                    \
            verb##bytes(address, GN_CALLER);                                                       \
        }                                                                                          \
    }                                                                                              \
    void __tsan_unaligned_##verb##bytes(char *address) {                                           \
        gn_check(address, bytes, GN_##KIND, GN_CALLER);                                            \
    }                                                                                              \
    void __tsan_volatile_##verb##bytes(char *address) {                                            \
        check_volatile(address, bytes, GN_VOLATILE_##KIND, GN_CALLER);                             \
    }                                                                                              \
    void __tsan_unaligned_volatile_##verb##bytes(char *address)                                    \
        __attribute__((alias("__tsan_volatile_" #verb #bytes)));

HOOKS(read, READ, 1, false)
HOOKS(read, READ, 2, false)
HOOKS(read, READ, 4, true)
HOOKS(read, READ, 8, true)
HOOKS(read, READ, 16, false)
HOOKS(write, WRITE, 1, false)
HOOKS(write, WRITE, 2, false)
HOOKS(write, WRITE, 4, true)
HOOKS(write, WRITE, 8, true)
HOOKS(write, WRITE, 16, false)

void __tsan_read_range(const void *address, size_t bytes) {
    gn_check(address, bytes, GN_READ, GN_CALLER);
}

void __tsan_write_range(const void *address, size_t bytes) {
    gn_check(address, bytes, GN_WRITE, GN_CALLER);
}

static void ignore(void) {
}

void __tsan_init(void) __attribute__((alias("ignore")));
void __tsan_vptr_read(void) __attribute__((alias("ignore")));
void __tsan_vptr_update(void) __attribute__((alias("ignore")));

// The emulator's headers call the rest.

// A macro may have hidden that the variable is static.
void gn_declare_local(const volatile void *address, size_t bytes, const char *name) {
    char *start = (char *)address;
    if (is_local(start, bytes)) {
        gn_mark_unwritten(start, marks_of_local(start), bytes, name);
    }
}

void gn_forget_local(const volatile void *address, size_t bytes) {
    char *start = (char *)address;
    if (is_local(start, bytes)) {
        memset(marks_of_local(start), 0, bytes);
    }
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
