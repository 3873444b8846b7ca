// The parameters and constants that the host and the kernels must agree on.
#pragma once

#include "portable/order.h"

enum {
    GN_BLOCK_SHIFT = 8,
    GN_BLOCK = 1 << GN_BLOCK_SHIFT, // threads
    GN_PACK = 4,                    // elements in one wide load
    GN_BATCH = 16,                  // elements a thread of a map or a short fold takes at once
};

// How an operand's neighbours lie along the direction in which a thread loads a pack.
typedef enum {
    GN_SCATTERED,
    GN_PACKED, // adjacent, and every pack is aligned
    GN_REPEATED,
    GN_COUNTING, // it has no memory: each element is its own reduced index
} gn_packing;

// Division by multiplication (Granlund and Montgomery, 1994), for dividends below 2^63.
typedef struct {
    int64_t value;
    uint64_t multiplier;
    int64_t shift;
} gn_divisor;

typedef struct {
    gn_divisor extent;
    int64_t stride;
} gn_walk_axis;

// How blocks cover a piece of the index space. A block is `x` threads over inner indices by `y`
// over lanes, and whatever is left over outer indices. In a map, `y` counts a thread's turns.
typedef struct {
    int64_t count[GN_GROUPS];
    int64_t first_tile; // a long launch is cut into slices of its tiles
    int64_t tiles;
    gn_divisor inner_tiles;
    gn_divisor outer_tiles;
    int32_t x_shift;
    int32_t y_shift;
    int32_t lane_shift;
} gn_tiling;

// States on their way up the tree, indexed by outer index, subtree and inner index.
typedef struct {
    char *base;
    int64_t stride[GN_GROUPS];
} gn_partials;

// What becomes of a block's state: it goes to `partials` or, if those have no base, is finished.
typedef struct {
    gn_partials partials;
    int64_t length;
    double ddof;
    int *found_only_nan;
} gn_ending;
