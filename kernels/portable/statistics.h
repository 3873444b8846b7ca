// The last step of a reduction: from a reducer's final state to the number that was asked for.
#pragma once

#include "portable/reducers.h"

typedef enum {
    GN_TOTAL, // the sum, product or count itself
    GN_MEAN,
    GN_VARIANCE,
    GN_DEVIATION,
    GN_LOWEST,
    GN_HIGHEST,
    GN_POSITION,
    GN_ALL,
} gn_statistic;

enum {
    GN_MAX_STATISTICS = 2
};

// The eight-byte dtype in which gn_finish answers.
GN_INLINE gn_dtype gn_finished_dtype(gn_reducer reducer, gn_statistic statistic, gn_dtype dtype) {
    if (!gn_is_exact(reducer) || statistic == GN_MEAN || reducer == GN_INTEGER_MOMENTS) {
        return GN_FLOAT64;
    }
    if (gn_is_search(reducer) || reducer == GN_NONZERO_COUNT) {
        return GN_INT64;
    }
    if (gn_is_float(dtype)) {
        return GN_FLOAT64;
    }
    return gn_is_unsigned(dtype) ? GN_UINT64 : GN_INT64;
}

GN_INLINE gn_bits gn_finish_range(gn_statistic statistic, gn_dtype dtype, gn_state state) {
    const gn_bits low = gn_key_element(dtype, state.range.low);
    const gn_bits high = gn_key_element(dtype, state.range.high);
    // A NaN's key lies beyond one infinity or the other. So do the keys of a fresh state.
    if (gn_is_nan(dtype, low) || gn_is_nan(dtype, high)) {
        return gn_double_bits(GN_NAN);
    }
    const gn_bits chosen = statistic == GN_LOWEST ? low : high;
    return gn_is_float(dtype) ? gn_cast(dtype, GN_FLOAT64, chosen) : chosen;
}

GN_INLINE double gn_variance(gn_reducer reducer, gn_state state, int64_t length, double ddof) {
    const double freedom =
        (reducer == GN_NAN_MOMENTS ? state.moments.count : (double)length) - ddof;
    // With no freedom left, NumPy's var divides by zero and its nanvar gives NaN.
    if (freedom <= 0 && reducer == GN_NAN_MOMENTS) {
        return GN_NAN;
    }
    const double divisor = freedom <= 0 ? 0 : freedom;
    return reducer == GN_INTEGER_MOMENTS ? gn_powers_variance(state.powers, length, divisor)
                                         : gn_moments_spread(state.moments) / divisor;
}

// `dtype` is the elements', `result` the one asked for, and `length` the sequence's.
GN_INLINE gn_bits gn_finish(gn_reducer reducer, gn_statistic statistic, gn_dtype dtype,
                            gn_dtype result, gn_state state, int64_t length, double ddof) {
    switch (reducer) {
    case GN_FLOAT_SUM:
    case GN_NAN_SUM: {
        const double count = reducer == GN_NAN_SUM ? state.total.count : (double)length;
        return gn_double_bits(statistic == GN_MEAN ? state.total.sum / count : state.total.sum);
    }
    case GN_FLOAT_PRODUCT:
        return gn_double_bits(gn_scaled_value(state.product));
    case GN_MOMENTS:
    case GN_INTEGER_MOMENTS:
    case GN_NAN_MOMENTS: {
        const double variance = gn_variance(reducer, state, length, ddof);
        return gn_double_bits(statistic == GN_DEVIATION ? sqrt(variance) : variance);
    }
    case GN_INTEGER_SUM:
    case GN_INTEGER_PRODUCT:
        if (statistic == GN_MEAN) {
            const double sum = gn_to_double(result, gn_wrap(result, state.integer));
            return gn_double_bits(sum / (double)length);
        }
        return state.integer;
    case GN_NONZERO_COUNT:
        return statistic == GN_ALL ? state.integer == (uint64_t)length : state.integer;
    case GN_RANGE:
    case GN_NAN_RANGE:
        return gn_finish_range(statistic, dtype, state);
    default:
        // If nothing beat the highest key, every element has it, and the first wins the tie.
        return state.best.position == INT64_MAX ? 0 : (gn_bits)state.best.position;
    }
}

// Whether nanargmin or nanargmax has no answer.
GN_INLINE bool gn_found_only_nan(gn_reducer reducer, gn_state state) {
    return gn_is_search(reducer) && gn_skips_nan(reducer) && state.best.numbers == 0;
}
