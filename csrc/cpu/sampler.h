// An integrand on the CPU: its tape with one member's arguments, or a function that is called.
#pragma once

#include "core/cancel_token.h"
#include "core/formula.h"
#include "cpu/tape.h"

enum {
    GN_SAMPLER_ROW = GN_MOST_SAMPLES + 8, // the rows do not touch
    GN_SAMPLER_ROWS = GN_MOST_DIMENSIONS + GN_MOST_PARTS + 2,
};

typedef struct {
    const gn_integral_job *job;
    double *points; // a row for each coordinate
    double *values; // and for each of the integrand's outputs
    char *extra;    // as much as was asked for
    gn_bits given[GN_MAX_INPUTS];
    gn_rows arrays;
    char *registers;
    const gn_cancel_token *token;
} gn_sampler;

// It has the thread's scratch, unless the job calls a function. False if memory is short.
bool gn_sampler_begin(gn_sampler *self, const gn_integral_job *job, gn_cancel_token *token,
                      int64_t extra_bytes);
void gn_sampler_end(const gn_sampler *self);

// From the first `count` points to their values. It fails if the call should stop.
gn_status gn_sample(const gn_sampler *self, int64_t count);
