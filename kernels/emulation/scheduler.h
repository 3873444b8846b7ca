// Runs a kernel's grid on the calling thread, with a fiber for each CUDA thread.
//
// A warp runs on until all of it has ended or waits at the block's barrier, and only then does the
// next one start. Likewise each lane runs until it has to wait. Threads so drift as far apart as
// CUDA allows, and a missing barrier changes the result in one order or its reverse. The price is
// that a thread which spins until another writes something never ends, unless it says so.
#pragma once

#include "emulation/interface.h"

#include <stdbool.h>
#include <stdint.h>

// Of blocks, of the warps in a block, and of the lanes in a warp.
typedef enum {
    GN_FORWARD,
    GN_REVERSE,
    GN_RANDOM,
} gn_thread_order;

typedef struct {
    const gn_emulated_kernel *kernel;
    void *const *arguments;
    gn_xyz grid_size;
    gn_xyz block_size; // with GN_MOST_THREADS at most
    unsigned shared_bytes;
    gn_thread_order order;
    uint64_t seed;
} gn_emulated_launch;

enum {
    GN_COMPLAINT_BYTES = 1024,
    GN_JUNK = 0xa7, // in memory that nothing has written
};

static inline gn_xyz gn_place_in(gn_xyz size, uint64_t number) {
    return (gn_xyz){number % size.x, number / size.x % size.y, number / size.x / size.y};
}

// False if the kernel broke a rule of CUDA's. The complaint then names the kernel, the thread, the
// block and the line. Launches from several threads take turns.
bool gn_emulate(const gn_emulated_launch *launch, char complaint[GN_COMPLAINT_BYTES]);

// Hands out the blocks of a launch, and is told what their threads do.
typedef struct {
    bool (*next_block)(uint64_t *block);
    void (*thread_resumes)(unsigned thread, char *stack);
    void (*thread_pauses)(void); // or ends
    // Which of those that wait in step go on, once no others of the warp can. There must be some.
    unsigned (*next_lanes)(unsigned warp, unsigned waiting, unsigned spinning);
    void (*lanes_meet)(unsigned warp, unsigned lanes);
    void (*barrier_opens)(void);
    void (*block_spins)(void); // each of its threads spins, waits or has ended
} gn_observer;

// For a process that runs one launch, and shares it with others.
bool gn_emulate_blocks(const gn_emulated_launch *launch, void *shared, const gn_observer *observer,
                       char complaint[GN_COMPLAINT_BYTES]);
