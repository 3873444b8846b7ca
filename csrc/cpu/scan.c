// Scans, in the order of portable/order.h. A task takes some sequences from end to end. If there
// are too few for the threads, it takes some chunks of them, once a first round has found the
// totals.
#include "core/pool.h"
#include "cpu/formula.h"
#include "cpu/simd.h"

#include <stdlib.h>

enum {
    MOST_COLUMNS = 480, // not a power of two, so that a run's rows fall in different cache sets
    TASK_LENGTH = 16 * GN_SCAN_CHUNK,
};

typedef struct {
    gn_scan_carry carry;
    gn_running runs;
} column;

typedef struct {
    const gn_scan_job *job;
    const gn_plan *plan;
    gn_cancel_token *token;
    int64_t task[GN_GROUPS];
    int64_t steps; // of one tile
    int64_t chunks;
    bool finds_totals;
    gn_running *totals; // of each sequence's chunks; or NULL
} scan_run;

// Scans `count` values, `stride` bytes apart, that begin a run. `end` is the index after it.
GN_INLINE void scan_one_run(gn_scan_op op, gn_dtype dtype, column *state, const char *values,
                            char *results, int64_t stride, int64_t count, int64_t end) {
    const column before = *state;
    const gn_running start = gn_scan_start(op, dtype);
    gn_running elements = start;
    for (int64_t i = 0; i < count; i++) {
        elements = gn_scan_join(op, dtype, elements,
                                gn_scan_of(dtype, gn_load(dtype, values + i * stride)));
        if (results) {
            gn_store(dtype, results + i * stride,
                     gn_scan_result(op, dtype, before.carry, before.runs, elements));
        }
    }
    state->runs = gn_scan_join(op, dtype, before.runs, elements);
    if (end % GN_SCAN_LEAF == 0) {
        state->carry.leaves = gn_scan_join(op, dtype, state->carry.leaves, state->runs);
        state->runs = start;
    }
}

static gn_running *totals_of(const scan_run *run, const gn_box *box, int64_t inner) {
    const int64_t sequence =
        box->begin[GN_OUTER] * run->plan->whole.count[GN_INNER] + box->begin[GN_INNER] + inner;
    return &run->totals[sequence * run->chunks];
}

// `end` is the index after the chunk.
static void end_chunk(const scan_run *run, const gn_box *box, column *states, int64_t end) {
    const gn_dtype dtype = run->plan->output->dtype;
    for (int64_t i = 0; i < box->count[GN_INNER]; i++) {
        gn_scan_carry *carry = &states[i].carry;
        if (run->finds_totals) {
            totals_of(run, box, i)[end / GN_SCAN_CHUNK - 1] = carry->leaves;
        }
        carry->chunks = gn_scan_join(run->job->op, dtype, carry->chunks, carry->leaves);
        carry->leaves = gn_scan_start(run->job->op, dtype);
    }
}

// Only a box of whole sequences has several outer indices.
GN_INLINE void scan_typed(gn_scan_op op, gn_dtype dtype, const scan_run *run, const gn_box *box,
                          column *states, const char *values, char *results) {
    const int64_t size = gn_dtype_size(dtype);
    const int64_t stride = box->count[GN_INNER] * size;
    const int64_t length = box->count[GN_REDUCED];
    const gn_running start = gn_scan_start(op, dtype);
    for (int64_t outer = 0; outer < box->count[GN_OUTER]; outer++) {
        for (int64_t i = 0; box->begin[GN_REDUCED] == 0 && i < box->count[GN_INNER]; i++) {
            states[i] = (column){{start, start}, start};
        }
        for (int64_t step = 0; step < length; step += GN_SCAN_RUN) {
            const int64_t end = box->begin[GN_REDUCED] + step + GN_SCAN_RUN;
            for (int64_t i = 0; i < box->count[GN_INNER]; i++) {
                const int64_t at = (outer * length + step) * stride + i * size;
                scan_one_run(op, dtype, &states[i], values + at, results ? results + at : NULL,
                             stride, gn_min(GN_SCAN_RUN, length - step), end);
            }
            if (end % GN_SCAN_CHUNK == 0) {
                end_chunk(run, box, states, end);
            }
        }
    }
}

GN_INLINE void scan_with(gn_scan_op op, const scan_run *run, const gn_box *box, column *states,
                         const char *values, char *results) {
    const gn_dtype dtype = run->plan->output->dtype;
    if (dtype == GN_FLOAT64) {
        scan_typed(op, GN_FLOAT64, run, box, states, values, results);
    } else if (dtype == GN_FLOAT32) {
        scan_typed(op, GN_FLOAT32, run, box, states, values, results);
    } else if (dtype == GN_INT64) {
        scan_typed(op, GN_INT64, run, box, states, values, results);
    } else {
        scan_typed(op, GN_INT32, run, box, states, values, results);
    }
}

static void scan_tile(const scan_run *run, const gn_box *box, column *states, gn_scratch *scratch) {
    char *values = NULL;
    gn_formula_tile(&run->job->values, run->plan, box, scratch, &values);
    char *results = run->finds_totals ? NULL : scratch->buffer[0];
    if (run->job->op == GN_SCAN_SUM) {
        scan_with(GN_SCAN_SUM, run, box, states, values, results);
    } else if (run->job->op == GN_SCAN_PRODUCT) {
        scan_with(GN_SCAN_PRODUCT, run, box, states, values, results);
    } else if (run->job->op == GN_SCAN_MAXIMUM) {
        scan_with(GN_SCAN_MAXIMUM, run, box, states, values, results);
    } else {
        scan_with(GN_SCAN_MINIMUM, run, box, states, values, results);
    }
    if (results) {
        gn_deliver(run->plan->output, box, run->plan->output->dtype, results, scratch);
    }
}

static gn_status scan_tasks(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    const scan_run *run = context;
    gn_scratch *scratch = gn_thread_scratch(run->token, gn_formula_bytes(run->job->values.formula));
    if (!scratch) {
        return gn_out_of_host_memory();
    }
    const gn_running start = gn_scan_start(run->job->op, run->plan->output->dtype);
    column states[MOST_COLUMNS];
    for (gn_claim claim = {0, 0}; gn_next_task(tasks, &claim);) {
        const gn_box task = gn_box_piece(&run->plan->whole, run->task, claim.task);
        for (int64_t i = 0; i < task.count[GN_INNER]; i++) {
            const int64_t first = task.begin[GN_REDUCED] / GN_SCAN_CHUNK;
            const gn_running chunks =
                first && !run->finds_totals ? totals_of(run, &task, i)[first] : start;
            states[i] = (column){{chunks, start}, start};
        }
        gn_box box = task;
        for (int64_t done = 0; done < task.count[GN_REDUCED] && !gn_is_cancelled(run->token);
             done += run->steps) {
            box.begin[GN_REDUCED] = task.begin[GN_REDUCED] + done;
            box.count[GN_REDUCED] = gn_min(run->steps, task.count[GN_REDUCED] - done);
            scan_tile(run, &box, states, scratch);
            gn_advance(run->token, gn_box_size(&box) / (run->totals ? 2 : 1));
        }
    }
    return NULL;
}

// Each total becomes that of the chunks before it.
static void scan_totals(const scan_run *run) {
    const gn_dtype dtype = run->plan->output->dtype;
    for (int64_t sequence = 0; sequence < gn_box_results(&run->plan->whole); sequence++) {
        gn_running before = gn_scan_start(run->job->op, dtype);
        for (int64_t chunk = 0; chunk < run->chunks; chunk++) {
            gn_running *total = &run->totals[sequence * run->chunks + chunk];
            const gn_running own = *total;
            *total = before;
            before = gn_scan_join(run->job->op, dtype, before, own);
        }
    }
}

gn_status gn_cpu_scan(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_box *whole = &plan->whole;
    const int threads = call->options.cpu_threads;
    const int64_t length = whole->count[GN_REDUCED];
    const int64_t columns = gn_min(whole->count[GN_INNER], MOST_COLUMNS);
    scan_run run = {.job = arguments,
                    .plan = plan,
                    .token = call->token,
                    .task = {gn_max(GN_TILE / (columns * length), 1), length, columns},
                    .steps = GN_TILE / columns / GN_SCAN_RUN * GN_SCAN_RUN,
                    .chunks = gn_ceil_div(length, GN_SCAN_CHUNK)};
    run.steps = columns * length <= GN_TILE ? length : run.steps;
    if (length <= TASK_LENGTH || 2 * gn_box_pieces(whole, run.task) > threads) {
        return gn_pool_run(threads, run.token, gn_box_pieces(whole, run.task), scan_tasks, &run);
    }
    run.task[GN_OUTER] = 1;
    run.task[GN_REDUCED] = TASK_LENGTH;
    run.totals = calloc((size_t)(gn_box_results(whole) * run.chunks), sizeof *run.totals);
    if (!run.totals) {
        return gn_out_of_host_memory();
    }
    run.finds_totals = true;
    const int64_t tasks = gn_box_pieces(whole, run.task);
    gn_status status = gn_pool_run(threads, run.token, tasks, scan_tasks, &run);
    if (!status) {
        scan_totals(&run);
        run.finds_totals = false;
        status = gn_pool_run(threads, run.token, tasks, scan_tasks, &run);
    }
    free(run.totals);
    return status;
}
