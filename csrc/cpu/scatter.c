// Scatters. Threads that share a small target each add up their own, and merge them in the end.
#include "core/pool.h"
#include "cpu/formula.h"
#include "cpu/simd.h"

#include <stdlib.h>

enum {
    LONGEST_COPY = 1 << 20, // elements of a target
};

typedef struct {
    const gn_scatter_job *job;
    const gn_plan *plan;
    gn_cancel_token *token;
    bool is_shared; // several threads write to the target itself
    bool has_copies;
} scatter_run;

// NOLINTBEGIN(readability-non-const-parameter): the atomic functions write through it
GN_INLINE void store(gn_dtype dtype, char *element, gn_bits value) {
    if (gn_dtype_size(dtype) == 8) {
        __atomic_store_n((uint64_t *)element, value, __ATOMIC_RELAXED);
    } else if (gn_dtype_size(dtype) == 4) {
        __atomic_store_n((uint32_t *)element, (uint32_t)value, __ATOMIC_RELAXED);
    } else if (gn_dtype_size(dtype) == 2) {
        __atomic_store_n((uint16_t *)element, (uint16_t)value, __ATOMIC_RELAXED);
    } else {
        __atomic_store_n(element, (char)value, __ATOMIC_RELAXED);
    }
}

GN_INLINE void combine(gn_scatter_op op, bool is_shared, int64_t *element, int64_t value) {
    if (!is_shared) {
        *element = op == GN_SCATTER_ADD ? *element + value : gn_max(*element, value);
    } else if (op == GN_SCATTER_ADD) {
        __atomic_fetch_add(element, value, __ATOMIC_RELAXED);
    } else {
        int64_t old = __atomic_load_n(element, __ATOMIC_RELAXED);
        while (value > old && !__atomic_compare_exchange_n(element, &old, value, true,
                                                           __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
        }
    }
}
// NOLINTEND(readability-non-const-parameter)

GN_INLINE void scatter_with(gn_scatter_op op, bool is_shared, gn_dtype dtype, int64_t length,
                            char *target, char *const *pairs, int64_t count) {
    const char *positions = pairs[0];
    const char *values = pairs[1];
    const int64_t size = gn_dtype_size(dtype);
    for (int64_t i = 0; i < count; i++) {
        const gn_bits at = gn_load(GN_INT64, positions + i * 8);
        const gn_bits value = gn_load(dtype, values + i * size);
        if (at >= (gn_bits)length) {
            continue;
        }
        if (op < GN_SCATTER_ADD) {
            store(dtype, target + at * size, value);
        } else {
            combine(op, is_shared, (int64_t *)target + at, (int64_t)value);
        }
    }
}

// The usual cases get loops with no other test.
GN_INLINE void scatter_typed(gn_dtype dtype, const scatter_run *run, char *target,
                             char *const *pairs, int64_t count) {
    const gn_scattering how = run->job->how;
    if (how.op == GN_SCATTER_ADD && !run->is_shared) {
        scatter_with(GN_SCATTER_ADD, false, dtype, how.length, target, pairs, count);
    } else if (how.op == GN_SCATTER_RAISE && !run->is_shared) {
        scatter_with(GN_SCATTER_RAISE, false, dtype, how.length, target, pairs, count);
    } else {
        scatter_with(how.op, run->is_shared, dtype, how.length, target, pairs, count);
    }
}

static gn_status scatter_tiles(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    const scatter_run *run = context;
    const gn_scattering how = run->job->how;
    const gn_formula *formula = run->job->pairs.formula;
    char *target = run->plan->output->data;
    gn_scratch *scratch = gn_thread_scratch(run->token, gn_formula_bytes(formula));
    int64_t *copy = scratch && run->has_copies ? malloc((size_t)how.length * sizeof *copy) : NULL;
    if (!scratch || (run->has_copies && !copy)) {
        return gn_out_of_host_memory();
    }
    const int64_t nothing = how.op == GN_SCATTER_ADD ? 0 : INT64_MIN;
    for (int64_t i = 0; copy && i < how.length; i++) {
        copy[i] = nothing;
    }
    for (gn_claim claim = {0, 0}; gn_next_task(tasks, &claim);) {
        const gn_box box = gn_box_piece(&run->plan->whole, (int64_t[]){1, 1, GN_TILE}, claim.task);
        char *pairs[2];
        gn_formula_tile(&run->job->pairs, run->plan, &box, scratch, pairs);
        if (!gn_is_cancelled(run->token)) { // or else the tile may be junk
            GN_WITH_CONSTANT_DTYPE(formula->output_dtype[1], scatter_typed, run,
                                   copy ? (char *)copy : target, pairs, gn_box_size(&box));
        }
        gn_advance(run->token, gn_box_size(&box));
    }
    for (int64_t i = 0; copy && i < how.length; i++) {
        if (copy[i] != nothing) {
            combine(how.op, true, (int64_t *)target + i, copy[i]);
        }
    }
    free(copy);
    return NULL;
}

gn_status gn_cpu_scatter(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_scatter_job *job = arguments;
    const int64_t elements = gn_box_size(&plan->whole);
    const int64_t tiles = gn_ceil_div(elements, GN_TILE);
    // One thread takes the tiles in order, and so lets the last value stay.
    const int threads =
        job->how.op == GN_SCATTER_LAST ? 1 : (int)gn_min(call->options.cpu_threads, tiles);
    scatter_run run = {.job = job, .plan = plan, .token = call->token};
    run.has_copies = threads > 1 && job->how.op >= GN_SCATTER_ADD &&
                     job->how.length <= gn_min(LONGEST_COPY, elements / threads);
    run.is_shared = threads > 1 && !run.has_copies;
    return tiles && job->how.length ? gn_pool_run(threads, run.token, tiles, scatter_tiles, &run)
                                    : NULL;
}
