// A batch of a compiled loop's rounds, and how one crosses to a GPU. Like host/loop.h, this
// includes nothing.
#pragma once

// How a batch ends. After a refusal nothing that it did counts.
enum {
    GN_FINISHED,
    GN_PAUSED,
    GN_BROKE,
    GN_RETURNED,
    GN_REFUSED, // plus the number of the reason, on the host
};

enum {
    GN_FUEL = 1 << 22 // operations between two polls
};

enum {
    GN_GRID = 1 << 30, // as the size of a team
    GN_MOST_BATCH_BLOCKS = 1024,
    GN_MOST_BATCH_WORDS = 400, // which fit among any GPU's parameters
    GN_APPENDED_WORDS = 1 << 16,
    GN_PARTIAL_WORDS = 4,
    // On a GPU a new array's owner is no address. It is negative, and has the capacity and the
    // offset of a block in the arena, each in these units.
    GN_ARENA_UNIT = 32,
    GN_OFFSET_BITS = 32,
};

// In the GPU's memory. It starts as zero.
typedef struct {
    unsigned long long
        arrivals[2];         // at the even and the odd barriers, with the failures above them
    unsigned long long used; // of the arena, in units. It may be more than there is
    volatile int has_failed;
    volatile int has_polled;
    int ending;
    long round;    // the next, or the one that was refused
    long appended; // words
    long widest;   // threads that a loop or a step had work for
    long words[GN_MOST_BATCH_WORDS];
} gn_batch_outcome;

typedef struct {
    gn_batch_outcome outcome;
    long partials[2][GN_MOST_BATCH_BLOCKS][GN_PARTIAL_WORDS];
    // Each item is a list, the number of a type, and that type's words.
    long appended[GN_APPENDED_WORDS];
} gn_batch_memory;

// A kernel's parameter. The places' words follow.
typedef struct {
    gn_batch_memory *memory;
    char *arena;
    long arena_units;
    const volatile int *is_cancelled; // or NULL if no one watches, and then a poll refuses
    long round;
    long stop;
} gn_kernel_batch;
