#include "cuda/loop.h"

#include "cuda/kernel.h"
#include "cuda/memory.h"
#include "cuda/timeline.h"

#include <stddef.h>
#include <stdio.h>

enum {
    // On a multiprocessor, which sets the registers.
    FEWEST_BLOCKS = 2,
    BLOCKS_FOR_ROUNDS = 4,
    ALIGNMENT = 256,
};

typedef struct {
    gn_kernel_batch batch;
    long words[GN_MOST_BATCH_WORDS];
} parameter;

static gn_status get_kernel(gn_gpu *gpu, const gn_loop_job *job, gn_kernel **kernel) {
    gn_cuda_map map = {
        .parameter_bytes = (int)(offsetof(parameter, words) + job->word_count * sizeof(long)),
        .header = "loop/rounds.cuh",
        .min_blocks =
            job->is_divided && job->round_threads < GN_GRID ? BLOCKS_FOR_ROUNDS : FEWEST_BLOCKS};
    (void)snprintf(map.type, sizeof map.type, "%s", job->type);
    gn_kernel_spec spec;
    memset(&spec, 0, sizeof spec);
    gn_spec_set_map(&spec, &map);
    spec.skeleton = GN_TAKE_ROUNDS;
    spec.position_rank = 1;
    spec.constant[0] = job->threads > 1 ? GN_GRID : 1;
    spec.constant[1] = job->round_threads;
    return gn_kernel_get(gpu, &spec, job->definition, kernel);
}

// Blocks wait for each other, so there are no more than can run at once.
static CUresult launch(gn_gpu *gpu, const gn_loop_job *job, const gn_kernel *kernel,
                       const parameter *given) {
    int64_t blocks = gpu->can_cooperate ? gn_ceil_div(job->threads, GN_BLOCK) : 1;
    int resident = 1;
    if (blocks > 1) {
        const CUresult code = gn_driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
            &resident, kernel->function, GN_BLOCK, 0);
        if (code) {
            return code;
        }
    }
    const int64_t limit = gpu->call->options.max_blocks;
    blocks = gn_min(gn_min(blocks, (int64_t)resident * gpu->info.figures.multiprocessors),
                    gn_min(limit ? limit : INT64_MAX, GN_MOST_BATCH_BLOCKS));
    static const gn_words unused;
    const void *parameters[GN_FIXED_PARAMETERS] = {&(gn_tiling){.tiles = 0},
                                                   &(gn_ending){.length = 0}, &unused, given};
    gpu->call->launches++;
    return blocks > 1
               ? gn_driver.cuLaunchCooperativeKernel(kernel->function, blocks, 1, 1, GN_BLOCK, 1, 1,
                                                     0, gpu->stream, (void **)parameters)
               : gn_driver.cuLaunchKernel(kernel->function, 1, 1, 1, GN_BLOCK, 1, 1, 0, gpu->stream,
                                          (void **)parameters, NULL);
}

static gn_status copy_written(gn_gpu *gpu, const gn_loop_job *job, const char *saved,
                              bool is_back) {
    CUresult code = CUDA_SUCCESS;
    gpu->stream_busy = true;
    for (int i = 0; !code && i < job->written_count; i++) {
        const gn_span span = job->written[i];
        const CUdeviceptr ends[] = {(CUdeviceptr)saved, (CUdeviceptr)span.data};
        code = gn_driver.cuMemcpyDtoDAsync(ends[is_back], ends[!is_back], span.bytes, gpu->stream);
        saved += gn_round_up(span.bytes, ALIGNMENT);
    }
    return gn_check(code, "copying an array");
}

static gn_status run(gn_gpu *gpu, const gn_loop_job *job, const gn_kernel *kernel,
                     gn_batch_memory *memory) {
    parameter given = {.batch = job->batch};
    given.batch.memory = memory;
    given.batch.is_cancelled = gpu->call->token ? &gpu->flags->stop : NULL;
    memcpy(given.words, job->words, job->word_count * sizeof(long));
    const size_t bytes = offsetof(gn_batch_outcome, words) + job->word_count * sizeof(long);
    gn_status status = gn_check(
        gn_driver.cuMemsetD8Async((CUdeviceptr)memory, 0, bytes, gpu->stream), "preparing a loop");
    status = status ? status : gn_timeline_mark(gpu, &gpu->transfer[0], GN_STAGE_KERNEL);
    status = status ? status : gn_check(launch(gpu, job, kernel, &given), "launching a kernel");
    status = status ? status : gn_timeline_mark(gpu, &gpu->transfer[0], GN_IDLE);
    status = status ? status
                    : gn_cuda_move_bytes(gpu->call, (char *)job->outcome, (char *)memory,
                                         (int64_t)bytes, false);
    const bool has_items = !status && job->outcome->ending < GN_REFUSED && job->outcome->appended;
    return has_items
               ? gn_cuda_move_bytes(gpu->call, (char *)job->appended, (char *)memory->appended,
                                    job->outcome->appended * (int64_t)sizeof(long), false)
               : status;
}

gn_status gn_cuda_loop(gn_call *call, const gn_plan *plan, const void *arguments) {
    (void)plan;
    const gn_loop_job *job = arguments;
    gn_gpu *gpu = gn_gpu_at(call->device);
    const int64_t head = gn_round_up(sizeof(gn_batch_memory), ALIGNMENT);
    int64_t bytes = head;
    for (int i = 0; i < job->written_count; i++) {
        bytes += gn_round_up(job->written[i].bytes, ALIGNMENT);
    }
    gn_kernel *kernel = NULL;
    gn_workspace room = {NULL, 0};
    job->outcome->ending = GN_REFUSED;
    gn_status status = get_kernel(gpu, job, &kernel);
    status = status ? status : gn_check_cancelled(call->token);
    status = status ? status : gn_workspace_take(gpu, bytes, &room);
    status = status ? status : copy_written(gpu, job, room.address + head, false);
    if (!status) {
        status = run(gpu, job, kernel, (gn_batch_memory *)room.address);
        if (status || job->outcome->ending >= GN_REFUSED) {
            job->outcome->ending = GN_REFUSED;
            status = gn_first_failure(status, copy_written(gpu, job, room.address + head, true));
        }
    }
    gn_workspace_release(gpu, &room);
    return status;
}
