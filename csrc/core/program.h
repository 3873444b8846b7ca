// A program: the passes of a fused function, for arrays of particular shapes and strides.
#pragma once

#include "core/call.h"
#include "core/formula.h"
#include "core/place.h"

// An argument, a result, or room for what one pass leaves to a later one. A scalar's is its bits.
typedef struct {
    union {
        char *data;
        gn_bits bits;
    };
    bool swapped;
    bool on_gpu;
    bool counting; // it has no memory, and gives a formula the reduced index
} gn_buffer;

// How a pass reads or writes a buffer.
typedef struct {
    int buffer;
    gn_dtype dtype;
    int64_t offset;
    const int64_t *stride; // for each axis of the pass's space
    int seams;
    const gn_seam *seam;
} gn_access;

typedef struct gn_program_pass {
    gn_space space;
    const gn_formula *formula; // NULL if the pass takes its one input as it is
    bool reduces;
    gn_reduce_job reduce;
    bool integrates; // the formula's scalars are then followed by the words of a gn_integration
    int inputs;
    int outputs;
    gn_access *access; // inputs, then outputs
    int *scalar;       // the buffer of each of the formula's scalars
    // If set, the output is one bool in host memory, and true means a ValueError with this text.
    const char *failure;
    gn_cost cost;
    // Rolls cut a pass into boxes, each a pass of its own. The first may offer them all as one,
    // with seams, which saves a GPU the launches.
    struct gn_program_pass *joined;
    int boxes;
} gn_program_pass;

typedef struct {
    int passes;
    gn_program_pass *pass;
} gn_program;

// What a back end lends to a program.
typedef struct {
    gn_runner copy;
    gn_runner reduce;
    gn_runner formula;
    gn_runner integrate;
    int vector_bytes; // of the CPU; 0 on a GPU, whose threads only move data
} gn_backend;

typedef struct {
    const gn_program *program;
    const gn_buffer *buffer;
    gn_backend backend;
    bool in_place; // a result is also an input, so boxes must run in their order
} gn_program_job;

void gn_access_view(const gn_access *access, const gn_space *space, const gn_buffer *buffers,
                    gn_view *view);

// The most that one of its adaptive integrals may take; 0 if it has none.
int64_t gn_program_subdivisions(const gn_program_job *job);

// A gn_runner for a gn_program_job. It makes its own plans.
gn_status gn_program_run(gn_call *call, const gn_plan *unused, const void *arguments);
