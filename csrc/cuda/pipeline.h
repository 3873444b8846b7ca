// The transfer pipeline. It cuts a box into pieces that fit a slot; for each, a thread
// gathers the host inputs, uploads them, launches the kernel, downloads and scatters the host
// outputs. Resident operands are used where they lie, so with no host operand there is one piece.
#pragma once

#include "cuda/binding.h"
#include "cuda/gpu.h"

typedef struct gn_pipeline gn_pipeline;

struct gn_pipeline {
    gn_gpu *gpu;
    gn_box box;
    int inputs;
    int outputs;
    const gn_operand *input;
    const gn_operand *output;
    bool skip_outputs;      // the kernel will not write them
    bool keeps_reduced;     // its outputs have all of the box, as a scan's do
    bool reads_once;        // the kernel loads each of its inputs' cache lines whole, and once
    bool ends_in_one_store; // the kernel has one result, and leaves nothing else for the host

    // Queues the kernel for one piece; `operands` are bound to it. Several threads may call it at
    // once. If it is NULL, this is a plain copy between the host and packed device memory.
    gn_status (*launch)(const gn_pipeline *pipeline, const gn_box *piece, const gn_words *operands,
                        CUstream stream);
    const void *context;

    // Set by gn_pipeline_cut.
    int64_t piece[GN_GROUPS];
    int streams;
};

// A pipeline over all of a plan, with no kernel yet.
gn_pipeline gn_pipeline_over(const gn_call *call, const gn_plan *plan);

// Chooses the pieces, once `launch` is set. Where it cuts, a piece has a power-of-two number of
// `leaf`s along the reduced group, and whole packs along the inner one.
void gn_pipeline_cut(gn_pipeline *pipeline, int64_t leaf);

// Work on resident operands alone may still be running on the GPU's stream when this returns.
gn_status gn_pipeline_run(const gn_pipeline *pipeline);
