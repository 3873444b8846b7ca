// One step of Horner's rule, plain and compensated.
//
// The compensated form is that of Graillat, Langlois and Louvet (2005): it computes each step's
// rounding errors exactly, runs Horner's rule on them too, and adds that correction at the end.
#pragma once

#include "portable/dtype.h"

// A polynomial's coefficients in device memory.
typedef struct {
    const char *leading;
    int64_t stride; // bytes
    int64_t count;
    const volatile int *stop; // set by the host when the call should stop
} gn_coefficients;

// a * b + c in `dtype`, with one rounding.
GN_INLINE gn_bits gn_multiply_add(gn_dtype dtype, gn_bits a, gn_bits b, gn_bits c) {
    switch (dtype) {
    case GN_FLOAT32:
        return gn_float_bits(fmaf(gn_float_of(a), gn_float_of(b), gn_float_of(c)));
    case GN_FLOAT64:
        return gn_double_bits(fma(gn_double_of(a), gn_double_of(b), gn_double_of(c)));
    default:
        return gn_wrap(dtype, a * b + c);
    }
}

GN_INLINE gn_bits gn_float_add(gn_dtype dtype, gn_bits a, gn_bits b) {
    return dtype == GN_FLOAT32 ? gn_float_bits(gn_float_of(a) + gn_float_of(b))
                               : gn_double_bits(gn_double_of(a) + gn_double_of(b));
}

GN_INLINE gn_bits gn_float_multiply(gn_dtype dtype, gn_bits a, gn_bits b) {
    return dtype == GN_FLOAT32 ? gn_float_bits(gn_float_of(a) * gn_float_of(b))
                               : gn_double_bits(gn_double_of(a) * gn_double_of(b));
}

GN_INLINE gn_bits gn_float_negate(gn_dtype dtype, gn_bits a) {
    return dtype == GN_FLOAT32 ? gn_float_bits(-gn_float_of(a)) : gn_double_bits(-gn_double_of(a));
}

GN_INLINE gn_bits gn_float_subtract(gn_dtype dtype, gn_bits a, gn_bits b) {
    return gn_float_add(dtype, a, gn_float_negate(dtype, b));
}

typedef struct {
    gn_bits value;
    gn_bits correction;
} gn_horner;

// Only float dtypes can be `compensated`.
GN_INLINE gn_horner gn_horner_step(gn_dtype dtype, bool compensated, gn_horner so_far, gn_bits x,
                                   gn_bits coefficient) {
    if (!compensated) {
        so_far.value = gn_multiply_add(dtype, so_far.value, x, coefficient);
        return so_far;
    }
    const gn_bits product = gn_float_multiply(dtype, so_far.value, x);
    const gn_bits product_error =
        gn_multiply_add(dtype, so_far.value, x, gn_float_negate(dtype, product));

    // Knuth's two-sum.
    const gn_bits sum = gn_float_add(dtype, product, coefficient);
    const gn_bits from_coefficient = gn_float_subtract(dtype, sum, product);
    const gn_bits from_product = gn_float_subtract(dtype, sum, from_coefficient);
    const gn_bits sum_error = gn_float_add(dtype, gn_float_subtract(dtype, product, from_product),
                                           gn_float_subtract(dtype, coefficient, from_coefficient));

    const gn_bits error = gn_float_add(dtype, product_error, sum_error);
    const gn_horner next = {sum, gn_multiply_add(dtype, so_far.correction, x, error)};
    return next;
}

GN_INLINE gn_bits gn_horner_result(gn_dtype dtype, bool compensated, gn_horner so_far) {
    // After an overflow the correction is NaN, and must not spoil an infinite value.
    if (!compensated || !gn_is_finite(gn_to_double(dtype, so_far.correction))) {
        return so_far.value;
    }
    return gn_float_add(dtype, so_far.value, so_far.correction);
}
