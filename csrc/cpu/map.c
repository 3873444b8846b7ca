#include "cpu/map.h"

#include "core/pool.h"

static gn_values yield_input(const gn_cpu_map *map, const gn_box *box, gn_layout layout, char *room,
                             gn_scratch *scratch) {
    return gn_fetch(&map->plan->input[0], box, map->dtype, layout, room, scratch);
}

gn_cpu_map gn_cpu_load_map(const gn_plan *plan, gn_dtype dtype) {
    return (gn_cpu_map){yield_input, plan, NULL, dtype, GN_TILE};
}

typedef struct {
    const gn_cpu_map *map;
    int64_t tile[GN_GROUPS];
    bool in_place; // the output is also an input
} map_run;

static gn_status map_tiles(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    const map_run *run = context;
    const gn_cpu_map *map = run->map;
    const gn_operand *output = &map->plan->output[0];
    gn_scratch *scratch = gn_thread_scratch();
    if (!scratch) {
        return gn_out_of_host_memory();
    }
    for (gn_claim claim = {0, 0}; gn_next_task(tasks, &claim);) {
        const gn_box box = gn_box_piece(&map->plan->whole, run->tile, claim.task);
        char *target = gn_operand_at(output, &box);
        const bool direct = !run->in_place && gn_reads_in_place(output, &box, map->dtype, GN_DENSE);
        char *room = direct ? target : scratch->buffer[0];
        const gn_values values = map->yield(map, &box, GN_DENSE, room, scratch);
        if (values.data != target) {
            gn_deliver(output, &box, map->dtype, values.data, scratch);
        }
    }
    return NULL;
}

gn_status gn_cpu_run_map(const gn_call *call, const gn_cpu_map *map) {
    const gn_plan *plan = map->plan;
    const int threads = call->options.cpu_threads;
    // Few but costly elements must still reach every thread.
    const int64_t share = gn_round_up(gn_ceil_div(plan->whole.count[GN_INNER], threads), 16);
    map_run run = {map, {1, 1, gn_min(share, map->tile_size)}, false};
    for (int i = 0; i < plan->inputs; i++) {
        run.in_place = run.in_place || plan->input[i].data == plan->output[0].data;
    }
    return gn_pool_run(threads, gn_box_pieces(&plan->whole, run.tile), map_tiles, &run);
}
