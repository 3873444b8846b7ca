// kernels/map/scatter.cuh has the other half.
#include "cuda/formula.h"
#include "cuda/map.h"
#include "cuda/memory.h"

enum {
    SHARED_KIND = GN_SCATTER_RAISE + 1,
    BLOCKS_PER_MULTIPROCESSOR = 6, // as many as have room for their totals
};

// A block must have many more elements than totals, and too few for a count to overflow.
static int64_t blocks_with_totals(const gn_call *call, const gn_plan *plan,
                                  const gn_scatter_job *job) {
    const int64_t total_bytes = job->pairs.formula->output_dtype[1] == GN_BOOL ? 4 : 8;
    const int64_t elements = gn_box_size(&plan->whole);
    const int64_t multiprocessors = gn_gpu_at(call->device)->info.figures.multiprocessors;
    const int64_t blocks =
        gn_min(BLOCKS_PER_MULTIPROCESSOR * multiprocessors, elements / (8 * job->how.length));
    const int64_t fewest = call->options.max_blocks ? 1 : gn_max(blocks, 1);
    const bool fits = job->how.op == GN_SCATTER_ADD && elements / fewest < INT32_MAX &&
                      job->how.length * total_bytes <= GN_SHARED_TOTAL_BYTES;
    return fits ? blocks : 0;
}

static gn_status scatter_to(gn_call *call, const gn_plan *plan, const gn_scatter_job *job,
                            char *base) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    const bool claims = job->how.op == GN_SCATTER_LAST;
    gn_workspace room = {NULL, 0};
    gn_status status =
        claims && !gpu->rehearses ? gn_workspace_take(gpu, job->how.length * 8, &room) : NULL;
    gn_scatter_target target = {base, job->how.length, (int64_t *)room.address,
                                claims ? GN_CLEAR_CLAIMS : GN_STORE_CLAIMED};
    gn_bits words[gn_wrapped_words(&job->pairs, sizeof target)];
    gn_cuda_map map = gn_formula_map(&job->pairs, plan);
    map.skeleton = GN_SCATTER_ELEMENTS;
    map.most_blocks = blocks_with_totals(call, plan, job);
    map.variant = map.most_blocks ? SHARED_KIND : (int)job->how.op;
    gn_plan reading = *plan;
    reading.outputs = 0;
    for (; !status && target.phase <= GN_STORE_CLAIMED; target.phase++) {
        map.parameter_bytes = gn_wrap_scalars(&job->pairs, &target, sizeof target, words);
        map.parameters = words;
        status = gn_cuda_run_map(call, &reading, &map);
    }
    gn_workspace_release(gpu, &room);
    return status;
}

static gn_status transfer(gn_call *call, const gn_view *from, const gn_view *to) {
    gn_copy_plan copy;
    gn_plan_copy(&copy, from, from, to);
    return gn_cuda_copy(call, &copy.plan, NULL);
}

// Any element may be written at any time, so a target on the host goes to the GPU whole.
gn_status gn_cuda_scatter(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_scatter_job *job = arguments;
    const gn_operand *target = plan->output;
    gn_gpu *gpu = gn_gpu_at(call->device);
    if (job->how.length == 0 || gn_box_size(&plan->whole) == 0) {
        return NULL;
    }
    if (target->on_gpu || gpu->rehearses) {
        return scatter_to(call, plan, job, target->data);
    }
    const gn_view on_host = {.data = target->data,
                             .dtype = target->dtype,
                             .rank = 1,
                             .shape = {job->how.length},
                             .stride = {gn_dtype_size(target->dtype)}};
    gn_workspace room = {NULL, 0};
    gn_status status = gn_workspace_take(gpu, gn_view_bytes(&on_host), &room);
    gn_view on_gpu = on_host;
    on_gpu.data = room.address;
    on_gpu.on_gpu = true;
    status = status ? status : transfer(call, &on_host, &on_gpu);
    status = status ? status : scatter_to(call, plan, job, room.address);
    status = status ? status : transfer(call, &on_gpu, &on_host);
    gn_workspace_release(gpu, &room);
    return status;
}
