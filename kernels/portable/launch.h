// The parameters and constants that the host and the kernels must agree on.
#pragma once

#include "portable/order.h"

enum {
    GN_BLOCK_SHIFT = 8,
    GN_BLOCK = 1 << GN_BLOCK_SHIFT, // threads
    GN_PACK = 4,                    // elements in one wide load
    GN_MERGE_DEPTH = 8,             // partial states that one thread merges
    GN_BATCH = 16,                  // elements a thread of a map or a short reduction takes at once
    GN_CREW = 4, // adaptive integrals that a warp takes at once, if there are many
};

// How an operand's neighbours lie along the direction in which a thread loads a pack.
typedef enum {
    GN_SCATTERED,
    GN_PACKED, // adjacent, and every pack is aligned
    GN_REPEATED,
    GN_COUNTING, // it has no memory: each element is the number that would be its address
    // Two outputs of a map that are the parts of one complex array. The first stores both.
    GN_FIRST_OF_PAIR,
    GN_SECOND_OF_PAIR,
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

// Where a rolled operand wraps around: it lies `jump` bytes further on for indices that, modulo the
// period, have reached the cut.
typedef struct {
    gn_divisor period;
    int64_t cut;
    int64_t jump;
} gn_seam_place;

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
    int32_t backwards; // a map takes its tiles from the last to the first
} gn_tiling;

// Of one of a write's boxes. Those of all lie together, since a block looks through them first.
typedef struct {
    int32_t end; // of its tiles, which follow those of the box before it
    int32_t elements;
} gn_box_tiles;

// A gn_divisor for dividends below 2^31.
typedef struct {
    uint32_t length;
    uint32_t multiplier;
    uint32_t shift;
    uint32_t padding;
} gn_box_axis;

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

// Which lanes a thread of reduce/long.cuh takes.
typedef enum {
    GN_ONE_PACK,     // those of one load
    GN_FOUR_LEAVES,  // one after another, where a leaf is one lane
    GN_SPREAD_LANES, // four that lie a warp apart, so that a warp takes a leaf of GN_MAX_LANES
} gn_lane_share;

enum {
    GN_CHUNK = 16, // bytes in one copy to shared memory
    GN_MOST_TURNS = 64,
    GN_STRAND = 40, // the most elements in the lanes that one thread reduces side by side
};

// Division by multiplication, for a dividend and a divisor below 2^16.
typedef struct {
    int32_t value;
    uint32_t multiplier;
} gn_small_divisor;

// Where an input's part of a box lies in shared memory. It is copied in runs that have no gaps.
typedef struct {
    int32_t offset;
    int32_t stride[GN_GROUPS];
    int32_t run_group;       // that numbers the runs; GN_GROUPS if there is one run
    gn_small_divisor chunks; // the most in a run
    int32_t bulk;            // the runs are long enough for the copy engine, where there is one
} gn_shared_layout;

// How the threads of reduce/dense.cuh share a box.
typedef enum {
    GN_STRANDS,       // each has one part of one sequence
    GN_DOWN_A_COLUMN, // each has whole sequences, with one inner index
    GN_ALONG_ROWS,    // each has whole sequences, of every outer index
} gn_sharing;

// How reduce/dense.cuh cuts the index space. A tile is `turns` boxes along the reduced group.
typedef struct {
    int32_t extent[GN_GROUPS]; // of a box
    int32_t turns;
    int32_t strand_shift; // threads that share a sequence
    gn_small_divisor columns;
    gn_small_divisor results;
    gn_shared_layout input[2];
} gn_dense_tiling;
