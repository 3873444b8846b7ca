// A program: the commands of one call, for arrays of particular shapes and strides. It holds no
// address and no number, so it is prepared once and can then be run many times, by any thread.
#pragma once

#include "core/formula.h"
#include "core/place.h"

typedef enum {
    GN_ARGUMENT, // an array of the caller's, which is only read
    GN_RESULT,
    GN_TEMPORARY, // what one command leaves to a later one
    GN_TABLE,     // a temporary that lies where the kernels run, and is read at random
    GN_FLAG,      // a bool that a check looks at
    GN_COUNTER,   // it has no memory, and gives a formula an access's offsets as numbers
    GN_UNUSED,    // an array of the caller's that has no say in where the call runs
    GN_UPDATED,   // an argument that commands write to as well
} gn_role;

static inline bool gn_is_argument(gn_role role) {
    return role == GN_ARGUMENT || role == GN_UNUSED || role == GN_UPDATED;
}

typedef enum {
    GN_MAP,       // computes a formula for each element, or copies its input
    GN_REDUCE,    // reduces a formula's values, or its input
    GN_DOT,       // sums the products of its two inputs
    GN_POLY,      // evaluates a polynomial at its input
    GN_ARANGE,    // fills its output with evenly spaced numbers
    GN_INTEGRATE, // integrates a formula adaptively
    GN_CHECK,     // fails if a flag is set
    GN_SCAN,      // accumulates a formula's values along the reduced axis, and keeps each result
    GN_SCATTER, // puts a formula's second value in its output, at the position that the first gives
    // The inputs of these are tables, which they read as a whole.
    GN_SPARSE, // the starts and x of a gn_sparse, and perhaps its columns and its values
    GN_DRAW,   // a generator's state
} gn_command_kind;

typedef struct {
    gn_role role;
    int64_t bytes; // of a temporary, table or flag

    // The layout of a result, if the caller gives no array for it.
    gn_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *stride;
    int lies_in; // for a result: the updated argument that holds it in the end; or -1

    // Found by gn_program_prepare.
    gn_extent touched;
    int64_t alignment; // that its address must have on a GPU; 0 if none would do
    double traffic;    // bytes that the commands read and write
    double demand;     // the same, but an element counts each time that it is broadcast
    bool by_kernel;    // a kernel writes it, not a copy engine or the host
    bool is_scattered;
    const struct gn_access
        *original; // for a table that is a mere copy, and may be used in its place
} gn_buffer;

static inline bool gn_is_used(const gn_buffer *buffer) {
    return buffer->role == GN_UPDATED || !gn_extent_is_empty(buffer->touched);
}

// How a command reads or writes a buffer.
typedef struct gn_access {
    int buffer;
    gn_dtype dtype;
    int64_t offset;
    const int64_t *stride; // for each axis of the command's space; zero where it is broadcast
    int seams;
    const gn_seam *seam;
    // Unless this is zero, the offset moves on by one of the run's numbers, which is at most this.
    int64_t farthest;
    int moved_by;
} gn_access;

// One of a formula's scalars: a number of the run's, the address of a table, or a constant.
typedef struct {
    bool is_address;
    int index; // of the number, or of the buffer; -1 for a constant
    gn_bits constant;
    int64_t longest; // if the number is the length of a table; found by gn_program_prepare
} gn_scalar;

typedef struct {
    gn_access coefficients; // with one axis, the leading coefficient first
    int64_t count;
    gn_dtype dtype;
    bool compensated;
} gn_poly_command;

typedef struct {
    int rtol; // these three are the run's numbers
    int atol;
    int limit;
    int points;         // a table of break points, or the rule's; or -1
    gn_integration how; // but for those four
    gn_rule rule;       // but for its table
    double samples;     // that one integral is expected to take
} gn_integrate_command;

typedef struct {
    int flag;
    const char *failure; // the text of the error
    gn_error_kind kind;
} gn_check_command;

// The kernel with which a GPU takes this map and the next few: the boxes of one write, or two
// maps that share an input.
typedef struct {
    int boxes;
    const int64_t *batch; // for each
    const char *cuda_type;
    const char *cuda_definition;
} gn_fused_kernel;

typedef struct gn_command {
    gn_command_kind kind;
    int inputs;
    int outputs;
    const gn_access *access;   // inputs, then outputs
    const gn_formula *formula; // or NULL
    gn_scalar *scalar;         // for each of the formula's
    union {
        gn_reduce_job reduce; // also for GN_DOT
        gn_poly_command poly;
        gn_arange arange;
        gn_integrate_command integrate;
        gn_check_command check;
        gn_scan_op scan;
        gn_scattering scatter;
        gn_sparse_job sparse; // gn_program_prepare finds all but the width and the addresses
        gn_draw_job draw;
    };
    // Rolls cut a map into boxes, each a command of its own. The first may offer them all as one,
    // with seams, which saves a GPU the launches. So may the first of a few sums.
    struct gn_command *fused;
    int fused_commands;
    gn_fused_kernel fused_kernel;
    bool is_optional; // it copies to a table, and its input stays as it is while that is read

    // Room for the plan: an operand for each access, and gn_plan_words.
    gn_operand *operands;
    int64_t *words;

    // Found by gn_program_prepare. The plan's operands have no addresses.
    gn_cost cost;
    gn_plan plan;
    struct gn_replay *replay; // of its launches on the program's GPU; NULL until it has run there

    gn_space space;
} gn_command;

typedef struct {
    int buffers; // first the arguments, then the results, then the rest
    int arguments;
    int results;
    gn_buffer *buffer;
    int commands;
    gn_command *command;
    bool is_kept; // for more runs, so that its launches are worth recording

    // Found by gn_program_prepare.
    int numbers; // that a run must give
    gn_cost cost;
    int64_t whole_bytes; // of workspace on a GPU, that streaming cannot make less
    int launches;        // about, on a GPU
    bool may_fail;       // after it has begun to write its results
    bool only_launches;  // if its buffers are on a GPU

    bool was_launched; // as a segment
    bool was_foreseen; // its kernels were begun while it still ran on the CPU
    _Atomic int gpu;   // that the commands' replays are for; GN_CPU until there is one
    struct gn_graphs *graphs;
} gn_program;

// Checks that no command can reach outside its buffers, finds the costs, and makes the plans.
gn_status gn_program_prepare(gn_program *program);

// The bytes that an access touches, counted from its buffer's address.
gn_extent gn_access_extent(const gn_command *command, int number);
gn_extent gn_coefficients_extent(const gn_poly_command *poly);
