#include "cuda/map.h"

#include "cuda/pipeline.h"

#include <stdio.h>

gn_cuda_map gn_cuda_load_map(gn_dtype dtype, bool zero_nan) {
    gn_cuda_map map = {.header = "copy.cuh"};
    (void)snprintf(map.type, sizeof map.type, "Load<%s, %s>", gn_dtype_symbol(dtype),
                   zero_nan ? "true" : "false");
    return map;
}

typedef struct {
    CUfunction kernel;
    const gn_cuda_map *map;
    int batch;
} map_run;

static gn_status launch_map(const gn_pass *pass, const gn_box *piece, const gn_words *operands,
                            CUstream stream) {
    static const gn_walk counting = {.rank = 1, .stride = {1}};
    const map_run *run = pass->context;
    gn_launch launch = {
        .map = run->map->parameters, .operands = pass->inputs + pass->outputs, .operand = operands};
    launch.tiling.count[GN_INNER] = piece->count[GN_INNER];
    launch.tiling.tiles = gn_ceil_div(piece->count[GN_INNER], (int64_t)GN_BLOCK * run->batch);
    gn_bind_walk(&counting, piece->begin[GN_INNER], &launch.positions);
    return gn_kernel_launch(pass->gpu, run->kernel, &launch, stream);
}

// Packs of 16 bytes at most, so that a warp's stores fill whole sectors.
static int pack_width(const gn_plan *plan, int batch) {
    int64_t widest = gn_dtype_size(plan->output[0].dtype);
    for (int i = 0; i < plan->inputs; i++) {
        widest = gn_max(widest, gn_dtype_size(plan->input[i].dtype));
    }
    const int width = (int)gn_min(gn_min(GN_PACK, 16 / widest), batch);
    return gn_describe(plan->output, &plan->whole, GN_INNER, width).packing == GN_PACKED ? width
                                                                                         : 1;
}

gn_status gn_cuda_run_map(gn_call *call, const gn_plan *plan, const gn_cuda_map *map, int batch) {
    gn_kernel_spec spec = {.skeleton = GN_MAP_ELEMENTS,
                           .width = pack_width(plan, batch),
                           .shape = batch,
                           .position_rank = 1,
                           .inputs = plan->inputs,
                           .outputs = plan->outputs};
    gn_spec_set_map(&spec, map);
    for (int i = 0; i < plan->inputs; i++) {
        spec.input[i] = gn_describe(&plan->input[i], &plan->whole, GN_INNER, spec.width);
    }
    for (int i = 0; i < plan->outputs; i++) {
        spec.output[i] = gn_describe(&plan->output[i], &plan->whole, GN_INNER, spec.width);
    }

    map_run run = {.map = map, .batch = batch};
    gn_pass pass = gn_pass_over(call, plan);
    pass.launch = launch_map;
    pass.context = &run;
    gn_pass_cut(&pass, 1);
    gn_status status = gn_kernel_get(pass.gpu, &spec, &run.kernel);
    return status ? status : gn_pass_run(&pass);
}
