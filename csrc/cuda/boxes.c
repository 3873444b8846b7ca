// One launch for all the boxes of a write. kernels/map/boxes.cuh has the other half.
#include "cuda/compiler.h"
#include "cuda/kernel_launch.h"
#include "cuda/timeline.h"

#include <stdio.h>

enum {
    MOST_WORDS = 2048,
    CACHED_ELEMENTS = 1 << 20, // so few stay in the second-level cache, in any order
};

typedef struct {
    int64_t word[MOST_WORDS];
    int used;
} parameters;

static void put(parameters *all, const void *item, size_t bytes) {
    const int words = (int)(bytes / sizeof *all->word);
    if (all->used + words <= MOST_WORDS) {
        memcpy(&all->word[all->used], item, bytes);
    }
    all->used += words;
}

// Those that are longer than one, from slowest to fastest. A lone element has one all the same.
static int find_axes(const gn_space *space, int *axes) {
    int rank = 0;
    for (int place = 0; place < space->rank; place++) {
        if (space->shape[space->order[place]] > 1) {
            axes[rank++] = space->order[place];
        }
    }
    axes[rank] = -1;
    return rank ? rank : 1;
}

static void put_box(parameters *all, const gn_box_job *box) {
    int axes[GN_MAX_RANK + 1];
    const int rank = find_axes(box->space, axes);
    for (int i = 0; i < rank; i++) {
        const gn_divisor wide = gn_divisor_for(axes[i] < 0 ? 1 : box->space->shape[axes[i]]);
        const gn_box_axis axis = {(uint32_t)wide.value, (uint32_t)((wide.multiplier - 1) >> 32) + 1,
                                  (uint32_t)wide.shift, 0};
        put(all, &axis, sizeof axis);
    }
    for (const gn_box_operand *each = box->operand; each < box->operand + box->operands; each++) {
        put(all, (const void *)&each->data, sizeof each->data);
        int32_t strides[GN_MAX_RANK + 1];
        for (int i = 0; i < rank; i++) {
            strides[i] = axes[i] < 0 ? 0 : (int32_t)each->stride[axes[i]];
        }
        strides[rank] = 0;
        put(all, strides, gn_round_up(rank, 2) * sizeof *strides);
    }
    // An empty struct takes a word too.
    put(all, box->scalars ? box->scalar : &(gn_bits){0}, gn_max(box->scalars, 1) * sizeof(gn_bits));
}

gn_status gn_cuda_boxes(gn_call *call, const gn_boxes_job *job) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    parameters all;
    all.used = 0;
    gn_launch launch = {.map = all.word};
    for (int i = 0; i < job->boxes; i++) {
        const gn_box_job *box = &job->box[i];
        launch.tiling.tiles += gn_ceil_div(box->elements, (int64_t)GN_BLOCK * box->batch);
        launch.elements += box->elements;
        const gn_box_tiles tiles = {(int32_t)launch.tiling.tiles, (int32_t)box->elements};
        put(&all, &tiles, sizeof tiles);
    }
    for (int i = 0; i < job->boxes; i++) {
        put_box(&all, &job->box[i]);
    }
    if (all.used > MOST_WORDS) {
        return gn_fail(GN_ERROR_VALUE, "a write has too many boxes for one launch");
    }
    launch.tiling.backwards = launch.elements > CACHED_ELEMENTS && gpu->maps_run++ % 2 == 1;
    gn_kernel_spec spec = {.skeleton = GN_MAP_BOXES,
                           .map_header = "map/formula.cuh",
                           .map_bytes = all.used * (int)sizeof *all.word};
    (void)snprintf(spec.map_type, sizeof spec.map_type, "%s", job->cuda_type);
    spec.position_rank = 1;
    // Tables are read through the read-only cache, whose data must not change once a kernel starts.
    spec.starts_early = !job->reads_tables && gn_kernels_can_wait(&gpu->info);
    gn_kernel *kernel = NULL;
    gn_status status = gn_kernel_get(gpu, &spec, job->cuda_definition, &kernel);
    if (status || gpu->rehearses) {
        return status;
    }
    gpu->stream_busy = true;
    status = gn_timeline_mark(gpu, &gpu->transfer[0], GN_STAGE_KERNEL);
    status = status ? status : gn_kernel_launch(gpu, kernel, &launch, gpu->stream);
    return status ? status : gn_timeline_mark(gpu, &gpu->transfer[0], GN_IDLE);
}
