// The instructions that access memory, and what a serial run has learnt of each.
#pragma once

#include "emulation/runner/findings.h"

#include <stdbool.h>

typedef struct {
    uintptr_t instruction;
    char calls[GN_CALLS_BYTES]; // those that led to it the first time
    bool is_guard;              // a read, after which its thread has written the same address
    bool is_guarded;            // such a write
    unsigned guard;             // the site of that read
    bool accumulates; // a guarded write that has followed its thread's own, with no barrier
    bool fills;       // a write that has been the first to some shared memory
    bool marks;       // one that has changed a value, or has stored the same as a rival
    bool varies;      // a write that has stored different values
    bool has_stored;
    uint64_t stored; // a hash
    bool spins;      // a plain read that a thread has repeated until it had to give way
    bool polls;      // a volatile read that was not told by other means that its value is there
} gn_access_site;

// By their numbers. The first stands for all that have no number.
extern gn_access_site *gn_sites;

void gn_prepare_sites(void);

// Call it from within that instruction's access.
unsigned gn_site_of(uintptr_t instruction);
