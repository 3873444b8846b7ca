#include "cuda/replay.h"

#include "cuda/graph.h"

#include <stdlib.h>

enum {
    MAP_PARAMETER = GN_FIXED_PARAMETERS - 1,
    WIDEST_LOAD = 16, // the kernels depend on addresses only modulo this
};

typedef struct recorded_launch {
    struct recorded_launch *next;
    gn_kernel *kernel;
    unsigned blocks;
    int shared_bytes;
    bool takes_scalars;
    int64_t words[]; // the parameters, one after another
} recorded_launch;

typedef struct gn_replay {
    // What the launches were chosen for.
    int64_t epoch;
    int64_t max_blocks;
    int64_t scratch_used;

    int maps;
    const gn_bits *scalars; // while it is being recorded
    recorded_launch *first;
    recorded_launch **end;
    const char *data[]; // of each operand, in the recorded parameters
} gn_replay;

void gn_cuda_free_replay(gn_replay *replay) {
    for (recorded_launch *launch = replay ? replay->first : NULL; launch;) {
        recorded_launch *next = launch->next;
        free(launch);
        launch = next;
    }
    free(replay);
}

void gn_replay_add(gn_gpu *gpu, gn_kernel *kernel, unsigned blocks, int shared_bytes,
                   const void *const *parameters) {
    gn_replay *replay = gpu->recording;
    if (!replay) {
        return;
    }
    recorded_launch *added =
        kernel->in_memory ? NULL : calloc(1, sizeof *added + (size_t)kernel->parameter_bytes);
    if (!added) {
        gpu->recording = NULL;
        return;
    }
    *added = (recorded_launch){.kernel = kernel,
                               .blocks = blocks,
                               .shared_bytes = shared_bytes,
                               .takes_scalars = parameters[MAP_PARAMETER] == replay->scalars};
    gn_pack_parameters(kernel, parameters, (char *)added->words);
    *replay->end = added;
    replay->end = &added->next;
}

static int operand_count(const gn_plan *plan) {
    return plan->inputs + plan->outputs;
}

// Host operands go in pieces, and long or profiled calls do more than launch.
static bool can_replay(const gn_call *call, const gn_plan *plan) {
    bool can = !call->token && !call->profiling && !call->options.memory_limit;
    for (int i = 0; i < operand_count(plan); i++) {
        can &= plan->input[i].on_gpu;
    }
    return can;
}

static bool still_holds(const gn_replay *replay, const gn_gpu *gpu, const gn_plan *plan) {
    bool holds = replay->epoch == gpu->epoch && replay->scratch_used == gpu->scratch_used &&
                 replay->max_blocks == gpu->call->options.max_blocks;
    for (int i = 0; i < operand_count(plan); i++) {
        holds &= ((uintptr_t)plan->input[i].data - (uintptr_t)replay->data[i]) % WIDEST_LOAD == 0;
    }
    // Outputs that shared their stores must still be neighbours.
    for (int i = plan->inputs + 1; i < operand_count(plan); i++) {
        const uintptr_t gap = (uintptr_t)replay->data[i] - (uintptr_t)replay->data[i - 1];
        holds &= gap >= WIDEST_LOAD || plan->input[i].data == plan->input[i - 1].data + gap;
    }
    return holds;
}

// A launch that merges partial states has only the outputs, which are the plan's last operands.
static CUresult launch_again(gn_gpu *gpu, const gn_replay *replay, recorded_launch *launch,
                             const gn_plan *plan, const gn_bits *scalars) {
    gn_kernel *kernel = launch->kernel;
    const int count = gn_parameter_count(&kernel->spec);
    const int skipped = operand_count(plan) - (count - GN_FIXED_PARAMETERS);
    const void *parameters[GN_MAX_PARAMETERS];
    for (int i = 0; i < count; i++) {
        int64_t *words = &launch->words[kernel->offset[i] / sizeof(int64_t)];
        parameters[i] = i == MAP_PARAMETER && launch->takes_scalars ? (const void *)scalars : words;
        if (i >= GN_FIXED_PARAMETERS) { // an operand starts with its address
            const int operand = skipped + i - GN_FIXED_PARAMETERS;
            words[0] += (intptr_t)plan->input[operand].data - (intptr_t)replay->data[operand];
        }
    }
    kernel->last_use = ++gpu->kernel_uses;
    return gn_start_kernel(gpu, kernel, launch->blocks, launch->shared_bytes, gpu->stream,
                           parameters);
}

static void note_addresses(gn_replay *replay, const gn_plan *plan) {
    for (int i = 0; i < operand_count(plan); i++) {
        replay->data[i] = plan->input[i].data;
    }
}

static gn_status play(gn_gpu *gpu, gn_replay *replay, const gn_plan *plan, const gn_bits *scalars) {
    CUresult code = CUDA_SUCCESS;
    gpu->stream_busy = true;
    gpu->maps_run += replay->maps;
    for (recorded_launch *launch = replay->first; !code && launch; launch = launch->next) {
        code = launch_again(gpu, replay, launch, plan, scalars);
    }
    note_addresses(replay, plan);
    replay->epoch = code ? -1 : replay->epoch; // later launches have not been patched
    return gn_check(code, "launching a kernel");
}

gn_status gn_cuda_replay(gn_call *call, gn_replay **kept, gn_runner runner, const gn_plan *plan,
                         const void *arguments, const gn_bits *scalars) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    if (!can_replay(call, plan)) {
        return runner(call, plan, arguments);
    }
    if (*kept && still_holds(*kept, gpu, plan)) {
        return play(gpu, *kept, plan, scalars);
    }
    gn_cuda_free_replay(*kept);
    *kept = NULL;
    gn_replay *replay = malloc(sizeof *replay + (size_t)operand_count(plan) * sizeof(char *));
    if (!replay) {
        return gn_out_of_host_memory();
    }
    *replay = (gn_replay){.epoch = gpu->epoch,
                          .max_blocks = call->options.max_blocks,
                          .scratch_used = gpu->scratch_used,
                          .maps = -gpu->maps_run,
                          .scalars = scalars,
                          .end = &replay->first};
    note_addresses(replay, plan);
    gpu->recording = replay;
    gn_status status = runner(call, plan, arguments);
    replay->maps += gpu->maps_run;
    if (!status && gpu->recording) {
        *kept = replay;
    } else {
        gn_cuda_free_replay(replay);
    }
    gpu->recording = NULL;
    return status;
}
