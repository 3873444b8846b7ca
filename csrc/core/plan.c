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

static gn_walk build_walk(gn_planner *planner, int group, const int64_t *strides) {
    const gn_space *space = planner->space;
    int64_t *extent = planner->words;
    int64_t *stride = extent + planner->axes_in[group];
    planner->words = stride + planner->axes_in[group];
    int rank = 0;
    bool empty = false;
    for (int place = 0; planner->axes_in[group] > 0 && place < space->rank; place++) {
        const int axis = space->order[place];
        const int64_t length = space->shape[axis];
        if (planner->group_of[axis] != group || length == 1) {
            continue;
        }
        const bool continues = rank > 0 && stride[rank - 1] == length * strides[axis];
        rank += !continues;
        extent[rank - 1] = continues ? extent[rank - 1] * length : length;
        stride[rank - 1] = strides[axis];
        empty = empty || length == 0;
    }
    return (gn_walk){empty || (rank == 1 && stride[0] == 0) ? 0 : rank, extent, stride};
}

void gn_plan_walks(gn_planner *planner, const int64_t *stride, gn_operand *operand) {
    for (int group = 0; group < GN_GROUPS; group++) {
        operand->walk[group] = build_walk(planner, group, stride);
    }
}

static gn_walk build_positions(gn_planner *planner) {
    const gn_space *space = planner->space;
    int64_t numbering[GN_MAX_RANK];
    int64_t stride = 1;
    for (int axis = space->rank - 1; axis >= 0; axis--) {
        numbering[axis] = stride;
        stride *= space->reduced[axis] ? space->shape[axis] : 1;
    }
    return build_walk(planner, GN_REDUCED, numbering);
}

void gn_plan_begin(gn_planner *planner, gn_plan *plan, const gn_space *space, int64_t *words) {
    assert(space->rank >= 0 && space->rank <= GN_MAX_RANK);
    planner->space = space;
    planner->words = words;
    memset(planner->axes_in, 0, sizeof planner->axes_in);
    plan->whole = (gn_box){.count = {1, 1, 1}};
    int kept_group = GN_INNER;
    for (int place = space->rank - 1; place >= 0; place--) {
        const int axis = space->order[place];
        if (place < space->outer_axes || (space->reduced[axis] && space->shape[axis] != 1)) {
            kept_group = GN_OUTER;
        }
        const int group = space->reduced[axis] ? GN_REDUCED : kept_group;
        planner->group_of[axis] = group;
        planner->axes_in[group]++;
        plan->whole.count[group] *= space->shape[axis];
    }
    plan->lanes = gn_lanes(plan->whole.count[GN_REDUCED], plan->whole.count[GN_INNER]);
    plan->positions = build_positions(planner);
}

void gn_plan_copy(gn_copy_plan *copy, const gn_view *lead, const gn_view *from, const gn_view *to) {
    gn_space space;
    gn_space_from(&space, lead);
    gn_planner planner;
    gn_plan_begin(&planner, &copy->plan, &space, copy->words);
    const gn_view *views[] = {from, to};
    for (int i = 0; i < 2 && views[i]; i++) {
        const gn_view *view = views[i];
        copy->operands[i] = (gn_operand){.data = view->data,
                                         .dtype = view->dtype,
                                         .swapped = view->swapped,
                                         .on_gpu = view->on_gpu};
        gn_plan_walks(&planner, view->stride, &copy->operands[i]);
    }
    gn_plan_use(&copy->plan, copy->operands, 1, to != NULL);
}

bool gn_plan_is_transposing(const gn_plan *plan) {
    for (int i = 0; i < plan->inputs; i++) {
        const int64_t across = llabs(gn_walk_step(&plan->input[i].walk[GN_OUTER]));
        if (!plan->input[i].counting && across != 0 &&
            across < llabs(gn_walk_step(&plan->input[i].walk[GN_INNER]))) {
            return true;
        }
    }
    return false;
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
