// Results are taken a tile at a time. A thread reduces their sequences leaf by leaf and merges the
// leaves as a binary counter would, which builds the tree of portable/order.h on the fly.
#include "cpu/reduction.h"

#include "core/pool.h"
#include "cpu/cast.h"
#include "cpu/leaf.h"
#include "cpu/states.h"

#include <stdlib.h>

enum {
    // More tasks end closer together, but one thread has to merge all of their states.
    TASKS_PER_THREAD = 32,
    WIDE_TASKS_PER_THREAD = 8,
    MAX_SPLIT_TASKS = 512,
    ROWS_TOGETHER = 4, // that a map which shares its vector takes at once
    MOST_SHARING = 16, // sequences for which a tile is made narrower
};

typedef struct {
    const gn_cpu_map *map;
    const gn_reduction *reduction;
    gn_cancel_token *token;
    bool in_runs; // each sequence lies along memory and its order is free, so it needs no lanes
    int stacked;  // boxes of values that the map yields for each box: one, or one for each sum
    int64_t lanes;
    int64_t leaf;
    int64_t task[GN_GROUPS];
    int64_t splits;     // tasks that share a sequence
    uint64_t *partials; // their states, by task
    int64_t task_words;
} reduce_run;

gn_dtype gn_cpu_element_dtype(const gn_reduction *reduction) {
    if (!gn_is_exact(reduction->reducer) && !gn_is_float(reduction->element)) {
        return GN_FLOAT64;
    }
    return reduction->reducer == GN_INTEGER_PRODUCT ? GN_UINT64 : reduction->element;
}

// The subtrees that wait for a right neighbour; sizes fall from the bottom of the stack up.
typedef struct {
    gn_reducer reducer;
    gn_states *stack;
    int height;
    int64_t pushed;
    int64_t results;
} tree;

static void merge_top(tree *t) {
    t->height--;
    gn_states_merge(t->reducer, &t->stack[t->height - 1], &t->stack[t->height], t->results);
}

// Takes the states that were just written above the top of the stack.
static void tree_push(tree *t) {
    t->height++;
    t->pushed++;
    for (int64_t count = t->pushed; count % 2 == 0; count /= 2) {
        merge_top(t);
    }
}

// Leaves the root at the bottom of the stack.
static void tree_close(tree *t) {
    while (t->height > 1) {
        merge_top(t);
    }
}

static void reduce_leaf(const reduce_run *run, const gn_box *box, gn_states *into,
                        gn_scratch *scratch) {
    const gn_cpu_map *map = run->map;
    if (map->reduce_leaf) {
        map->reduce_leaf(map, box, into, scratch);
        return;
    }
    const gn_plan *plan = map->plan;
    const gn_reducer reducer = run->reduction->reducer;
    // Lanes merge back and forth between two sets of states, and must end up in `into`.
    gn_states *states = gn_ceil_log2(run->lanes) % 2 ? &scratch->spare : into;
    const gn_values values =
        map->yield(map, box, gn_reduce_layout(plan), scratch->buffer[0], scratch);
    const gn_ends one_end = run->reduction->statistic[0] == GN_HIGHEST ? GN_HIGH_END : GN_LOW_END;
    gn_box stack = *box;
    stack.count[GN_OUTER] *= run->stacked;
    const gn_leaf leaf = {
        .dtype = map->dtype,
        .values = values,
        .box = &stack,
        .lanes = run->lanes,
        .ends = plan->outputs > 1 ? GN_BOTH_ENDS : one_end,
        .in_runs = run->in_runs,
        .from_memory =
            run->stacked == 1 && values.data != scratch->buffer[0] && gn_outgrows_cache(plan),
        .positions = &plan->positions,
        .states = states,
    };
    gn_reduce_leaf(reducer, &leaf);
    for (int64_t lanes = run->lanes / 2; lanes >= 1; lanes /= 2) {
        gn_states *merged = states == into ? &scratch->spare : into;
        gn_states_merge_neighbours(reducer, merged, states, stack.count[GN_OUTER] * lanes,
                                   box->count[GN_INNER]);
        states = merged;
    }
}

static tree empty_tree(const reduce_run *run, const gn_box *box, gn_scratch *scratch) {
    return (tree){run->reduction->reducer, scratch->level, 0, 0,
                  gn_box_results(box) * run->stacked};
}

static gn_status write_results(const reduce_run *run, gn_box box, gn_scratch *scratch) {
    const gn_plan *plan = run->map->plan;
    const gn_reduction *reduction = run->reduction;
    const int64_t results = gn_box_results(&box) * run->stacked;
    const int64_t output_bytes = gn_box_results(&box) * gn_dtype_size(reduction->result);
    if (gn_states_found_only_nan(reduction->reducer, &scratch->level[0], results)) {
        return gn_only_nan_failure();
    }
    box.count[GN_REDUCED] = 1;
    for (int i = 0; i < plan->outputs / run->stacked; i++) {
        const gn_statistic statistic = reduction->statistic[i];
        gn_states_finish(reduction, statistic, &scratch->level[0], results,
                         plan->whole.count[GN_REDUCED], scratch->buffer[0]);
        gn_cast_run(gn_finished_dtype(reduction->reducer, statistic, reduction->element),
                    reduction->result, scratch->buffer[0], scratch->buffer[1], results);
        for (int each = 0; each < run->stacked; each++) {
            gn_deliver(&plan->output[i * run->stacked + each], &box, reduction->result,
                       scratch->buffer[1] + each * output_bytes, scratch);
        }
    }
    return NULL;
}

// Copies a task's states to its place among the partials, or back.
static void move_partial(const reduce_run *run, int64_t task, gn_states *states, int64_t results,
                         bool saving) {
    for (int w = 0; w < gn_state_words(run->reduction->reducer); w++) {
        uint64_t *saved = run->partials + task * run->task_words + w * results;
        memcpy(saving ? saved : states->word[w], saving ? states->word[w] : saved,
               (size_t)results * sizeof *saved);
    }
}

static gn_status reduce_tasks(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    const reduce_run *run = context;
    gn_scratch *scratch = gn_thread_scratch(run->token, run->map->extra_bytes);
    gn_status status = scratch ? NULL : gn_out_of_host_memory();
    for (gn_claim claim = {0, 0}; !status && gn_next_task(tasks, &claim);) {
        const gn_box box = gn_box_piece(&run->map->plan->whole, run->task, claim.task);
        tree t = empty_tree(run, &box, scratch);
        const int64_t end = box.begin[GN_REDUCED] + box.count[GN_REDUCED];
        gn_box leaf = box;
        do { // an empty sequence is one empty leaf
            leaf.count[GN_REDUCED] = gn_min(run->leaf, end - leaf.begin[GN_REDUCED]);
            reduce_leaf(run, &leaf, &t.stack[t.height], scratch);
            tree_push(&t);
            gn_advance(run->token, gn_box_size(&leaf));
            leaf.begin[GN_REDUCED] += run->leaf;
        } while (leaf.begin[GN_REDUCED] < end && !gn_is_cancelled(run->token));
        tree_close(&t);
        if (run->splits > 1) {
            move_partial(run, claim.task, t.stack, t.results, true);
        } else {
            status = write_results(run, box, scratch);
        }
    }
    return status;
}

static gn_status merge_partials(const reduce_run *run, int64_t tasks) {
    const gn_box *whole = &run->map->plan->whole;
    const int64_t inner_tasks = gn_ceil_div(whole->count[GN_INNER], run->task[GN_INNER]);
    gn_scratch *scratch = gn_thread_scratch(run->token, run->map->extra_bytes);
    gn_status status = scratch ? NULL : gn_out_of_host_memory();
    for (int64_t task = 0; !status && task < tasks; task++) {
        const gn_box box = gn_box_piece(whole, run->task, task);
        if (box.begin[GN_REDUCED] == 0) {
            tree t = empty_tree(run, &box, scratch);
            for (int64_t split = 0; split < run->splits; split++) {
                move_partial(run, task + split * inner_tasks, &t.stack[t.height], t.results, false);
                tree_push(&t);
            }
            tree_close(&t);
            status = write_results(run, box, scratch);
        }
    }
    return status;
}

static void choose_tasks(reduce_run *run, int threads) {
    const int64_t *whole = run->map->plan->whole.count;
    const int64_t rows = gn_max(gn_min(whole[GN_REDUCED], run->leaf), 1);
    const int64_t slots = run->map->reduce_leaf ? 1 : run->lanes * run->stacked; // for each result
    const int64_t results = gn_min(GN_TILE_SLOTS / slots, run->map->tile_size / rows);
    const int64_t sharing = run->map->shares ? gn_min(whole[GN_OUTER], MOST_SHARING) : 1;
    run->task[GN_INNER] = gn_min(whole[GN_INNER], gn_max(results / gn_max(sharing, 1), 1));
    // A long sequence is best read straight through, so it gets a task to itself.
    const bool alone = whole[GN_REDUCED] > run->leaf;
    run->task[GN_OUTER] =
        alone && !run->map->shares ? 1 : gn_min(whole[GN_OUTER], results / run->task[GN_INNER]);
    if (run->map->shares && run->task[GN_OUTER] < whole[GN_OUTER] &&
        run->task[GN_OUTER] > ROWS_TOGETHER) {
        run->task[GN_OUTER] -= run->task[GN_OUTER] % ROWS_TOGETHER;
    }
    run->task[GN_REDUCED] = whole[GN_REDUCED];
    run->splits = 1;

    const int64_t tasks = gn_box_pieces(&run->map->plan->whole, run->task);
    const int64_t each =
        run->task[GN_INNER] > GN_MAX_LANES ? WIDE_TASKS_PER_THREAD : TASKS_PER_THREAD;
    const int64_t wanted = gn_min(threads * each, MAX_SPLIT_TASKS);
    if (threads > 1 && tasks < wanted && alone) {
        const int64_t share = gn_ceil_div(whole[GN_REDUCED], 2 * gn_ceil_div(wanted, tasks));
        run->task[GN_REDUCED] = gn_max(gn_ceil_pow2(share), run->leaf);
        run->splits = gn_ceil_div(whole[GN_REDUCED], run->task[GN_REDUCED]);
    }
}

gn_status gn_cpu_run_reduction(const gn_call *call, const gn_cpu_map *map,
                               const gn_reduction *reduction) {
    const gn_plan *plan = map->plan;
    reduce_run run = {.map = map, .reduction = reduction, .token = call->token};
    run.stacked = (int)gn_max(reduction->sums, 1);
    run.in_runs = gn_is_exact(reduction->reducer) && plan->whole.count[GN_INNER] == 1 &&
                  (plan->lanes > 1 || plan->positions.rank > 1);
    run.lanes = run.in_runs ? 1 : plan->lanes;
    run.leaf = run.in_runs ? map->tile_size : plan->lanes * GN_LANE_DEPTH;
    choose_tasks(&run, call->options.cpu_threads);

    const int64_t tasks = gn_box_pieces(&plan->whole, run.task);
    if (run.splits > 1) {
        run.task_words = run.task[GN_OUTER] * run.task[GN_INNER] * run.stacked *
                         gn_state_words(reduction->reducer);
        run.partials = malloc((size_t)(tasks * run.task_words) * sizeof *run.partials);
        if (!run.partials) {
            return gn_out_of_host_memory();
        }
    }
    gn_status status =
        gn_pool_run(call->options.cpu_threads, call->token, tasks, reduce_tasks, &run);
    if (!status && run.splits > 1) {
        status = merge_partials(&run, tasks);
    }
    free(run.partials);
    return status;
}
