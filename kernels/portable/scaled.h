// A float with its exponent held apart, so that a product overflows only in its final value.
#pragma once

#include "portable/prelude.h"

typedef struct {
    double mantissa;
    int64_t exponent;
} gn_scaled;

// The mantissa's magnitude lands in [1, 2). Zero, infinity and NaN stay as they are.
GN_INLINE gn_scaled gn_scaled_split(double x) {
    const gn_bits exponent_mask = 0x7ff0000000000000ULL;
    const bool subnormal = fabs(x) < 0x1p-1022;
    const gn_bits bits = gn_double_bits(subnormal ? x * 0x1p64 : x);
    const bool special = x == 0 || !gn_is_finite(x);
    const double mantissa = gn_double_of((bits & ~exponent_mask) | gn_double_bits(1));
    const int64_t exponent = (int64_t)((bits & exponent_mask) >> 52) - (subnormal ? 1087 : 1023);
    const gn_scaled split = {special ? x : mantissa, special ? 0 : exponent};
    return split;
}

// A lane is too short for its mantissas to overflow, so only a merge splits the product again.
GN_INLINE gn_scaled gn_scaled_times(gn_scaled a, double x) {
    const gn_scaled b = gn_scaled_split(x);
    a.mantissa *= b.mantissa;
    a.exponent += b.exponent;
    return a;
}

GN_INLINE gn_scaled gn_scaled_merge(gn_scaled a, gn_scaled b) {
    gn_scaled product = gn_scaled_split(a.mantissa * b.mantissa);
    product.exponent += a.exponent + b.exponent;
    return product;
}

GN_INLINE double gn_scaled_value(gn_scaled a) {
    const int64_t beyond_range = 4096;
    return ldexp(a.mantissa, (int)gn_max(-beyond_range, gn_min(a.exponent, beyond_range)));
}
