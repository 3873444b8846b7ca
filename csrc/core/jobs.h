// The arguments of each job, beyond its plan. Both back ends take the same ones.
#pragma once

#include "core/status.h"
#include "core/view.h"
#include "portable/arange.h"
#include "portable/draws.h"
#include "portable/matvec.h"
#include "portable/sparse.h"
#include "portable/statistics.h"

// What follows the map in a job that reduces. There is one statistic for each output.
typedef struct {
    gn_reducer reducer;
    gn_statistic statistic[GN_MAX_STATISTICS];
    gn_dtype element; // what the map yields
    gn_dtype result;  // a result is rounded or wrapped to this, then cast to its output's dtype
    double ddof;
    int sums; // if the map has several values, each with an output and the first statistic; or 0
} gn_reduction;

typedef struct {
    gn_reduction reduction;
    bool zero_nan; // replace NaN before the cast to `element`, which would lose it
} gn_reduce_job;

typedef struct {
    gn_view coefficients; // one axis, the leading coefficient first; not empty
    gn_dtype dtype;
    bool compensated;
} gn_polyval_job;

// These two fill their one output, which is packed.
typedef struct {
    gn_sparse_kind kind;
    gn_sparse matrix;
} gn_sparse_job;

typedef struct {
    gn_draw_method method;
    const void *table;
    int64_t count; // of numbers, without the ending
} gn_draw_job;

// The matvec job takes a gn_reduce_job, the arange job a gn_arange, and the copy job nothing.

// For sums of products in `dtype`.
static inline gn_reduce_job gn_dot_job(gn_dtype dtype) {
    const gn_reducer for_numbers = gn_is_float(dtype) ? GN_FLOAT_SUM : GN_INTEGER_SUM;
    return (gn_reduce_job){
        .reduction = {.reducer = dtype == GN_BOOL ? GN_NONZERO_COUNT : for_numbers,
                      .element = gn_term_dtype(dtype),
                      .result = dtype}};
}

static inline bool gn_can_find_only_nan(gn_reducer reducer) {
    return gn_is_search(reducer) && gn_skips_nan(reducer);
}

static inline gn_status gn_only_nan_failure(void) {
    return gn_fail(GN_ERROR_VALUE, "All-NaN slice encountered");
}
