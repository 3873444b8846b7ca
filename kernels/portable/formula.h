// The steps of a formula for which the CPU cannot borrow a loop from NumPy.
#pragma once

#include "portable/dtype.h"

// Wraps. A negative exponent is refused before this runs.
GN_INLINE gn_bits gn_integer_power(gn_bits base, gn_bits exponent) {
    gn_bits power = 1;
    for (; exponent != 0; exponent >>= 1) {
        power *= exponent & 1 ? base : 1;
        base *= base;
    }
    return power;
}

// np.interp, rounding for rounding, with the end values beyond the table. `xp` rises.
GN_INLINE double gn_interpolate(double x, const double *xp, const double *fp, int64_t count) {
    if (x != x) {
        return count == 1 ? fp[0] : x;
    }
    int64_t left = 0;
    for (int64_t span = count; span > 1; span -= span / 2) {
        left += xp[left + span / 2] <= x ? span / 2 : 0;
    }
    if (left == count - 1 || x <= xp[left]) {
        return fp[left];
    }
    const double slope = (fp[left + 1] - fp[left]) / (xp[left + 1] - xp[left]);
    const double from_left = slope * (x - xp[left]) + fp[left];
    if (from_left == from_left) {
        return from_left;
    }
    // An infinity in the table made a NaN, which the other end may avoid.
    const double from_right = slope * (x - xp[left + 1]) + fp[left + 1];
    return from_right != from_right && fp[left] == fp[left + 1] ? fp[left] : from_right;
}

// In the order of np.sort, which puts NaN last.
GN_INLINE bool gn_sorts_before(gn_dtype dtype, gn_bits a, gn_bits b) {
    if (!gn_is_float(dtype)) {
        return dtype == GN_UINT64 ? a < b : (int64_t)a < (int64_t)b;
    }
    const double x = gn_to_double(dtype, a);
    const double y = gn_to_double(dtype, b);
    return (x < y) | ((y != y) & (x == x));
}

// Whether np.searchsorted puts the value after that element.
GN_INLINE bool gn_goes_after(gn_dtype dtype, gn_bits value, gn_bits element, bool is_right) {
    return is_right ? !gn_sorts_before(dtype, value, element)
                    : gn_sorts_before(dtype, element, value);
}
