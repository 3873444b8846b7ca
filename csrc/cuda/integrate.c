#include "core/formula.h"
#include "cuda/kernel_launch.h"
#include "cuda/memory.h"
#include "cuda/pipeline.h"

#include <stdio.h>

enum {
    WARPS_PER_BLOCK = GN_BLOCK / 32,
    BLOCKS_PER_MULTIPROCESSOR = 2,
    MAX_WORKSPACE_BYTES = 512 << 20,
    WEIGHT_BETWEEN_LOOKS = 16384,
    MOST_TURNS_BETWEEN_LOOKS = 128,
    PROGRESS_STEPS = 100,
};

// An Adaptive of kernels/integrate/adaptive.cuh, up to the integrand's scalars.
typedef struct {
    gn_integration how;
    char *workspace;
    int64_t warps;
    int64_t crew;
    int64_t shared_capacity;
    const volatile int *stop;
    int64_t turns_between_looks;
} adaptive_head;

typedef struct {
    const gn_integral_job *job;
    adaptive_head head;
    gn_kernel *kernel;
} integral_run;

// With no scalars, the integrand still takes up a word.
static int adaptive_bytes(const gn_formula *formula) {
    return (int)(sizeof(adaptive_head) + gn_max(formula->scalars, 1) * sizeof(gn_bits));
}

static gn_status launch_batch(const gn_pipeline *pipeline, const gn_box *piece,
                              const gn_words *operands, CUstream stream) {
    const integral_run *run = pipeline->context;
    const gn_formula_job *integrand = &run->job->integrand;
    char adaptive[adaptive_bytes(integrand->formula)];
    memcpy(adaptive, &run->head, sizeof run->head);
    memcpy(adaptive + sizeof run->head, integrand->scalars,
           integrand->formula->scalars * sizeof(gn_bits));
    gn_launch launch = {.map = adaptive,
                        .operands = pipeline->inputs + pipeline->outputs,
                        .operand = operands,
                        .elements = gn_box_size(piece),
                        .stops_itself = true};
    launch.tiling.count[GN_INNER] = piece->count[GN_INNER];
    launch.tiling.tiles = gn_ceil_div(run->head.warps, WARPS_PER_BLOCK);
    return gn_kernel_launch(pipeline->gpu, run->kernel, &launch, stream);
}

static gn_status get_kernel(gn_gpu *gpu, const gn_plan *plan, const gn_formula *formula,
                            gn_kernel **kernel) {
    gn_cuda_map map = {.header = "map/formula.cuh",
                       .parameter_bytes = adaptive_bytes(formula),
                       .min_blocks = BLOCKS_PER_MULTIPROCESSOR};
    (void)snprintf(map.type, sizeof map.type, "Adaptive<%s>", formula->cuda_type);
    gn_kernel_spec spec = {.skeleton = GN_INTEGRATE_BATCH,
                           .constant = {formula->outputs},
                           .position_rank = 1,
                           .inputs = plan->inputs,
                           .outputs = plan->outputs};
    gn_spec_set_map(&spec, &map);
    for (int i = 0; i < plan->inputs + plan->outputs; i++) {
        spec.form[i] = gn_describe(&plan->input[i], &plan->whole, GN_INNER, 1);
        spec.form[i].reused = false;
    }
    return gn_kernel_get(gpu, &spec, formula->cuda_definition, kernel);
}

static gn_status run_batch(gn_call *call, const gn_plan *plan, integral_run *run) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    const gn_integration *how = &run->head.how;
    const int64_t count = plan->whole.count[GN_INNER];
    const int64_t bytes = gn_integral_bytes(how, gn_panel_capacity(how));
    const int64_t affordable = gn_min(gn_workspace_left(gpu) / 2, MAX_WORKSPACE_BYTES) / bytes;
    const int64_t resident =
        (int64_t)gpu->info.figures.multiprocessors * BLOCKS_PER_MULTIPROCESSOR * WARPS_PER_BLOCK;
    run->head.warps = gn_max(gn_min(gn_min(resident, affordable), count), 1);
    run->head.shared_capacity =
        (bytes / GN_CREW - gn_integral_bytes(how, 0) - 128) / gn_panel_bytes(how);
    const bool can_share = run->head.shared_capacity >= gn_least_capacity(how);
    run->head.crew = can_share && count >= GN_CREW * run->head.warps ? GN_CREW : 1;

    gn_workspace memory = {NULL, 0};
    gn_status status = gn_workspace_take(gpu, run->head.warps * bytes, &memory);
    if (!status) {
        run->head.workspace = memory.address;
        gn_pipeline pipeline = gn_pipeline_over(call, plan);
        pipeline.launch = launch_batch;
        pipeline.context = run;
        gn_pipeline_cut(&pipeline, 1);
        if (call->token && call->token->shown) { // the host sees progress only between pieces
            const int64_t step =
                gn_ceil_pow2(gn_max(count / PROGRESS_STEPS, 2L * GN_CREW * run->head.warps));
            pipeline.piece[GN_INNER] = gn_min(pipeline.piece[GN_INNER], step);
        }
        status = gn_pipeline_run(&pipeline);
    }
    gn_workspace_release(gpu, &memory);
    return status;
}

gn_status gn_cuda_integrate(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_integral_job *job = arguments;
    const gn_formula *formula = job->integrand.formula;
    gn_gpu *gpu = gn_gpu_at(call->device);
    const int64_t turns =
        gn_min(WEIGHT_BETWEEN_LOOKS / (formula->weight + 1), MOST_TURNS_BETWEEN_LOOKS);
    integral_run run = {
        .job = job,
        .head = {.how = job->how, .stop = &gpu->flags->stop, .turns_between_looks = turns}};
    gn_status status = get_kernel(gpu, plan, formula, &run.kernel);
    if (status) {
        return status;
    }
    call->options.cpu_threads = 1; // launches share the workspace, so they go on one stream
    do {
        status = run_batch(call, plan, &run);
    } while (gn_workspace_ration(gpu, status));
    return status;
}
