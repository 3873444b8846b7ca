// kernels/map/draws.cuh has the other half.
#include "cuda/backend.h"
#include "cuda/memory.h"
#include "cuda/tiles.h"

#include <stdio.h>

enum {
    SHORTEST_RUN = 16,
    MOST_TILES = 2048, // since each adds up the totals of those before it
};

static gn_status launch(gn_call *call, const gn_draw *draw, const char *pass, const char *source,
                        int64_t tiles) {
    gn_cuda_map map = {
        .header = "map/draws.cuh", .parameters = draw, .parameter_bytes = sizeof *draw};
    (void)snprintf(map.type, sizeof map.type, source ? "%s<%s>" : "%s", pass, source);
    return gn_cuda_run_tiles(call, &map, tiles, draw->count / 3);
}

// With a margin of many standard deviations. If they still run out, NumPy makes the draw.
static int64_t attempts_for(const gn_draw_job *job) {
    const double each = job->method == GN_PCG_NORMAL ? 1.03 : 0.64;
    return (int64_t)(each * (double)job->count + 6 * sqrt((double)job->count)) + SHORTEST_RUN;
}

static gn_status draw_into(gn_call *call, const void *arguments, char *output) {
    const gn_draw_job *job = arguments;
    gn_gpu *gpu = gn_gpu_at(call->device);
    const bool twists = job->method >= GN_TWISTER_UNIFORM;
    const bool is_normal = job->method == GN_PCG_NORMAL || job->method == GN_TWISTER_NORMAL;
    const char *source = twists ? "Twister" : "Pcg";
    const int64_t units = is_normal ? attempts_for(job) : job->count;
    gn_draw draw = {.table = job->table, .numbers = (double *)output, .count = job->count};
    draw.run = is_normal ? gn_max(gn_ceil_div(units, (int64_t)MOST_TILES * GN_BLOCK), SHORTEST_RUN)
                         : GN_UNIFORM_RUN;
    const int64_t tiles = gn_ceil_div(units, draw.run * GN_BLOCK);
    const int64_t words = is_normal ? 4 * tiles * GN_BLOCK * draw.run : 2 * units;
    draw.twists = twists ? gn_ceil_div(words, GN_TWISTER_WORDS) : -1;
    const int64_t counts = is_normal * tiles * (1 + GN_BLOCK);
    const int64_t bytes = counts * 8 + (draw.twists + 1) * GN_TWISTER_WORDS * 4;
    gn_workspace room = {NULL, 0};
    gn_status status = bytes && !gpu->rehearses ? gn_workspace_take(gpu, bytes, &room) : NULL;
    if (room.address) {
        draw.tiles = (int64_t *)room.address;
        draw.threads = (int32_t *)(draw.tiles + is_normal * tiles);
        draw.words = (uint32_t *)(draw.tiles + counts);
    }
    status = status || !twists ? status : launch(call, &draw, "Twist", NULL, 1);
    status = status || !is_normal ? status : launch(call, &draw, "Count", source, tiles);
    status = status ? status : launch(call, &draw, is_normal ? "Normal" : "Uniform", source, tiles);
    gn_workspace_release(gpu, &room);
    return status;
}

gn_status gn_cuda_draw(gn_call *call, const gn_plan *plan, const void *arguments) {
    return gn_cuda_fill_output(call, plan, arguments, draw_into);
}
