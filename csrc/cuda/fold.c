// A block reduces one subtree of each of its sequences. If a sequence has several, their states go
// to a table of partials, which is reduced in the same way, until the root is reached.
#include "cuda/fold.h"

#include "cuda/boxing.h"
#include "cuda/memory.h"
#include "cuda/pipeline.h"

enum {
    MAX_PARTIAL_BYTES = 128 << 20,
    WARP_SHIFT = 5,
    DENSE_BLOCKS = 5,
    LONG_ROW = 4096,
    FEWEST_STRADDLING_ROWS = 256,
    // Cutting a sequence in two holds two states for each result, at each level of the tree.
    STATES_HELD_BY_CUTS = 2 * 64,
};

// One round of kernels: over the map's elements, or over an earlier round's partials.
typedef struct {
    const gn_call *call;
    const gn_plan *plan;
    const gn_reduction *reduction;
    const gn_cuda_map *map; // NULL when the round reads `source`
    gn_partials source;
    int64_t partial_budget;
} fold_round;

typedef struct {
    const fold_round *round;
    gn_kernel_spec spec;
    CUfunction kernel;
    int width;      // of a pack
    int columns;    // that one thread takes
    gn_boxes boxes; // for GN_FOLD_DENSE
    int lane_shift;
    int y_shift;
    int64_t span; // of the sequence that a block covers
    gn_partials target;
} fold_pass;

static const gn_partials finished = {NULL, {0, 0, 0}}; // as a target: the outputs

static gn_status fold_box(const fold_round *round, const gn_box *box, gn_partials target);

// The same table, with its index zero moved to the given place.
static gn_partials shifted(gn_partials table, int64_t outer, int64_t subtree, int64_t inner) {
    if (table.base) {
        table.base += outer * table.stride[GN_OUTER] + subtree * table.stride[GN_REDUCED] +
                      inner * table.stride[GN_INNER];
    }
    return table;
}

static int packed_width(const gn_plan *plan, int group, bool whole_packs_only) {
    if (whole_packs_only && plan->whole.count[group] % GN_PACK != 0) {
        return 1;
    }
    // One scattered operand makes packs a loss: a warp's loads would no longer be neighbours.
    for (int i = 0; i < plan->inputs; i++) {
        if (gn_describe(&plan->input[i], &plan->whole, group, GN_PACK).packing == GN_SCATTERED) {
            return 1;
        }
    }
    return GN_PACK;
}

// For each thread. A plain float32 sum keeps so many threads resident that more loads slow it down.
static int loads_in_flight(const fold_pass *fold, int group) {
    const gn_plan *plan = fold->round->plan;
    if (fold->width == 1) {
        return 16;
    }
    const bool plain = !fold->round->map->definition && plan->inputs == 1 &&
                       fold->spec.reducer == GN_FLOAT_SUM && plan->input->dtype == GN_FLOAT32;
    if (!plain) {
        return 8;
    }
    return group == GN_REDUCED ? 2 : 4;
}

static void choose_packs(fold_pass *fold) {
    const gn_plan *plan = fold->round->plan;
    const gn_cuda_map *map = fold->round->map;
    gn_kernel_spec *spec = &fold->spec;
    const int group = plan->whole.count[GN_INNER] == 1 ? GN_REDUCED : GN_INNER;
    const int at_once = map->most_at_once ? map->most_at_once : GN_LANE_DEPTH;
    const bool one_lane = group == GN_REDUCED && plan->lanes == 1;
    const bool is_short = one_lane && at_once >= GN_BATCH;
    const bool can_pack = is_short || (!one_lane && at_once >= GN_PACK);
    const int width = can_pack ? packed_width(plan, group, is_short || group == GN_INNER) : 1;

    fold->width = width;
    fold->columns = group == GN_INNER ? width : 1;
    spec->skeleton = is_short ? GN_FOLD_SHORT : GN_FOLD_LONG;
    spec->constant[0] = width;
    spec->constant[1] =
        is_short ? (int)gn_max(gn_ceil_pow2(plan->whole.count[GN_REDUCED]), GN_PACK) : group;
    spec->constant[2] =
        (int)gn_max(gn_min(loads_in_flight(fold, group) / plan->inputs, at_once / width), 1);
    if (gn_is_search(spec->reducer) && plan->positions.rank > 1) {
        spec->position_rank = plan->positions.rank;
    }
    for (int i = 0; i < plan->inputs; i++) {
        spec->form[i] = gn_describe(&plan->input[i], &plan->whole, group, width);
    }
}

// From benchmarks/sweep.py. Elements of four bytes or more load well enough without shared memory
// where they come in packs, or in long rows.
static bool prefers_boxes(const fold_pass *fold) {
    const gn_plan *plan = fold->round->plan;
    const gn_reducer reducer = fold->spec.reducer;
    const int64_t size = gn_dtype_size(plan->input[0].dtype);
    const int64_t length = plan->whole.count[GN_REDUCED];
    const int64_t inner = plan->whole.count[GN_INNER];
    const bool packed = fold->width > 1;
    if (packed && inner == 1 && length == GN_SHORT_SEQUENCE) {
        return size == 1;
    }
    const bool wide = inner > GN_MAX_LANES && length > GN_LANE_DEPTH;
    if (size < 4 || gn_is_exact(reducer)) {
        return size < 4 || !(packed && wide);
    }
    // Those that remain round, so a box must hold whole leaves.
    const bool light = gn_state_words(reducer) <= 2 || size == 8;
    if (inner > 1) {
        return !wide && !(packed && light && length > LONG_ROW);
    }
    if (light) {
        return length < (packed || size == 8 ? LONG_ROW / 8 : LONG_ROW);
    }
    return !packed || length < LONG_ROW;
}

static void choose_kernel(fold_pass *fold, const gn_box *box) {
    const fold_round *round = fold->round;
    const gn_plan *plan = round->plan;
    const gn_reduction *reduction = round->reduction;
    gn_kernel_spec *spec = &fold->spec;
    *spec = (gn_kernel_spec){.skeleton = GN_MERGE_PARTIALS,
                             .position_rank = 1,
                             .reducer = reduction->reducer,
                             .element = reduction->element,
                             .result = reduction->result,
                             .inputs = round->map ? plan->inputs : 0,
                             .outputs = plan->outputs};
    for (int i = 0; i < plan->outputs; i++) {
        spec->statistic[i] = reduction->statistic[i];
        spec->form[spec->inputs + i] = gn_describe(&plan->output[i], &plan->whole, GN_INNER, 1);
        spec->form[spec->inputs + i].reused = false;
    }
    if (!round->map) {
        return;
    }
    gn_spec_set_map(spec, round->map);
    choose_packs(fold);
    if (!round->map->definition && prefers_boxes(fold) &&
        gn_choose_boxes(plan, box, reduction->reducer, &fold->boxes) &&
        !(fold->boxes.whole && fold->target.base)) {
        spec->skeleton = GN_FOLD_DENSE;
        spec->constant[0] = fold->boxes.lanes;
        spec->constant[1] = fold->boxes.whole;
        spec->constant[2] = fold->boxes.length;
        spec->min_blocks = DENSE_BLOCKS;
        for (int i = 0; i < plan->inputs; i++) {
            spec->form[i].packing = GN_SCATTERED;
            spec->form[i].reused = false;
        }
    }
}

// A warp's width of threads goes across the inner group, if it has that many. The rest go along
// the sequence, as far as it reaches.
static void choose_span(fold_pass *fold, const int64_t piece[GN_GROUPS]) {
    if (fold->spec.skeleton == GN_FOLD_DENSE) {
        fold->span = (int64_t)fold->boxes.boxing.extent[GN_REDUCED] * fold->boxes.boxing.turns;
        return;
    }
    const int64_t depth = fold->round->map ? GN_LANE_DEPTH : GN_MERGE_DEPTH;
    const int lanes_per_thread = fold->width / fold->columns;
    const int64_t leaves = gn_ceil_div(piece[GN_REDUCED], depth << fold->lane_shift);
    const int wanted = gn_ceil_log2(leaves) + fold->lane_shift - gn_ceil_log2(lanes_per_thread);
    const int across =
        (int)gn_min(gn_ceil_log2(gn_ceil_div(piece[GN_INNER], fold->columns)), WARP_SHIFT);
    fold->y_shift = (int)gn_max(gn_min(wanted, GN_BLOCK_SHIFT - across), 0);
    fold->span = depth * lanes_per_thread << fold->y_shift;
}

static gn_tiling tile_piece(const fold_pass *fold, const int64_t count[GN_GROUPS]) {
    gn_tiling tiling = {.count = {count[GN_OUTER], count[GN_REDUCED], count[GN_INNER]},
                        .y_shift = fold->y_shift,
                        .lane_shift = fold->lane_shift};
    if (fold->spec.skeleton == GN_FOLD_SHORT) {
        tiling.tiles = gn_ceil_div(count[GN_OUTER], GN_BLOCK * GN_BATCH / fold->spec.constant[1]);
        return tiling;
    }
    const int64_t threads = gn_ceil_div(count[GN_INNER], fold->columns);
    tiling.x_shift = (int)gn_min(gn_ceil_log2(threads), GN_BLOCK_SHIFT - fold->y_shift);
    const bool boxed = fold->spec.skeleton == GN_FOLD_DENSE;
    const int32_t *box = fold->boxes.boxing.extent;
    const int64_t inner = boxed ? box[GN_INNER] : fold->columns << tiling.x_shift;
    const int64_t outer = boxed ? box[GN_OUTER] : GN_BLOCK >> (tiling.x_shift + tiling.y_shift);
    tiling.inner_tiles = gn_divisor_for(gn_ceil_div(count[GN_INNER], inner));
    tiling.outer_tiles = gn_divisor_for(gn_ceil_div(count[GN_OUTER], outer));
    const int64_t subtrees = gn_max(gn_ceil_div(count[GN_REDUCED], fold->span), 1);
    tiling.tiles = tiling.inner_tiles.value * tiling.outer_tiles.value * subtrees;
    return tiling;
}

static gn_status launch_fold(const gn_pass *pass, const gn_box *piece, const gn_words *operands,
                             CUstream stream) {
    const fold_pass *fold = pass->context;
    const fold_round *round = fold->round;
    const int64_t outer = piece->begin[GN_OUTER] - pass->box.begin[GN_OUTER];
    const int64_t skipped = piece->begin[GN_REDUCED] - pass->box.begin[GN_REDUCED];
    const int64_t inner = piece->begin[GN_INNER] - pass->box.begin[GN_INNER];
    const gn_partials source = shifted(round->source, piece->begin[GN_OUTER],
                                       piece->begin[GN_REDUCED], piece->begin[GN_INNER]);
    gn_launch launch = {
        .tiling = tile_piece(fold, piece->count),
        .ending = {shifted(fold->target, outer, skipped / fold->span, inner),
                   round->plan->whole.count[GN_REDUCED], round->reduction->ddof,
                   &pass->gpu->flags->found_only_nan},
        .map = round->map ? round->map->parameters : &source,
        .operands = pass->inputs + pass->outputs,
        .operand = operands,
        .elements = round->map ? gn_box_size(piece) : 0,
    };
    if (fold->spec.skeleton == GN_FOLD_DENSE) {
        launch.map = &fold->boxes;
        launch.shared_bytes = fold->boxes.shared_bytes;
    }
    gn_bind_walk(&round->plan->positions, piece->begin[GN_REDUCED], &launch.positions);
    return gn_kernel_launch(pass->gpu, fold->kernel, &launch, stream);
}

static int64_t state_bytes(const fold_round *round) {
    return gn_state_words(round->reduction->reducer) * (int64_t)sizeof(uint64_t);
}

static gn_status take_table(const fold_round *round, const gn_box *box, int64_t subtrees,
                            gn_workspace *memory, gn_partials *table) {
    const int64_t row = box->count[GN_INNER] * state_bytes(round);
    gn_status status = gn_workspace_take(gn_gpu_at(round->call->device),
                                         box->count[GN_OUTER] * subtrees * row, memory);
    *table = (gn_partials){memory->address, {subtrees * row, row, state_bytes(round)}};
    return status;
}

// `table` starts at the box's first result.
static gn_status merge_table(const fold_round *round, const gn_box *box, int64_t subtrees,
                             gn_partials table, gn_partials target) {
    fold_round merge = *round;
    merge.map = NULL;
    merge.source = shifted(table, -box->begin[GN_OUTER], 0, -box->begin[GN_INNER]);
    gn_box states = *box;
    states.begin[GN_REDUCED] = 0;
    states.count[GN_REDUCED] = subtrees;
    return fold_box(&merge, &states, target);
}

// For a box whose partials would not fit: does it as two boxes.
static gn_status fold_halves(const fold_round *round, const gn_box *box, gn_partials target) {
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
    if (group != GN_REDUCED) {
        const gn_partials later =
            shifted(target, group == GN_OUTER ? cut : 0, 0, group == GN_INNER ? cut : 0);
        gn_status status = fold_box(round, &first, target);
        return status ? status : fold_box(round, &second, later);
    }
    gn_workspace memory = {NULL, 0};
    gn_partials table;
    gn_status status = take_table(round, box, 2, &memory, &table);
    status = status ? status : fold_box(round, &first, table);
    status = status ? status : fold_box(round, &second, shifted(table, 0, 1, 0));
    status = status ? status : merge_table(round, box, 2, table, target);
    gn_workspace_release(gn_gpu_at(round->call->device), &memory);
    return status;
}

// Reduces the box to one state for each result. Those go to `target`, which starts at the box's
// first result; or, if it has no base, they are finished into the outputs.
static gn_status fold_box(const fold_round *round, const gn_box *box, gn_partials target) {
    fold_pass fold = {.round = round, .target = target, .width = 1, .columns = 1};
    fold.lane_shift = round->map ? gn_ceil_log2(round->plan->lanes) : 0;
    choose_kernel(&fold, box);

    gn_pass pass = gn_pass_over(round->call, round->plan);
    pass.box = *box;
    pass.inputs = fold.spec.inputs;
    pass.skip_outputs = target.base != NULL;
    pass.launch = launch_fold;
    pass.context = &fold;
    gn_pass_cut(&pass, (int64_t)GN_LANE_DEPTH << fold.lane_shift);
    choose_span(&fold, pass.piece);

    const int64_t subtrees = gn_ceil_div(box->count[GN_REDUCED], fold.span);
    if (subtrees > 1 &&
        gn_box_results(box) * subtrees * state_bytes(round) > round->partial_budget) {
        return fold_halves(round, box, target);
    }
    gn_status status = gn_kernel_get(pass.gpu, &fold.spec,
                                     round->map ? round->map->definition : NULL, &fold.kernel);
    if (status || subtrees <= 1) {
        return status ? status : gn_pass_run(&pass);
    }
    gn_workspace memory = {NULL, 0};
    pass.skip_outputs = true;
    status = take_table(round, box, subtrees, &memory, &fold.target);
    status = status ? status : gn_pass_run(&pass);
    status = status ? status : merge_table(round, box, subtrees, fold.target, target);
    gn_workspace_release(pass.gpu, &memory);
    return status;
}

// Whether the reduced axes lie on both sides of the kept ones, so that a sequence is many short
// runs. An exact reducer can then take the slow axis first, which reads memory straight through.
static bool is_straddled(const fold_round *round) {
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

static gn_status fold_straddled(const fold_round *round) {
    const gn_walk *reduced = &round->plan->input->walk[GN_REDUCED];
    const int64_t rows = reduced->extent[0];
    const int64_t run = reduced->extent[1];
    const int64_t columns = round->plan->whole.count[GN_OUTER] * run;
    gn_operand input = *round->plan->input;
    input.walk[GN_OUTER].rank = 0;
    input.walk[GN_REDUCED].rank = 1;
    input.walk[GN_INNER] =
        (gn_walk){.rank = 1, .extent = {columns}, .stride = {reduced->stride[1]}};
    gn_plan across = *round->plan;
    across.whole = (gn_box){.count = {1, rows, columns}};
    across.lanes = gn_lanes(rows, columns);
    across.input = &input;
    fold_round first = *round;
    first.plan = &across;

    gn_workspace memory = {NULL, 0};
    gn_partials table;
    gn_status status = take_table(round, &round->plan->whole, run, &memory, &table);
    status = status ? status : fold_box(&first, &across.whole, table);
    status = status ? status : merge_table(round, &round->plan->whole, run, table, finished);
    gn_workspace_release(gn_gpu_at(round->call->device), &memory);
    return status;
}

gn_status gn_cuda_run_fold(gn_call *call, const gn_plan *plan, const gn_cuda_map *map,
                           const gn_reduction *reduction) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    gpu->flags->found_only_nan = 0;
    gn_status status = NULL;
    do {
        // Staging takes half of the limit, and the states held by cuts as much as one table.
        const int64_t budget = gn_max(gn_min(gn_workspace_left(gpu) / 5, MAX_PARTIAL_BYTES), 256);
        const fold_round round = {call, plan, reduction, map, {NULL, {0, 0, 0}}, budget};
        status = is_straddled(&round) ? fold_straddled(&round)
                                      : fold_box(&round, &plan->whole, finished);
    } while (gn_workspace_ration(gpu, status));
    if (status || !gn_is_search(reduction->reducer) || !gn_skips_nan(reduction->reducer)) {
        return status;
    }
    status = gn_gpu_drain(gpu);
    return !status && gpu->flags->found_only_nan ? gn_only_nan_failure() : status;
}
