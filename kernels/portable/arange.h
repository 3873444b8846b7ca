// One element of an evenly spaced sequence.
#pragma once

#include "portable/dtype.h"

typedef struct {
    gn_bits first;
    gn_bits second;
} gn_arange;

// NumPy's rule: two elements are given, and their difference, in the dtype, is the step.
GN_INLINE gn_bits gn_arange_element(gn_dtype dtype, gn_arange given, int64_t index) {
    gn_bits element;
    if (dtype == GN_FLOAT32) {
        const float first = gn_float_of(given.first);
        element = gn_float_bits(first + (float)index * (gn_float_of(given.second) - first));
    } else if (dtype == GN_FLOAT64) {
        const double first = gn_double_of(given.first);
        element = gn_double_bits(first + (double)index * (gn_double_of(given.second) - first));
    } else {
        element = gn_wrap(dtype, given.first + (gn_bits)index * (given.second - given.first));
    }
    const gn_bits early = index == 0 ? given.first : given.second;
    return index < 2 ? early : element;
}
