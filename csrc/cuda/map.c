#include "cuda/map.h"

#include "cuda/kernel_launch.h"
#include "cuda/memory.h"
#include "cuda/pipeline.h"

gn_cuda_map gn_cuda_load_map(gn_dtype dtype, bool zero_nan) {
    gn_cuda_map map = {.header = "map/copy.cuh"};
    // A brief call would feel snprintf.
    char *end = stpcpy(stpcpy(map.type, "Load<"), gn_dtype_symbol(dtype));
    stpcpy(end, zero_nan ? ", true>" : ", false>");
    return map;
}

enum {
    TEAM = 32,
    // A warp then covers a patch of four rows, whose sectors suit both directions.
    TRANSPOSING_TEAM = 8,
    FEWEST_TILES_PER_MULTIPROCESSOR = 32,
};

typedef struct {
    gn_kernel *kernel;
    const gn_cuda_map *map;
    int batch;
    int team;
    bool backwards;
    int64_t multiprocessors;
} map_run;

// The threads along a row. Of several rows: as many as leave few of them idle at its end. Of a
// lone one: as few as spread it over the GPU.
static int row_shift(const map_run *run, const gn_box *piece) {
    const int64_t row = piece->count[GN_INNER];
    const bool alone = piece->count[GN_OUTER] == 1;
    const int narrowest = gn_ceil_log2(run->team);
    int shift = run->team == TRANSPOSING_TEAM && !alone ? narrowest : GN_BLOCK_SHIFT;
    for (; shift > narrowest; shift--) {
        const int64_t span = (int64_t)run->batch << shift;
        if (alone ? row >= span * run->multiprocessors : gn_round_up(row, span) <= row + row / 8) {
            break;
        }
    }
    return shift;
}

// A thread's turns: enough to make up a full batch, if that leaves work for every multiprocessor.
static int turn_shift(const map_run *run, const gn_box *piece) {
    const int64_t tiles = gn_box_size(piece) / ((int64_t)GN_BLOCK * run->batch);
    const int64_t fewest = FEWEST_TILES_PER_MULTIPROCESSOR * run->multiprocessors;
    int shift = 0;
    while (run->batch < GN_PACK && run->batch << shift < GN_BATCH &&
           tiles >> (shift + 1) >= fewest) {
        shift++;
    }
    return shift;
}

static gn_status launch_map(const gn_pipeline *pipeline, const gn_box *piece,
                            const gn_words *operands, CUstream stream) {
    static const int64_t one = 1;
    static const gn_walk counting = {.rank = 1, .stride = &one};
    const map_run *run = pipeline->context;
    gn_launch launch = {.map = run->map->parameters,
                        .operands = pipeline->inputs + pipeline->outputs,
                        .operand = operands,
                        .most_blocks = run->map->most_blocks,
                        .elements = gn_box_size(piece)};
    gn_tiling *tiling = &launch.tiling;
    memcpy(tiling->count, piece->count, sizeof tiling->count);
    tiling->backwards = run->backwards;
    tiling->x_shift = row_shift(run, piece);
    tiling->y_shift = turn_shift(run, piece);
    const int64_t span = (int64_t)run->batch << (tiling->x_shift + tiling->y_shift);
    tiling->inner_tiles = gn_divisor_for(gn_ceil_div(piece->count[GN_INNER], span));
    tiling->tiles = tiling->inner_tiles.value *
                    gn_ceil_div(piece->count[GN_OUTER], GN_BLOCK >> tiling->x_shift);
    gn_bind_walk(&counting, piece->begin[GN_INNER], &launch.positions);
    return gn_kernel_launch(pipeline->gpu, run->kernel, &launch, stream);
}

// Packs of 16 bytes at most, so that a warp's stores fill whole sectors. One scattered operand
// makes packs a loss: a warp's accesses would no longer be neighbours.
static int pack_width(const gn_plan *plan, int batch) {
    const gn_operand *operand = plan->input; // the outputs follow
    int width = (int)gn_min(GN_PACK, batch);
    for (int i = 0; i < plan->inputs + plan->outputs; i++) {
        width = (int)gn_min(width, 16 / gn_dtype_size(operand[i].dtype));
    }
    for (int i = 0; i < plan->inputs + plan->outputs; i++) {
        if (gn_packing_of(&operand[i], &plan->whole, GN_INNER, width) == GN_SCATTERED) {
            return 1;
        }
    }
    return width;
}

// Whether one aligned store can write an element of both.
static bool are_pairs(const gn_operand *first, const gn_operand *second) {
    const int64_t size = gn_dtype_size(first->dtype);
    bool are = first->on_gpu && second->on_gpu && gn_is_float(first->dtype) &&
               first->dtype == second->dtype && second->data == first->data + size &&
               (uintptr_t)first->data % (2 * size) == 0;
    for (int group = 0; are && group < GN_GROUPS; group++) {
        const gn_walk *a = &first->walk[group];
        const gn_walk *b = &second->walk[group];
        are = a->rank == b->rank;
        for (int axis = 0; are && axis < a->rank; axis++) {
            are = a->extent[axis] == b->extent[axis] && a->stride[axis] == b->stride[axis] &&
                  a->stride[axis] % (2 * size) == 0;
        }
    }
    return are;
}

gn_status gn_cuda_run_map(gn_call *call, const gn_plan *plan, const gn_cuda_map *map) {
    const int batch = map->most_at_once ? map->most_at_once : GN_BATCH;

    const int width = pack_width(plan, batch);
    const int team = gn_plan_is_transposing(plan) ? TRANSPOSING_TEAM : TEAM;
    gn_kernel_spec spec = {.skeleton = map->skeleton,
                           .constant = {width, batch, team, map->variant},
                           .position_rank = 1,
                           .inputs = plan->inputs,
                           .outputs = plan->outputs};
    gn_spec_set_map(&spec, map);
    for (int i = 0; i < plan->inputs + plan->outputs; i++) {
        spec.form[i] = gn_describe(&plan->input[i], &plan->whole, GN_INNER, width);
        spec.form[i].packing = gn_packing_of(&plan->input[i], &plan->whole, GN_INNER, width);
    }
    for (int i = 1; i < plan->outputs; i++) {
        if (are_pairs(&plan->output[i - 1], &plan->output[i])) {
            spec.form[plan->inputs + i - 1].packing = GN_FIRST_OF_PAIR;
            spec.form[plan->inputs + i].packing = GN_SECOND_OF_PAIR;
        }
    }

    gn_pipeline pipeline = gn_pipeline_over(call, plan);
    map_run run = {.map = map,
                   .batch = batch,
                   .team = team,
                   // What the last map wrote last is still in the second-level cache.
                   .backwards = pipeline.gpu->maps_run++ % 2 == 1,
                   .multiprocessors = pipeline.gpu->info.figures.multiprocessors};
    pipeline.launch = launch_map;
    pipeline.context = &run;
    gn_status status = gn_kernel_get(pipeline.gpu, &spec, map->definition, &run.kernel);
    if (status) {
        return status;
    }
    do {
        gn_pipeline_cut(&pipeline, 1);
        status = gn_pipeline_run(&pipeline);
    } while (gn_workspace_ration(pipeline.gpu, status));
    return status;
}
