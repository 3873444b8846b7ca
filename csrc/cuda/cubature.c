// kernels/integrate/cubature.cuh has the other half. The regions never leave the GPU: a round
// uploads its orders, and downloads their tallies.
#include "core/cubature.h"

#include "cuda/formula.h"
#include "cuda/kernel_launch.h"
#include "cuda/memory.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    WARPS_PER_BLOCK = GN_BLOCK / 32,
    BLOCKS_PER_MULTIPROCESSOR = 2,
};

static const double weight_per_second = 5e10; // of one multiprocessor

// A Cubature of the kernel's, up to the integrand's scalars.
typedef struct {
    gn_rule rule;
    gn_tile_order *orders;
    gn_tile_tally *tallies;
    double *source;
    double *target;
} cubature_head;

typedef struct {
    gn_gpu *gpu;
    const gn_cubature *how;
    gn_kernel *kernel;
    cubature_head head;
    double *arena[2];
    gn_bits *arguments; // of the group's members
} cubature_run;

static CUresult upload(const cubature_run *run, void *to, const void *from, int64_t bytes) {
    run->gpu->stream_busy = true;
    return gn_driver.cuMemcpyHtoDAsync((CUdeviceptr)to, from, bytes, run->gpu->stream);
}

// The driver has read pageable memory when a copy from it returns.
static gn_status upload_arguments(const cubature_run *run, const gn_cubature_round *round) {
    const gn_plan *plan = run->how->plan;
    const int64_t bytes = round->members * plan->inputs * (int64_t)sizeof(gn_bits);
    gn_bits *words = malloc((size_t)bytes);
    if (!words) {
        return gn_out_of_host_memory();
    }
    for (int64_t i = 0; i < round->members; i++) {
        gn_read_member(plan, round->first_member + i, words + i * plan->inputs);
    }
    const CUresult code = upload(run, run->arguments, words, bytes);
    free(words);
    return gn_check(code, "uploading arguments");
}

static gn_status launch_round(cubature_run *run, const gn_cubature_round *round) {
    const gn_formula_job *integrand = &run->how->job->integrand;
    const int inputs = run->how->plan->inputs;
    run->head.target = run->arena[round->number % 2];
    run->head.source = run->arena[1 - round->number % 2];
    gn_bits words[gn_wrapped_words(integrand, sizeof run->head)];
    gn_wrap_scalars(integrand, &run->head, sizeof run->head, words);
    gn_words operands[inputs + 1];
    for (int i = GN_LIMITS; i < inputs; i++) {
        gn_bind_staged((char *)(run->arguments + i),
                       (int64_t[]){0, 0, inputs * (int64_t)sizeof(gn_bits)},
                       &operands[i - GN_LIMITS]);
    }
    const int64_t multiprocessors = run->gpu->info.figures.multiprocessors;
    const double weight = (double)(round->most_regions * run->head.rule.nodes) *
                          (double)(integrand->formula->weight + 4 * run->head.rule.dimensions);
    gn_launch launch = {.map = words,
                        .operands = inputs - GN_LIMITS,
                        .operand = operands,
                        .seconds = weight / weight_per_second / (double)multiprocessors};
    launch.tiling.tiles =
        gn_max(gn_ceil_div(round->tiles, WARPS_PER_BLOCK), gn_min(round->tiles, multiprocessors));
    launch.tiling.count[GN_OUTER] = launch.tiling.tiles;
    launch.tiling.count[GN_INNER] = round->tiles;
    return gn_kernel_launch(run->gpu, run->kernel, &launch, run->gpu->stream);
}

static gn_status run_round(void *context, const gn_cubature_round *round) {
    cubature_run *run = context;
    gn_status status = round->number == 0 && run->how->plan->inputs > GN_LIMITS
                           ? upload_arguments(run, round)
                           : NULL;
    status = status ? status
                    : gn_check(upload(run, run->head.orders, round->orders,
                                      round->tiles * (int64_t)sizeof(gn_tile_order)),
                               "uploading tiles");
    status = status ? status : launch_round(run, round);
    const size_t bytes = round->tiles * run->how->job->how.parts * sizeof(gn_tile_tally);
    status =
        status
            ? status
            : gn_check(gn_driver.cuMemcpyDtoHAsync(round->tallies, (CUdeviceptr)run->head.tallies,
                                                   bytes, run->gpu->stream),
                       "downloading tallies");
    return gn_first_failure(status, gn_gpu_drain(run->gpu));
}

static gn_status get_kernel(gn_gpu *gpu, const gn_plan *plan, const gn_integral_job *job,
                            gn_kernel **kernel) {
    const gn_formula *formula = job->integrand.formula;
    gn_cuda_map map = {.header = "map/formula.cuh",
                       .parameter_bytes = gn_wrapped_words(&job->integrand, sizeof(cubature_head)) *
                                          (int)sizeof(gn_bits),
                       .min_blocks = job->how.parts > 1 ? 1 : BLOCKS_PER_MULTIPROCESSOR};
    (void)snprintf(map.type, sizeof map.type, "Cubature<%s>", formula->cuda_type);
    gn_kernel_spec spec = {.skeleton = GN_REFINE_TILES,
                           .constant = {(int)job->rule.dimensions, (int)job->how.parts},
                           .position_rank = 1,
                           .inputs = plan->inputs - GN_LIMITS};
    gn_spec_set_map(&spec, &map);
    for (int i = 0; i < spec.inputs; i++) {
        spec.form[i] =
            (gn_operand_form){.dtype = plan->input[GN_LIMITS + i].dtype, .rank = {1, 1, 1}};
    }
    return gn_kernel_get(gpu, &spec, formula->cuda_definition, kernel);
}

static gn_status run_in_workspace(cubature_run *run, gn_cubature *how) {
    const gn_integral_job *job = how->job;
    how->room = gn_cubature_room_for(job, how->plan->whole.count[GN_INNER],
                                     gn_workspace_left(run->gpu) / 2);
    const int64_t arena =
        how->room.regions * gn_region_length(job->rule.dimensions, job->how.parts);
    const int64_t arguments = how->room.members * how->plan->inputs;
    const int64_t tile_bytes =
        (int64_t)(sizeof(gn_tile_order) + job->how.parts * sizeof(gn_tile_tally));
    gn_workspace memory = {NULL, 0};
    gn_status status = gn_workspace_take(
        run->gpu, (2 * arena + arguments) * 8 + how->room.tiles * tile_bytes, &memory);
    if (!status) {
        run->arena[0] = (double *)memory.address;
        run->arena[1] = run->arena[0] + arena;
        run->arguments = (gn_bits *)(run->arena[1] + arena);
        run->head.orders = (gn_tile_order *)(run->arguments + arguments);
        run->head.tallies = (gn_tile_tally *)(run->head.orders + how->room.tiles);
        status = gn_run_cubature(how);
    }
    gn_workspace_release(run->gpu, &memory);
    return status;
}

gn_status gn_cuda_cubature(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_integral_job *job = arguments;
    for (int i = 0; i < plan->inputs + plan->outputs; i++) {
        if (plan->input[i].on_gpu) { // the outputs follow
            return gn_fail(GN_ERROR_VALUE, "a cubature's batch must be on the host");
        }
    }
    cubature_run run = {.gpu = gn_gpu_at(call->device), .head = {.rule = job->rule}};
    gn_cubature how = {
        .job = job, .plan = plan, .token = call->token, .run_round = run_round, .context = &run};
    run.how = &how;
    gn_status status = get_kernel(run.gpu, plan, job, &run.kernel);
    if (status || run.gpu->rehearses) {
        return status;
    }
    do {
        status = run_in_workspace(&run, &how);
    } while (gn_workspace_ration(run.gpu, status));
    return status;
}
