// kernels/scan/scan.cuh has the other half.
#include "cuda/formula.h"
#include "cuda/kernel_launch.h"
#include "cuda/memory.h"
#include "cuda/pipeline.h"

enum {
    LEAF_SHIFT = 4, // of the runs in a leaf
    // With fewer tiles for each multiprocessor, a block takes only one chunk. Across the sequences
    // that means reading the values twice.
    FEWEST_ALONG = 16,
    FEWEST_ACROSS = 2,
    MOST_AT_ONCE = 8,
    LIGHT_WEIGHT = 128,
    LIGHT_BLOCKS = 4, // on a multiprocessor
    HEAVY_BLOCKS = 2,
};

typedef struct {
    gn_kernel *kernel;
    const gn_formula_job *values;
    bool is_along;
    gn_scan_pass pass;
} scan_run;

// A tile has a leaf of each sequence at least, unless they are shorter than that.
static gn_tiling tiling_for(const gn_box *piece, bool is_along, int64_t length) {
    const int64_t sequences = gn_box_results(piece);
    const int longest = (int)gn_min(gn_ceil_log2(gn_ceil_div(length, GN_SCAN_RUN)), GN_BLOCK_SHIFT);
    const int across = (int)gn_max(LEAF_SHIFT, GN_BLOCK_SHIFT - gn_ceil_log2(sequences));
    gn_tiling tiling = {.y_shift = is_along ? longest : (int)gn_min(longest, across),
                        .inner_tiles = gn_divisor_for(piece->count[GN_INNER])};
    memcpy(tiling.count, piece->count, sizeof tiling.count);
    tiling.x_shift = GN_BLOCK_SHIFT - tiling.y_shift;
    tiling.tiles = gn_ceil_div(sequences, 1 << tiling.x_shift);
    tiling.outer_tiles = gn_divisor_for(tiling.tiles);
    return tiling;
}

static int64_t link_bytes(const gn_box *box, int64_t length) {
    const int64_t links = 1 + gn_box_results(box) * gn_ceil_div(length, GN_SCAN_CHUNK);
    return links * (int64_t)sizeof(gn_scan_link);
}

static gn_status launch_scan(const gn_pipeline *pipeline, const gn_box *piece,
                             const gn_words *operands, CUstream stream) {
    const scan_run *run = pipeline->context;
    gn_scan_pass pass = run->pass;
    pass.goes_on = piece->begin[GN_REDUCED] > 0;
    pass.chunks = gn_ceil_div(piece->count[GN_REDUCED], GN_SCAN_CHUNK);
    if (pass.carries) {
        pass.carries += piece->begin[GN_OUTER] * pass.all_inner + piece->begin[GN_INNER];
    }
    gn_bits words[gn_wrapped_words(run->values, sizeof pass)];
    gn_wrap_scalars(run->values, &pass, sizeof pass, words);
    gn_launch launch = {.tiling = tiling_for(piece, run->is_along, pipeline->box.count[GN_REDUCED]),
                        .map = words,
                        .operands = pipeline->inputs + pipeline->outputs,
                        .operand = operands,
                        .elements = gn_box_size(piece)};
    gn_status status = NULL;
    if (pass.links) {
        launch.tiling.tiles *= pass.chunks;
        const int64_t bytes = link_bytes(&pipeline->box, piece->count[GN_REDUCED]);
        status = gn_check(gn_driver.cuMemsetD8Async((CUdeviceptr)pass.links, 0, bytes, stream),
                          "clearing memory");
    }
    return status ? status : gn_kernel_launch(pipeline->gpu, run->kernel, &launch, stream);
}

// Pieces that cut the sequences run in turn, and each leaves its carries for the next.
static gn_status run_pieces(gn_pipeline *pipeline, scan_run *run) {
    gn_gpu *gpu = pipeline->gpu;
    const gn_box *whole = &pipeline->box;
    gn_pipeline_cut(pipeline, GN_SCAN_CHUNK);
    const int64_t length = pipeline->piece[GN_REDUCED];
    const bool is_cut = length < whole->count[GN_REDUCED];
    pipeline->streams = is_cut ? 1 : pipeline->streams;
    const int64_t fewest =
        (int64_t)(run->is_along ? FEWEST_ALONG : FEWEST_ACROSS) * gpu->info.figures.multiprocessors;
    const bool is_chained = length > GN_SCAN_CHUNK && pipeline->streams == 1 &&
                            tiling_for(whole, run->is_along, length).tiles < fewest &&
                            4 * link_bytes(whole, length) < gn_workspace_left(gpu);
    const int64_t links = is_chained ? link_bytes(whole, length) : 0;
    const int64_t carries = is_cut ? gn_box_results(whole) * (int64_t)sizeof(gn_running) : 0;
    gn_workspace room = {NULL, 0};
    gn_status status = links + carries ? gn_workspace_take(gpu, links + carries, &room) : NULL;
    if (!status) {
        run->pass.links = is_chained ? (gn_scan_link *)room.address : NULL;
        run->pass.carries = is_cut ? (gn_running *)(room.address + links) : NULL;
        status = gn_pipeline_run(pipeline);
    }
    gn_workspace_release(gpu, &room);
    return status;
}

gn_status gn_cuda_scan(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_scan_job *job = arguments;
    const gn_box *whole = &plan->whole;
    const int64_t length = whole->count[GN_REDUCED];
    scan_run run = {.values = &job->values,
                    .is_along = whole->count[GN_INNER] == 1 && length > GN_SCAN_RUN,
                    .pass = {.all_inner = whole->count[GN_INNER]}};

    gn_cuda_map map = gn_formula_map(&job->values, plan);
    map.most_at_once = (int)gn_min(map.most_at_once, MOST_AT_ONCE);
    map.min_blocks = job->values.formula->weight > LIGHT_WEIGHT ? HEAVY_BLOCKS : LIGHT_BLOCKS;
    map.parameter_bytes = gn_wrapped_words(&job->values, sizeof run.pass) * (int)sizeof(gn_bits);
    gn_kernel_spec spec = {
        .skeleton = GN_SCAN_SEQUENCES,
        .constant = {job->op, plan->output->dtype, map.most_at_once, run.is_along},
        .position_rank = 1,
        .inputs = plan->inputs,
        .outputs = plan->outputs};
    gn_spec_set_map(&spec, &map);
    for (int i = 0; i < plan->inputs + plan->outputs; i++) {
        spec.form[i] = gn_describe(&plan->input[i], whole, GN_REDUCED, 1);
        spec.form[i].reused |= i < plan->inputs && !run.is_along; // a line may serve several turns
    }
    gn_pipeline pipeline = gn_pipeline_over(call, plan);
    pipeline.launch = launch_scan;
    pipeline.context = &run;
    pipeline.keeps_reduced = true;
    gn_status status = gn_kernel_get(pipeline.gpu, &spec, map.definition, &run.kernel);
    if (status || pipeline.gpu->rehearses) {
        return status;
    }
    do {
        status = run_pieces(&pipeline, &run);
    } while (gn_workspace_ration(pipeline.gpu, status));
    return status;
}
