// What a scatter does with each value. None of these depends on the order of the threads, so sums
// of floats are made from sums of integers, in gpunum/_passes/indirect.py.
#pragma once

#include "portable/prelude.h"

typedef enum {
    GN_SCATTER_LAST,  // it is stored; of those with one position, the last stays
    GN_SCATTER_ANY,   // the same, where those with one position are equal
    GN_SCATTER_ADD,   // it is added to an int64
    GN_SCATTER_RAISE, // the greater of the two stays, when both are taken for int64
} gn_scatter_op;

// A position outside the length is passed over.
typedef struct {
    gn_scatter_op op;
    int64_t length;
} gn_scattering;

// A GPU finds the last value for each position in three launches.
typedef enum {
    GN_CLEAR_CLAIMS,
    GN_CLAIM,
    GN_STORE_CLAIMED
} gn_scatter_phase;

typedef struct {
    char *base;
    int64_t length;
    int64_t *claims; // for each position, the index of the last value that goes there
    int64_t phase;
} gn_scatter_target;

enum {
    GN_SHARED_TOTAL_BYTES = 32 << 10 // a block adds up so much of a target in shared memory first
};
