#include "cuda/reduction_shape.h"

enum {
    WARP_SHIFT = 5,
    WARP = 1 << WARP_SHIFT,
    DENSE_BLOCKS = 5, // on a multiprocessor
    SHORT_ROW = 64,
    MIDDLING_ROW = 512,
    LONG_ROW = 4096,
    MANY_SEQUENCES = 256,
    SEQUENCES_TO_FILL = 1 << 16, // a GPU, with a thread each
    FEWEST_TO_SPREAD = 1 << 19,
    FEWEST_TO_FILL = 1 << 22,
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

static bool is_built_in(const gn_reduce_step *step) {
    return !step->round->map->definition;
}

// For a thread whose elements do not come in packs.
static gn_lane_share share_without_packs(const gn_reduce_step *step, const gn_box *box) {
    const gn_plan *plan = step->round->plan;
    // Staged inputs come in pieces, which may hold fewer leaves.
    bool resident = is_built_in(step) && gn_box_size(box) >= GN_FEWEST_TO_TUNE;
    for (int i = 0; i < plan->inputs; i++) {
        resident = resident && plan->input[i].on_gpu;
    }
    if (resident && plan->lanes == 1 && box->count[GN_REDUCED] >= 4L * GN_LANE_DEPTH) {
        return GN_FOUR_LEAVES;
    }
    const bool worth_its_merges =
        gn_state_words(step->spec.reducer) == 1 || plan->input->walk[GN_REDUCED].rank > 1;
    return resident && plan->lanes == GN_MAX_LANES && worth_its_merges ? GN_SPREAD_LANES
                                                                       : GN_ONE_PACK;
}

// Whether the sequences are short runs that lie among each other. A block then takes as many as it
// can, and reads them through its cache.
static bool shares_sectors(const gn_reduce_step *step) {
    return step->share == GN_SPREAD_LANES && step->round->plan->input->walk[GN_REDUCED].rank > 1 &&
           step->round->plan->whole.count[GN_OUTER] > 1;
}

// The loads that a thread keeps in flight, and the blocks that a multiprocessor should hold. Left
// to itself, the assembler saves registers by waiting for each load.
static void choose_depth(gn_reduce_step *step, int at_once) {
    const gn_plan *plan = step->round->plan;
    const bool wide = is_built_in(step) && gn_dtype_size(plan->input->dtype) == 8;
    const bool large_states = gn_state_words(step->spec.reducer) > 2;
    int loads = 16;
    int blocks = 3;
    if (step->width > 1) {
        loads = 8 >> (wide + large_states);
    } else if (step->share == GN_FOUR_LEAVES && !wide && !large_states) {
        loads = 32;
        blocks = 2;
    }
    step->spec.constant[2] = (int)gn_max(gn_min(loads / plan->inputs, at_once / step->width), 1);
    if (is_built_in(step)) {
        step->spec.min_blocks = blocks;
    }
}

// A thread with packs takes 128 elements. Shorter reductions are over too soon for that to matter.
static bool packs_leave_gpu_idle(const gn_reduce_step *step) {
    const int64_t elements = gn_box_size(&step->round->plan->whole);
    return !is_built_in(step) && elements >= FEWEST_TO_SPREAD && elements < FEWEST_TO_FILL;
}

static void choose_packs(gn_reduce_step *step, const gn_box *box) {
    const gn_plan *plan = step->round->plan;
    const gn_cuda_map *map = step->round->map;
    gn_kernel_spec *spec = &step->spec;
    const int group = plan->whole.count[GN_INNER] == 1 ? GN_REDUCED : GN_INNER;
    const int at_once = map->most_at_once ? map->most_at_once : GN_LANE_DEPTH;
    const bool one_lane = group == GN_REDUCED && plan->lanes == 1;
    const bool is_short = one_lane && at_once >= GN_BATCH;
    const gn_lane_share unpacked = share_without_packs(step, box);
    // A variance's partial states are so large that having fewer gains more than packs do.
    const bool spurns_packs = unpacked == GN_FOUR_LEAVES &&
                              gn_state_words(spec->reducer) == GN_STATE_WORDS &&
                              gn_dtype_size(plan->input->dtype) == 4;
    const bool can_pack = is_short || (!one_lane && !spurns_packs && at_once >= GN_PACK &&
                                       !packs_leave_gpu_idle(step));
    const int packed = can_pack ? packed_width(plan, group, is_short || group == GN_INNER) : 1;

    step->share = packed > 1 ? GN_ONE_PACK : unpacked;
    step->width = step->share == GN_SPREAD_LANES ? GN_PACK : packed;
    step->columns = group == GN_INNER ? step->width : 1;
    spec->skeleton = is_short ? GN_REDUCE_SHORT : GN_REDUCE_LONG;
    spec->constant[0] = step->width;
    if (is_short) {
        spec->constant[1] = (int)gn_max(gn_ceil_pow2(plan->whole.count[GN_REDUCED]), GN_PACK);
    } else {
        spec->constant[1] = group;
        spec->constant[3] = step->share;
        choose_depth(step, at_once);
    }
    for (int i = 0; i < plan->inputs; i++) {
        spec->form[i] = gn_describe(&plan->input[i], &plan->whole, group, packed);
        spec->form[i].reused |= shares_sectors(step);
    }
}

// Whether a second warp across so many columns would be at least half idle.
static bool suits_half_warps(int64_t columns) {
    return columns > WARP && columns <= WARP + WARP / 2;
}

// From benchmarks/sweep.py. Elements of four bytes or more load well enough without shared memory
// where they come in packs, or in long rows, or where a warp lies across the sequences.
static bool prefers_boxes(const gn_reduce_step *step) {
    const gn_plan *plan = step->round->plan;
    const gn_reducer reducer = step->spec.reducer;
    const int64_t size = gn_dtype_size(plan->input[0].dtype);
    const int64_t length = plan->whole.count[GN_REDUCED];
    const int64_t inner = plan->whole.count[GN_INNER];
    const bool packed = step->width > 1;
    if (packed && inner == 1 && length == GN_SHORT_SEQUENCE) {
        return size == 1;
    }
    if (size < 4 || length <= GN_SHORT_SEQUENCE) {
        return true;
    }
    if (inner > GN_MAX_LANES / 2) {
        return false;
    }
    const bool adds = gn_state_words(reducer) == 1;
    if (gn_is_exact(reducer) && !adds) {
        return true;
    }
    if (packed) {
        return length <= (size == 4 ? MIDDLING_ROW : SHORT_ROW);
    }
    if (length < (size == 8 && adds && inner == 1 ? 2 * SHORT_ROW : LONG_ROW)) {
        return true;
    }
    // Up to half of such a warp is idle, which only the lightest work can afford.
    return size == 4 && inner > GN_SHORT_SEQUENCE &&
           (adds ? plan->inputs > 1 : !suits_half_warps(inner));
}

static bool suits_one_thread_each(const gn_reduce_step *step, const gn_box *box) {
    const gn_plan *plan = step->round->plan;
    bool suits = !is_built_in(step) && gn_is_exact(step->spec.reducer) && !step->target.base &&
                 box->count[GN_OUTER] >= SEQUENCES_TO_FILL && box->count[GN_INNER] == 1 &&
                 box->count[GN_REDUCED] > 0 && box->count[GN_REDUCED] <= LONG_ROW;
    for (int i = 0; i < plan->inputs; i++) {
        const gn_operand *input = &plan->input[i];
        suits = suits && input->on_gpu && gn_is_broadcast(input, &plan->whole);
    }
    return suits;
}

static void choose_serial(gn_reduce_step *step) {
    const gn_plan *plan = step->round->plan;
    step->spec.skeleton = GN_REDUCE_SERIAL;
    for (int i = 0; i < plan->inputs; i++) {
        step->spec.form[i] = gn_describe(&plan->input[i], &plan->whole, GN_REDUCED, 1);
        step->spec.form[i].packing = gn_packing_of(&plan->input[i], &plan->whole, GN_REDUCED, 1);
    }
}

void gn_choose_reduce_kernel(gn_reduce_step *step, const gn_box *box) {
    const gn_reduce_round *round = step->round;
    const gn_plan *plan = round->plan;
    const gn_reduction *reduction = round->reduction;
    gn_kernel_spec *spec = &step->spec;
    *spec = (gn_kernel_spec){.skeleton = GN_MERGE_PARTIALS,
                             .position_rank = 1,
                             .reducer = reduction->reducer,
                             .element = reduction->element,
                             .result = reduction->result,
                             .sums = reduction->sums,
                             .inputs = round->map ? plan->inputs : 0,
                             .outputs = plan->outputs};
    for (int i = 0; i < (reduction->sums ? 1 : plan->outputs); i++) {
        spec->statistic[i] = reduction->statistic[i];
    }
    for (int i = 0; i < plan->outputs; i++) {
        spec->form[spec->inputs + i] = gn_describe(&plan->output[i], &plan->whole, GN_INNER, 1);
        spec->form[spec->inputs + i].reused = false;
    }
    if (!round->map) {
        spec->map_bytes = sizeof(gn_partials);
        return;
    }
    gn_spec_set_map(spec, round->map);
    if (gn_is_search(spec->reducer) && plan->positions.rank > 1) {
        spec->position_rank = plan->positions.rank;
    }
    if (suits_one_thread_each(step, box)) {
        choose_serial(step);
        return;
    }
    choose_packs(step, box);
    if (is_built_in(step) && prefers_boxes(step) &&
        gn_choose_boxes(plan, box, reduction->reducer, &step->boxes) &&
        !(step->boxes.sharing != GN_STRANDS && step->target.base)) {
        spec->skeleton = GN_REDUCE_DENSE;
        spec->map_bytes = (int)gn_round_up(sizeof(gn_dense_tiling) + 1, sizeof(int64_t));
        spec->constant[0] = step->boxes.lanes;
        spec->constant[1] = step->boxes.sharing;
        spec->constant[2] = step->boxes.length;
        spec->constant[3] = 0;
        // Merging variances keeps few threads busy, so one more block pays for its fewer registers.
        spec->min_blocks =
            DENSE_BLOCKS + (spec->reducer == GN_MOMENTS && box->count[GN_INNER] == 1);
        for (int i = 0; i < plan->inputs; i++) {
            spec->form[i].packing = step->boxes.in_words ? GN_PACKED : GN_SCATTERED;
            spec->form[i].reused = false;
        }
    }
}

// Whether a warp would read so little of each row that the sectors at its ends, which other blocks
// read again, hold up a sum. Larger states lose more by the partials that wider blocks add.
static bool suits_two_warps(const gn_reduce_step *step, int64_t columns) {
    const gn_plan *plan = step->round->plan;
    return step->share == GN_FOUR_LEAVES && columns > 4L * WARP && plan->inputs == 1 &&
           gn_dtype_size(plan->input->dtype) == 4 && gn_state_words(step->spec.reducer) == 1;
}

// About a warp's width of threads goes across the inner group, if it has that many. The rest go
// along the sequence, as far as it reaches.
void gn_choose_reduce_span(gn_reduce_step *step, const int64_t piece[GN_GROUPS]) {
    if (step->spec.skeleton == GN_REDUCE_DENSE) {
        step->span = (int64_t)step->boxes.dense.extent[GN_REDUCED] * step->boxes.dense.turns;
        return;
    }
    if (step->spec.skeleton == GN_REDUCE_SERIAL) {
        step->span = LONG_ROW;
        return;
    }
    const int64_t leaves_per_thread = step->share == GN_FOUR_LEAVES ? 4 : 1;
    const int64_t depth = step->round->map ? GN_LANE_DEPTH * leaves_per_thread : GN_MERGE_DEPTH;
    const int lanes_per_thread = step->width / step->columns;
    const int leaf_shift = step->lane_shift - gn_ceil_log2(lanes_per_thread);
    const int64_t length = piece[GN_REDUCED];
    const int wanted = gn_ceil_log2(gn_ceil_div(length, depth << step->lane_shift)) + leaf_shift;
    const int64_t threads = gn_ceil_div(piece[GN_INNER], step->columns);
    const int widest = WARP_SHIFT - suits_half_warps(threads) + suits_two_warps(step, threads);
    const int across = (int)gn_min(gn_ceil_log2(threads), widest);
    int y_shift = (int)gn_max(gn_min(wanted, GN_BLOCK_SHIFT - across), 0);

    // With many sequences a block can take several, rather than be mostly idle at the end of one.
    const int64_t strand = depth * lanes_per_thread;
    while (step->round->map && across == 0 && y_shift > gn_max(leaf_shift, WARP_SHIFT)) {
        const bool idles = gn_round_up(length, strand << y_shift) > length + length / 16;
        const bool interleaved = shares_sectors(step) && piece[GN_OUTER] > GN_BLOCK >> y_shift;
        if (!interleaved && !(idles && piece[GN_OUTER] >= MANY_SEQUENCES)) {
            break;
        }
        y_shift--;
    }
    step->y_shift = y_shift;
    step->span = strand << y_shift;
}

gn_tiling gn_tile_reduce_piece(const gn_reduce_step *step, const int64_t count[GN_GROUPS]) {
    gn_tiling tiling = {.count = {count[GN_OUTER], count[GN_REDUCED], count[GN_INNER]},
                        .y_shift = step->y_shift,
                        .lane_shift = step->lane_shift};
    if (step->spec.skeleton == GN_REDUCE_SHORT) {
        tiling.tiles = gn_ceil_div(count[GN_OUTER], GN_BLOCK * GN_BATCH / step->spec.constant[1]);
        return tiling;
    }
    if (step->spec.skeleton == GN_REDUCE_SERIAL) {
        tiling.tiles = gn_ceil_div(count[GN_OUTER], GN_BLOCK);
        return tiling;
    }
    const int64_t threads = gn_ceil_div(count[GN_INNER], step->columns);
    tiling.x_shift = (int)gn_min(gn_ceil_log2(threads), GN_BLOCK_SHIFT - step->y_shift);
    const bool is_dense = step->spec.skeleton == GN_REDUCE_DENSE;
    const int32_t *box = step->boxes.dense.extent;
    const int64_t inner = is_dense ? box[GN_INNER] : step->columns << tiling.x_shift;
    const int64_t outer = is_dense ? box[GN_OUTER] : GN_BLOCK >> (tiling.x_shift + tiling.y_shift);
    tiling.inner_tiles = gn_divisor_for(gn_ceil_div(count[GN_INNER], inner));
    tiling.outer_tiles = gn_divisor_for(gn_ceil_div(count[GN_OUTER], outer));
    const int64_t subtrees = gn_max(gn_ceil_div(count[GN_REDUCED], step->span), 1);
    tiling.tiles = tiling.inner_tiles.value * tiling.outer_tiles.value * subtrees;
    return tiling;
}

bool gn_reduce_reads_once(const gn_reduce_step *step) {
    const gn_kernel_spec *spec = &step->spec;
    return spec->skeleton == GN_REDUCE_LONG && spec->inputs == 1 && is_built_in(step) &&
           spec->form[0].packing == GN_PACKED && !spec->form[0].reused &&
           step->round->plan->lanes == GN_MAX_LANES;
}
