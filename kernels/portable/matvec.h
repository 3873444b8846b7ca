// One term of a dot product.
#pragma once

#include "portable/dtype.h"

// The dtype of a term. Floats multiply in float64, where a product of float32s is exact. Integers
// wrap, so the low bits of the sum need only the low bits of each term.
GN_INLINE gn_dtype gn_term_dtype(gn_dtype dtype) {
    if (gn_is_float(dtype)) {
        return GN_FLOAT64;
    }
    return gn_dtype_size(dtype) == 8 ? GN_UINT64 : GN_UINT32;
}

GN_INLINE gn_bits gn_term(gn_dtype dtype, gn_bits a, gn_bits b) {
    if (gn_is_float(dtype)) {
        return gn_double_bits(gn_to_double(dtype, a) * gn_to_double(dtype, b));
    }
    const uint32_t narrow = (uint32_t)a * (uint32_t)b;
    return gn_dtype_size(dtype) == 8 ? a * b : narrow;
}
