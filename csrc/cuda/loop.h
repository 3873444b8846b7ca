// Runs a batch of a compiled loop as one kernel, whose other half is kernels/loop/rounds.cuh.
#pragma once

#include "core/call.h"
#include "portable/batch.h"

typedef struct {
    char *data;
    int64_t bytes;
} gn_span;

typedef struct {
    const char *type; // of its map
    const char *definition;
    int64_t threads; // that it has work for. With one it needs no barriers
    bool is_divided;
    int round_threads; // one, a warp, a block or the grid
    gn_kernel_batch batch;
    int word_count;
    const long *words;
    int written_count;
    const gn_span *written; // which hold what they did before, unless the batch counts

    gn_batch_outcome *outcome;
    long *appended; // with room for GN_APPENDED_WORDS, if it appends
} gn_loop_job;

// A gn_runner that takes no plan.
gn_status gn_cuda_loop(gn_call *call, const gn_plan *plan, const void *arguments);
