// kernels/scan/scan.cuh has the other half.
#include "cuda/formula.h"
#include "cuda/kernel_launch.h"
#include "cuda/memory.h"
#include "cuda/pipeline.h"

enum {
    LEAF_SHIFT = 4, // of the runs in a leaf
    // With fewer blocks for each multiprocessor, it is faster to read the values twice.
    FEWEST_BLOCKS = 2,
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

static gn_status launch_scan(const gn_pipeline *pipeline, const gn_box *piece,
                             const gn_words *operands, CUstream stream) {
    const scan_run *run = pipeline->context;
    gn_scan_pass pass = run->pass;
    pass.begin = piece->begin[GN_REDUCED];
    if (pass.carries) {
        pass.carries += piece->begin[GN_OUTER] * pass.carried_inner + piece->begin[GN_INNER];
    }
    gn_bits words[gn_wrapped_words(run->values, sizeof pass)];
    gn_wrap_scalars(run->values, &pass, sizeof pass, words);
    gn_launch launch = {.tiling = tiling_for(piece, run->is_along, pipeline->box.count[GN_REDUCED]),
                        .map = words,
                        .operands = pipeline->inputs + pipeline->outputs,
                        .operand = operands,
                        .elements = gn_box_size(piece) / (pass.totals ? 2 : 1)};
    launch.tiling.tiles *= pass.totals ? pass.chunks : 1;
    return gn_kernel_launch(pipeline->gpu, run->kernel, &launch, stream);
}

static bool is_resident(const gn_plan *plan) {
    bool is = true;
    for (int i = 0; i < plan->inputs + plan->outputs; i++) {
        is &= plan->input[i].on_gpu; // the outputs follow
    }
    return is;
}

// Pieces that cut the sequences run in turn, and each leaves its carries for the next.
static gn_status run_pieces(gn_pipeline *pipeline, scan_run *run, bool in_chunks) {
    const gn_box *whole = &pipeline->box;
    gn_pipeline_cut(pipeline, GN_SHORTEST_CHUNK);
    const bool is_cut = pipeline->piece[GN_REDUCED] < whole->count[GN_REDUCED];
    pipeline->streams = is_cut ? 1 : pipeline->streams;
    const int64_t bytes = in_chunks ? run->pass.chunks * (int64_t)sizeof(gn_running)
                                    : is_cut * (int64_t)sizeof(gn_scan_carry);
    gn_workspace room = {NULL, 0};
    gn_status status =
        bytes ? gn_workspace_take(pipeline->gpu, bytes * gn_box_results(whole), &room) : NULL;
    run->pass.totals = in_chunks ? (gn_running *)room.address : NULL;
    run->pass.carries = is_cut ? (gn_scan_carry *)room.address : NULL;
    if (!status && in_chunks) {
        run->pass.phase = GN_SCAN_TOTALS;
        status = gn_pipeline_run(pipeline);
    }
    run->pass.phase = in_chunks ? GN_SCAN_CHUNK : GN_SCAN_WHOLE;
    status = status ? status : gn_pipeline_run(pipeline);
    gn_workspace_release(pipeline->gpu, &room);
    return status;
}

gn_status gn_cuda_scan(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_scan_job *job = arguments;
    const gn_box *whole = &plan->whole;
    const int64_t length = whole->count[GN_REDUCED];
    scan_run run = {
        .values = &job->values,
        .is_along = whole->count[GN_INNER] == 1 && length > GN_SCAN_RUN,
        .pass = {.carried_inner = whole->count[GN_INNER], .chunk = gn_scan_chunk(length)}};
    run.pass.chunks = gn_ceil_div(length, run.pass.chunk);

    gn_cuda_map map = gn_formula_map(&job->values, plan);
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
    if (status || pipeline.gpu->wanted) {
        return status;
    }
    const bool in_chunks = run.pass.chunks > 1 && is_resident(plan) &&
                           tiling_for(whole, run.is_along, length).tiles <
                               (int64_t)FEWEST_BLOCKS * pipeline.gpu->info.figures.multiprocessors;
    do {
        status = run_pieces(&pipeline, &run, in_chunks);
    } while (gn_workspace_ration(pipeline.gpu, status));
    return status;
}
