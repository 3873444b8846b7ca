#include "runtime/workspace.h"

#include "portable/launch.h"
#include "portable/order.h"

enum {
    SLOT_ALIGNMENT = 256,
    // There are two slots, and staging may take only half of the workspace.
    WORKSPACE_PER_PIECE = 4,
    // A scan's links and its staging leave a quarter to its carries.
    WORKSPACE_PER_CARRY = 4 * sizeof(gn_running),
    LEAST_FOR_PARTIAL_STATES = 16 << 10,
    LEAST_FOR_WORDS = 80 << 10,
};

// A piece cannot be less than a pack of sequences, and a leaf of each.
static int64_t least_staging(const gn_command *command) {
    const gn_plan *plan = &command->plan;
    const int64_t leaf = command->kind == GN_SCAN ? GN_SCAN_CHUNK : GN_LANE_DEPTH * plan->lanes;
    const int64_t elements =
        gn_min(plan->whole.count[GN_REDUCED], leaf) * gn_min(plan->whole.count[GN_INNER], GN_PACK);
    int64_t bytes = 0;
    for (int i = 0; i < command->inputs + command->outputs; i++) {
        bytes += gn_round_up(elements * gn_dtype_size(command->access[i].dtype), SLOT_ALIGNMENT);
    }
    return WORKSPACE_PER_PIECE * bytes;
}

// As a double, since a length times a size may pass any integer.
static double unstreamed_bytes(const gn_command *command) {
    const gn_box *whole = &command->plan.whole;
    switch (command->kind) {
    case GN_POLY:
        return (double)command->poly.count *
               (double)gn_dtype_size(command->poly.coefficients.dtype);
    case GN_SCATTER: { // its target, and a claim on each place if the last value is to stay
        const int64_t claim = command->scatter.op == GN_SCATTER_LAST ? sizeof(int64_t) : 0;
        return (double)command->scatter.length *
               (double)(gn_dtype_size(command->access[command->inputs].dtype) + claim);
    }
    case GN_SCAN:
        return whole->count[GN_REDUCED] > GN_SCAN_CHUNK
                   ? (double)gn_box_results(whole) * WORKSPACE_PER_CARRY
                   : 0;
    case GN_SPARSE:
        return (double)gn_box_size(whole) * sizeof(double);
    case GN_DRAW: // its numbers, and a little more of words
        return (double)gn_box_size(whole) * 3 * sizeof(double) + LEAST_FOR_WORDS;
    case GN_REDUCE:
    case GN_DOT:
        return LEAST_FOR_PARTIAL_STATES;
    default:
        return 0;
    }
}

int64_t gn_least_workspace(const gn_command *command) {
    return least_staging(command) + (int64_t)fmin(unstreamed_bytes(command), 0x1p61);
}
