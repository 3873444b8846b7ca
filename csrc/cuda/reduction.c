// A block reduces one subtree of each of its sequences. If a sequence has several, their states go
// to a table of partials, which is reduced in the same way, until the root is reached.
#include "cuda/reduction.h"

#include "cuda/reduction_shape.h"
#include "cuda/kernel_launch.h"
#include "cuda/memory.h"
#include "cuda/pipeline.h"

enum {
    MAX_PARTIAL_BYTES = 128 << 20,
    FEWEST_STRADDLING_ROWS = 256,
    // Cutting a sequence in two holds two states for each result, at each level of the tree.
    STATES_HELD_BY_CUTS = 2 * 64,
};

static const gn_partials finished = {NULL, {0, 0, 0}}; // as a target: the outputs

static gn_status reduce_box(const gn_reduce_round *round, const gn_box *box, gn_partials target);

// The same table, with its index zero moved to the given place.
static gn_partials shifted(gn_partials table, int64_t outer, int64_t subtree, int64_t inner) {
    if (table.base) {
        table.base += outer * table.stride[GN_OUTER] + subtree * table.stride[GN_REDUCED] +
                      inner * table.stride[GN_INNER];
    }
    return table;
}

static gn_status launch_reduction(const gn_pipeline *pipeline, const gn_box *piece,
                                  const gn_words *operands, CUstream stream) {
    const gn_reduce_step *step = pipeline->context;
    const gn_reduce_round *round = step->round;
    const int64_t outer = piece->begin[GN_OUTER] - pipeline->box.begin[GN_OUTER];
    const int64_t skipped = piece->begin[GN_REDUCED] - pipeline->box.begin[GN_REDUCED];
    const int64_t inner = piece->begin[GN_INNER] - pipeline->box.begin[GN_INNER];
    const gn_partials source = shifted(round->source, piece->begin[GN_OUTER],
                                       piece->begin[GN_REDUCED], piece->begin[GN_INNER]);
    gn_launch launch = {
        .tiling = gn_tile_reduce_piece(step, piece->count),
        .ending = {shifted(step->target, outer, skipped / step->span, inner),
                   round->plan->whole.count[GN_REDUCED], round->reduction->ddof,
                   &pipeline->gpu->flags->found_only_nan},
        .map = round->map ? round->map->parameters : &source,
        .operands = pipeline->inputs + pipeline->outputs,
        .operand = operands,
        .elements = round->map ? gn_box_size(piece) : 0,
    };
    if (step->spec.skeleton == GN_REDUCE_DENSE) {
        launch.map = &step->boxes;
        launch.shared_bytes = step->boxes.shared_bytes;
    }
    gn_bind_walk(&round->plan->positions, piece->begin[GN_REDUCED], &launch.positions);
    return gn_kernel_launch(pipeline->gpu, step->kernel, &launch, stream);
}

static int64_t state_bytes(const gn_reduce_round *round) {
    const int64_t words = gn_max(gn_state_words(round->reduction->reducer), round->reduction->sums);
    return words * (int64_t)sizeof(uint64_t);
}

static gn_status take_table(const gn_reduce_round *round, const gn_box *box, int64_t subtrees,
                            gn_workspace *memory, gn_partials *table) {
    const int64_t row = box->count[GN_INNER] * state_bytes(round);
    gn_status status = gn_workspace_take(gn_gpu_at(round->call->device),
                                         box->count[GN_OUTER] * subtrees * row, memory);
    *table = (gn_partials){memory->address, {subtrees * row, row, state_bytes(round)}};
    return status;
}

// `table` starts at the box's first result.
static gn_status merge_table(const gn_reduce_round *round, const gn_box *box, int64_t subtrees,
                             gn_partials table, gn_partials target) {
    gn_reduce_round merge = *round;
    merge.map = NULL;
    merge.source = shifted(table, -box->begin[GN_OUTER], 0, -box->begin[GN_INNER]);
    gn_box states = *box;
    states.begin[GN_REDUCED] = 0;
    states.count[GN_REDUCED] = subtrees;
    return reduce_box(&merge, &states, target);
}

// For a box whose partials would not fit: does it as two boxes.
static gn_status reduce_halves(const gn_reduce_round *round, const gn_box *box,
                               gn_partials target) {
    int group = GN_REDUCED;
    if (gn_box_results(box) * state_bytes(round) * STATES_HELD_BY_CUTS > round->partial_budget) {
        if (box->count[GN_OUTER] > 1) {
            group = GN_OUTER;
        } else if (box->count[GN_INNER] > GN_PACK) {
            group = GN_INNER;
        }
    }
    gn_box first = *box;
    gn_box second = *box;
    const int64_t cut = gn_ceil_pow2(box->count[group]) / 2;
    first.count[group] = cut;
    second.begin[group] += cut;
    second.count[group] -= cut;
    // A rehearsal would take as many turns as there are boxes, and the halves are much alike.
    const bool does_both = !gn_gpu_at(round->call->device)->rehearses;
    if (group != GN_REDUCED) {
        const gn_partials later =
            shifted(target, group == GN_OUTER ? cut : 0, 0, group == GN_INNER ? cut : 0);
        gn_status status = reduce_box(round, &first, target);
        return status || !does_both ? status : reduce_box(round, &second, later);
    }
    gn_workspace memory = {NULL, 0};
    gn_partials table;
    gn_status status = take_table(round, box, 2, &memory, &table);
    status = status ? status : reduce_box(round, &first, table);
    status = status || !does_both ? status : reduce_box(round, &second, shifted(table, 0, 1, 0));
    status = status ? status : merge_table(round, box, 2, table, target);
    gn_workspace_release(gn_gpu_at(round->call->device), &memory);
    return status;
}

// Reduces the box to one state for each result. Those go to `target`, which starts at the box's
// first result; or, if it has no base, they are finished into the outputs.
static gn_status reduce_box(const gn_reduce_round *round, const gn_box *box, gn_partials target) {
    gn_reduce_step step = {.round = round, .target = target, .width = 1, .columns = 1};
    step.lane_shift = round->map ? gn_ceil_log2(round->plan->lanes) : 0;
    gn_choose_reduce_kernel(&step, box);

    gn_pipeline pipeline = gn_pipeline_over(round->call, round->plan);
    pipeline.box = *box;
    pipeline.inputs = step.spec.inputs;
    pipeline.skip_outputs = target.base != NULL;
    pipeline.reads_once = gn_reduce_reads_once(&step);
    pipeline.ends_in_one_store = !target.base && round->plan->outputs == 1 &&
                                 gn_box_results(box) == 1 &&
                                 !gn_can_find_only_nan(round->reduction->reducer);
    pipeline.launch = launch_reduction;
    pipeline.context = &step;
    gn_pipeline_cut(&pipeline, (int64_t)GN_LANE_DEPTH << step.lane_shift);
    gn_choose_reduce_span(&step, pipeline.piece);

    const int64_t subtrees = gn_ceil_div(box->count[GN_REDUCED], step.span);
    if (subtrees > 1 &&
        gn_box_results(box) * subtrees * state_bytes(round) > round->partial_budget) {
        return reduce_halves(round, box, target);
    }
    gn_status status = gn_kernel_get(pipeline.gpu, &step.spec,
                                     round->map ? round->map->definition : NULL, &step.kernel);
    if (status || subtrees <= 1) {
        return status ? status : gn_pipeline_run(&pipeline);
    }
    gn_workspace memory = {NULL, 0};
    pipeline.skip_outputs = true;
    status = take_table(round, box, subtrees, &memory, &step.target);
    status = status ? status : gn_pipeline_run(&pipeline);
    status = status ? status : merge_table(round, box, subtrees, step.target, target);
    gn_workspace_release(pipeline.gpu, &memory);
    return status;
}

// Whether the reduced axes lie on both sides of the kept ones, so that a sequence is many short
// runs. An exact reducer can then take the slow axis first, which reads memory straight through.
static bool is_straddled(const gn_reduce_round *round) {
    const gn_plan *plan = round->plan;
    const gn_reducer reducer = round->reduction->reducer;
    const gn_walk *outer = &plan->input->walk[GN_OUTER];
    const gn_walk *reduced = &plan->input->walk[GN_REDUCED];
    if (round->map->definition || plan->inputs > 1 || !plan->input->on_gpu ||
        !gn_is_exact(reducer) || gn_is_search(reducer) || plan->whole.count[GN_INNER] > 1 ||
        outer->rank != 1 || reduced->rank != 2) {
        return false;
    }
    const int64_t columns = outer->extent[0] * reduced->extent[1];
    return outer->stride[0] == reduced->extent[1] * reduced->stride[1] &&
           reduced->extent[0] >= FEWEST_STRADDLING_ROWS &&
           columns * state_bytes(round) * STATES_HELD_BY_CUTS <= round->partial_budget;
}

static gn_status reduce_straddled(const gn_reduce_round *round) {
    const gn_walk *reduced = &round->plan->input->walk[GN_REDUCED];
    const int64_t rows = reduced->extent[0];
    const int64_t run = reduced->extent[1];
    const int64_t columns = round->plan->whole.count[GN_OUTER] * run;
    gn_operand input = *round->plan->input;
    input.walk[GN_OUTER].rank = 0;
    input.walk[GN_REDUCED].rank = 1;
    input.walk[GN_INNER] = (gn_walk){.rank = 1, .extent = &columns, .stride = &reduced->stride[1]};
    gn_plan across = *round->plan;
    across.whole = (gn_box){.count = {1, rows, columns}};
    across.lanes = gn_lanes(rows, columns);
    across.input = &input;
    gn_reduce_round first = *round;
    first.plan = &across;

    gn_workspace memory = {NULL, 0};
    gn_partials table;
    gn_status status = take_table(round, &round->plan->whole, run, &memory, &table);
    status = status ? status : reduce_box(&first, &across.whole, table);
    status = status ? status : merge_table(round, &round->plan->whole, run, table, finished);
    gn_workspace_release(gn_gpu_at(round->call->device), &memory);
    return status;
}

gn_status gn_cuda_run_reduction(gn_call *call, const gn_plan *plan, const gn_cuda_map *map,
                                const gn_reduction *reduction) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    gn_status status = NULL;
    do {
        // Staging takes half of the limit, and the states held by cuts as much as one table.
        const int64_t budget = gn_max(gn_min(gn_workspace_left(gpu) / 5, MAX_PARTIAL_BYTES), 256);
        const gn_reduce_round round = {call, plan, reduction, map, {NULL, {0, 0, 0}}, budget};
        status = is_straddled(&round) ? reduce_straddled(&round)
                                      : reduce_box(&round, &plan->whole, finished);
    } while (gn_workspace_ration(gpu, status));
    return status;
}
