// Runs a formula's tape: all its entries over one strip of elements after another, so that what one
// entry writes is still in the first-level cache for the next.
#pragma once

#include "core/formula.h"
#include "core/cancel_token.h"

// NumPy's loops take buffers that touch for overlapping, and then round differently.
enum {
    GN_BUFFER_GAP = 64
};

// A formula's inputs and then its outputs, as rows. Each row is aligned and packed.
typedef struct {
    int64_t count;
    uint64_t repeated; // a bit for each of the chained inputs that has one value in each row
    char *start[GN_MAX_INPUTS + GN_MAX_OUTPUTS];
    int64_t stride[GN_MAX_INPUTS + GN_MAX_OUTPUTS]; // from one row to the next
} gn_rows;

int64_t gn_register_bytes(const gn_formula *formula);

void gn_run_tape(const gn_formula_job *job, const gn_rows *rows, int64_t length, char *registers,
                 const gn_cancel_token *token);
