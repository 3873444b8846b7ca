#include "cuda/tiles.h"

#include "cuda/backend.h"
#include "cuda/kernel_launch.h"
#include "cuda/memory.h"
#include "cuda/timeline.h"

gn_status gn_cuda_run_tiles(gn_call *call, const gn_cuda_map *map, int64_t tiles,
                            int64_t elements) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    gn_kernel_spec spec = {.skeleton = GN_RUN_TILES, .position_rank = 1};
    gn_spec_set_map(&spec, map);
    gn_kernel *kernel = NULL;
    gn_status status = gn_kernel_get(gpu, &spec, NULL, &kernel);
    if (status || gpu->rehearses) {
        return status;
    }
    const gn_launch launch = {.tiling.tiles = tiles, .map = map->parameters, .elements = elements};
    gpu->stream_busy = true;
    status = gn_timeline_mark(gpu, &gpu->transfer[0], GN_STAGE_KERNEL);
    status = status ? status : gn_kernel_launch(gpu, kernel, &launch, gpu->stream);
    return status ? status : gn_timeline_mark(gpu, &gpu->transfer[0], GN_IDLE);
}

gn_status gn_cuda_fill_output(gn_call *call, const gn_plan *plan, const void *job,
                              gn_status (*work)(gn_call *call, const void *job, char *output)) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    const gn_operand *output = plan->output;
    if (output->on_gpu || gpu->rehearses) {
        return work(call, job, output->data);
    }
    const gn_view on_host = {.data = output->data,
                             .dtype = output->dtype,
                             .rank = 1,
                             .shape = {gn_box_size(&plan->whole)},
                             .stride = {gn_dtype_size(output->dtype)}};
    gn_workspace room = {NULL, 0};
    gn_status status = gn_workspace_take(gpu, gn_view_bytes(&on_host), &room);
    gn_view on_gpu = on_host;
    on_gpu.data = room.address;
    on_gpu.on_gpu = true;
    gn_copy_plan copy;
    gn_plan_copy(&copy, &on_gpu, &on_gpu, &on_host);
    status = status ? status : work(call, job, room.address);
    status = status ? status : gn_cuda_copy(call, &copy.plan, NULL);
    gn_workspace_release(gpu, &room);
    return status;
}
