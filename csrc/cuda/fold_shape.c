#include "cuda/fold_shape.h"

enum {
    WARP_SHIFT = 5,
    DENSE_BLOCKS = 5, // on a multiprocessor
    LONG_ROW = 4096,
};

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
static int loads_in_flight(const gn_fold_pass *fold, int group) {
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

static void choose_packs(gn_fold_pass *fold) {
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
static bool prefers_boxes(const gn_fold_pass *fold) {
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
        const bool busy = !packed && size == 4 && (!light || plan->inputs > 1);
        return wide ? busy && inner <= GN_BLOCK : !(packed && light && length > LONG_ROW);
    }
    if (light) {
        return length < (packed || size == 8 ? LONG_ROW / 8 : LONG_ROW);
    }
    return !packed || length < LONG_ROW;
}

void gn_choose_fold_kernel(gn_fold_pass *fold, const gn_box *box) {
    const gn_fold_round *round = fold->round;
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
void gn_choose_fold_span(gn_fold_pass *fold, const int64_t piece[GN_GROUPS]) {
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

gn_tiling gn_tile_fold_piece(const gn_fold_pass *fold, const int64_t count[GN_GROUPS]) {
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
