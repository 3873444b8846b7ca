#include "core/plan.h"

#include <assert.h>
#include <stdlib.h>

void gn_space_from(gn_space *space, const gn_view *lead) {
    space->rank = lead->rank;
    space->outer_axes = 0;
    for (int axis = 0; axis < lead->rank; axis++) {
        space->shape[axis] = lead->shape[axis];
        space->reduced[axis] = false;
    }
    // An insertion sort, which is stable. Axes of length one go first, whatever their strides:
    // that is where another operand may fill them in.
    int64_t rank_by[GN_MAX_RANK];
    for (int axis = 0; axis < lead->rank; axis++) {
        rank_by[axis] = lead->shape[axis] == 1 ? INT64_MAX : llabs(lead->stride[axis]);
        int place = axis;
        for (; place > 0 && rank_by[space->order[place - 1]] < rank_by[axis]; place--) {
            space->order[place] = space->order[place - 1];
        }
        space->order[place] = axis;
    }
}

bool gn_space_broadcast(gn_space *space, const gn_view *other) {
    for (int axis = 0; axis < space->rank; axis++) {
        if (space->shape[axis] == 1) {
            space->shape[axis] = other->shape[axis];
        } else if (other->shape[axis] != 1 && other->shape[axis] != space->shape[axis]) {
            return false;
        }
    }
    return true;
}

void gn_space_lay_out(const gn_space *space, gn_view *result) {
    result->rank = space->rank;
    int64_t stride = gn_dtype_size(result->dtype);
    for (int place = space->rank - 1; place >= 0; place--) {
        const int axis = space->order[place];
        result->shape[axis] = space->reduced[axis] ? 1 : space->shape[axis];
        result->stride[axis] = stride;
        stride *= gn_max(result->shape[axis], 1);
    }
}

// Appends a faster axis.
static void extend_walk(gn_walk *walk, int64_t extent, int64_t stride) {
    const int last = walk->rank - 1;
    if (last >= 0 && walk->stride[last] == extent * stride) {
        walk->extent[last] *= extent;
        walk->stride[last] = stride;
    } else {
        walk->extent[walk->rank] = extent;
        walk->stride[walk->rank] = stride;
        walk->rank++;
    }
}

static void build_walk(gn_walk *walk, const gn_space *space, const int *group_of, int group,
                       const gn_view *view) {
    walk->rank = 0;
    bool empty = false;
    for (int place = 0; place < space->rank; place++) {
        const int axis = space->order[place];
        if (group_of[axis] == group && space->shape[axis] != 1) {
            extend_walk(walk, space->shape[axis], view->shape[axis] == 1 ? 0 : view->stride[axis]);
            empty = empty || space->shape[axis] == 0;
        }
    }
    if (empty || (walk->rank == 1 && walk->stride[0] == 0)) {
        walk->rank = 0;
    }
}

void gn_plan_operand(const gn_plan *plan, const gn_space *space, const gn_view *view,
                     gn_operand *operand) {
    operand->data = view->data;
    operand->dtype = view->dtype;
    operand->swapped = view->swapped;
    operand->on_gpu = view->on_gpu;
    operand->shared = false;
    operand->counting = false;
    operand->seams = 0;
    for (int group = 0; group < GN_GROUPS; group++) {
        build_walk(&operand->walk[group], space, plan->group_of, group, view);
    }
}

static void build_positions(gn_walk *positions, const gn_space *space, const int *group_of) {
    gn_view numbering;
    int64_t stride = 1;
    for (int axis = space->rank - 1; axis >= 0; axis--) {
        numbering.shape[axis] = space->shape[axis];
        numbering.stride[axis] = stride;
        stride *= space->reduced[axis] ? space->shape[axis] : 1;
    }
    build_walk(positions, space, group_of, GN_REDUCED, &numbering);
}

void gn_plan_begin(gn_plan *plan, const gn_space *space, const gn_operand *operands, int inputs,
                   int outputs) {
    assert(space->rank >= 0 && space->rank <= GN_MAX_RANK);
    plan->whole = (gn_box){.count = {1, 1, 1}};
    int *group_of = plan->group_of;
    int kept_group = GN_INNER;
    for (int place = space->rank - 1; place >= 0; place--) {
        const int axis = space->order[place];
        if (place < space->outer_axes || (space->reduced[axis] && space->shape[axis] != 1)) {
            kept_group = GN_OUTER;
        }
        group_of[axis] = space->reduced[axis] ? GN_REDUCED : kept_group;
        plan->whole.count[group_of[axis]] *= space->shape[axis];
    }
    plan->lanes = gn_lanes(plan->whole.count[GN_REDUCED], plan->whole.count[GN_INNER]);
    build_positions(&plan->positions, space, group_of);

    plan->inputs = inputs;
    plan->outputs = outputs;
    plan->input = operands;
    plan->output = operands + inputs;
}

void gn_plan_build(gn_plan *plan, const gn_space *space, const gn_view *input, int inputs,
                   const gn_view *output, int outputs) {
    gn_plan_begin(plan, space, plan->room, inputs, outputs);
    for (int i = 0; i < inputs + outputs; i++) {
        gn_plan_operand(plan, space, i < inputs ? &input[i] : &output[i - inputs], &plan->room[i]);
    }
}

bool gn_plan_is_transposing(const gn_plan *plan) {
    for (int i = 0; i < plan->inputs; i++) {
        const int64_t across = llabs(gn_walk_step(&plan->input[i].walk[GN_OUTER]));
        if (across != 0 && across < llabs(gn_walk_step(&plan->input[i].walk[GN_INNER]))) {
            return true;
        }
    }
    return false;
}

void gn_plan_for_view(gn_plan *plan, const gn_view *view) {
    gn_space space;
    gn_space_from(&space, view);
    gn_plan_build(plan, &space, view, 1, NULL, 0);
}

int64_t gn_walk_offset(const gn_walk *walk, int64_t index) {
    int64_t offset = 0;
    for (int axis = walk->rank - 1; axis > 0; axis--) {
        offset += index % walk->extent[axis] * walk->stride[axis];
        index /= walk->extent[axis];
    }
    return walk->rank ? offset + index * walk->stride[0] : 0;
}

int64_t gn_walk_run(const gn_walk *walk, int64_t index) {
    if (walk->rank <= 1) {
        return INT64_MAX;
    }
    const int64_t extent = walk->extent[walk->rank - 1];
    return extent - index % extent;
}

char *gn_operand_at(const gn_operand *operand, const gn_box *box) {
    char *address = operand->data;
    for (int group = 0; group < GN_GROUPS; group++) {
        address += gn_walk_offset(&operand->walk[group], box->begin[group]);
    }
    return address;
}

// An empty sequence still has a result, so a group counts as one piece at least.
static int64_t pieces_along(const gn_box *box, const int64_t shape[GN_GROUPS], int group) {
    return box->count[group] <= shape[group] ? 1 : gn_ceil_div(box->count[group], shape[group]);
}

int64_t gn_box_pieces(const gn_box *box, const int64_t shape[GN_GROUPS]) {
    return pieces_along(box, shape, GN_OUTER) * pieces_along(box, shape, GN_REDUCED) *
           pieces_along(box, shape, GN_INNER);
}

gn_box gn_box_piece(const gn_box *box, const int64_t shape[GN_GROUPS], int64_t index) {
    gn_box piece = *box;
    for (int group = GN_GROUPS - 1; group >= 0; group--) {
        const int64_t pieces = pieces_along(box, shape, group);
        if (pieces > 1) {
            const int64_t skipped = index % pieces * shape[group];
            piece.begin[group] += skipped;
            piece.count[group] = gn_min(shape[group], box->count[group] - skipped);
            index /= pieces;
        }
    }
    return piece;
}
