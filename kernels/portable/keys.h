// Keys: signed integers that sort as the elements do, so that one comparison serves every dtype.
// A dtype of up to four bytes has a 32-bit key, which doubles the elements in a SIMD register.
#pragma once

#include "portable/dtype.h"

GN_INLINE bool gn_key_is_narrow(gn_dtype dtype) {
    return gn_dtype_size(dtype) <= 4;
}

GN_INLINE int64_t gn_key_highest(gn_dtype dtype) {
    return gn_key_is_narrow(dtype) ? INT32_MAX : INT64_MAX;
}

GN_INLINE bool gn_key_less(gn_dtype dtype, int64_t a, int64_t b) {
    return gn_key_is_narrow(dtype) ? (int32_t)a < (int32_t)b : a < b;
}

// `condition ? a : b`, spelled so that the compiler keeps narrow keys narrow.
GN_INLINE int64_t gn_key_select(gn_dtype dtype, bool condition, int64_t a, int64_t b) {
    if (gn_key_is_narrow(dtype)) {
        const int32_t narrow_a = (int32_t)a;
        const int32_t narrow_b = (int32_t)b;
        const int32_t chosen = condition ? narrow_a : narrow_b;
        return chosen;
    }
    return condition ? a : b;
}

// Floats sort as -NaN < -inf < -0 < +0 < inf < NaN.
GN_INLINE int64_t gn_key(gn_dtype dtype, gn_bits bits) {
    const int32_t narrow = (int32_t)bits;
    const int64_t wide = (int64_t)bits;
    switch (dtype) {
    case GN_FLOAT32:
        return narrow ^ ((narrow >> 31) & INT32_MAX);
    case GN_FLOAT64:
        return wide < 0 ? wide ^ INT64_MAX : wide;
    case GN_UINT32:
        return narrow ^ ~INT32_MAX;
    case GN_UINT64:
        return wide ^ ~INT64_MAX;
    default:
        return wide;
    }
}

// The mapping is its own inverse.
GN_INLINE gn_bits gn_key_element(gn_dtype dtype, int64_t key) {
    return gn_wrap(dtype, (gn_bits)gn_key(dtype, (gn_bits)key));
}

// The key that argmin and argmax minimise. As in NumPy, -0 ties with +0, and a NaN either beats
// everything or, when skipped, stands in as the worst infinity.
GN_INLINE int64_t gn_search_key(gn_dtype dtype, gn_bits bits, bool largest, bool skip_nan) {
    if (!gn_is_float(dtype)) {
        return largest ? ~gn_key(dtype, bits) : gn_key(dtype, bits);
    }
    // Both forms turn -0 into +0.
    gn_bits sought;
    gn_bits infinity;
    if (dtype == GN_FLOAT32) {
        sought = gn_float_bits(largest ? 0.0F - gn_float_of(bits) : 0.0F + gn_float_of(bits));
        infinity = gn_float_bits((float)GN_INFINITY);
    } else {
        sought = gn_double_bits(largest ? 0.0 - gn_double_of(bits) : 0.0 + gn_double_of(bits));
        infinity = gn_double_bits(GN_INFINITY);
    }
    const int64_t nan_key = skip_nan ? gn_key(dtype, infinity) : ~gn_key_highest(dtype);
    return gn_key_select(dtype, gn_is_nan(dtype, bits), nan_key, gn_key(dtype, sought));
}
