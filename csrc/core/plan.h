// The planner. It turns any job's index space into three flat groups (see portable/order.h), so
// that the back ends never meet a general N-dimensional problem.
#pragma once

#include "core/view.h"
#include "portable/order.h"

enum {
    // Of one command. gpunum/_compile/schedule.py keeps within these.
    GN_MAX_INPUTS = 48,
    GN_MAX_OUTPUTS = 16,
    GN_MAX_SEAMS = 4,  // of one input
    GN_MAX_BOXES = 32, // of one launch
};

// The index space that a job runs over. Its operands' views have this rank, with length one on
// the axes that they are broadcast along or, for outputs, reduced over.
typedef struct {
    int rank;
    int64_t shape[GN_MAX_RANK];
    bool reduced[GN_MAX_RANK];
    int order[GN_MAX_RANK]; // the axes, from slowest to fastest
    // If nothing is reduced, this many of the slowest axes are outer, and number the rows.
    int outer_axes;
} gn_space;

// How a group's flat index becomes an offset. Axes that continue each other are merged, so most
// walks have rank one; rank zero means that the offset is always zero.
typedef struct {
    int rank;
    const int64_t *extent;
    const int64_t *stride;
} gn_walk;

// Where a rolled input wraps around, as gn_seam_place in portable/launch.h. Only a GPU's map reads
// these, and only for resident operands. An inner seam's period is the whole group.
typedef struct {
    int64_t group;
    int64_t period;
    int64_t cut;
    int64_t jump;
} gn_seam;

typedef struct {
    char *data;
    gn_dtype dtype;
    bool swapped;
    bool on_gpu;
    bool shared;             // another input, or a later pass, may read the same array
    bool counting;           // as GN_COUNTING in portable/launch.h
    gn_walk walk[GN_GROUPS]; // in bytes
    int seams;
    const gn_seam *seam; // outer ones first
} gn_operand;

// A part of the index space: a range of each group.
typedef struct {
    int64_t begin[GN_GROUPS];
    int64_t count[GN_GROUPS];
} gn_box;

typedef struct {
    gn_box whole;
    int64_t lanes;
    gn_walk positions; // from the reduced index to the C-order index that argmin reports
    int inputs;
    int outputs;
    const gn_operand *input;
    const gn_operand *output; // they follow the inputs
} gn_plan;

// Takes the shape and the order of the axes from `lead`. Nothing is reduced yet.
void gn_space_from(gn_space *space, const gn_view *lead);
// Adds the axes that `other` has and the space lacks, as its slowest. False if shapes conflict.
bool gn_space_broadcast(gn_space *space, const gn_view *other);
// Gives `result` the space's kept axes, with no gaps, in the space's order.
void gn_space_lay_out(const gn_space *space, gn_view *result);

// A plan's walks lie in words that its maker provides.
static inline size_t gn_plan_words(int rank, int operands) {
    return 2 * (size_t)rank * (size_t)(operands + 1);
}

typedef struct {
    const gn_space *space;
    int64_t *words; // that are left
    int group_of[GN_MAX_RANK];
    int axes_in[GN_GROUPS];
} gn_planner;

// Begin, then give each operand its walks from its strides along the space's axes, then use them.
void gn_plan_begin(gn_planner *planner, gn_plan *plan, const gn_space *space, int64_t *words);
void gn_plan_walks(gn_planner *planner, const int64_t *stride, gn_operand *operand);

static inline void gn_plan_use(gn_plan *plan, const gn_operand *operands, int inputs, int outputs) {
    plan->inputs = inputs;
    plan->outputs = outputs;
    plan->input = operands;
    plan->output = operands + inputs;
}

// It points into itself, so it must not be copied.
typedef struct {
    gn_plan plan;
    gn_operand operands[2];
    int64_t words[3 * 2 * GN_MAX_RANK];
} gn_copy_plan;

// Element by element, in the order of `lead`, which is one of the two. `to` may be NULL.
void gn_plan_copy(gn_copy_plan *copy, const gn_view *lead, const gn_view *from, const gn_view *to);

// Whether some input would be read better across the rows than along them.
bool gn_plan_is_transposing(const gn_plan *plan);

int64_t gn_walk_offset(const gn_walk *walk, int64_t index);
// How many indices, from `index` on, lie a constant stride apart.
int64_t gn_walk_run(const gn_walk *walk, int64_t index);

static inline int64_t gn_walk_step(const gn_walk *walk) {
    return walk->rank ? walk->stride[walk->rank - 1] : 0;
}

static inline int64_t gn_box_size(const gn_box *box) {
    return box->count[GN_OUTER] * box->count[GN_REDUCED] * box->count[GN_INNER];
}

static inline int64_t gn_box_results(const gn_box *box) {
    return box->count[GN_OUTER] * box->count[GN_INNER];
}

// The address of the box's first element.
char *gn_operand_at(const gn_operand *operand, const gn_box *box);

// The number of pieces of `shape` that cover `box`, and one of them; inner pieces come first.
int64_t gn_box_pieces(const gn_box *box, const int64_t shape[GN_GROUPS]);
gn_box gn_box_piece(const gn_box *box, const int64_t shape[GN_GROUPS], int64_t index);

// The exponent of the least power of two that is at least `n`.
static inline int gn_ceil_log2(int64_t n) {
    return n <= 1 ? 0 : 64 - __builtin_clzll((unsigned long long)n - 1);
}

static inline int64_t gn_ceil_pow2(int64_t n) {
    return (int64_t)1 << gn_ceil_log2(n);
}

static inline int64_t gn_round_up(int64_t n, int64_t multiple) {
    return gn_ceil_div(n, multiple) * multiple;
}
