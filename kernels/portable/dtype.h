// The supported dtypes, and the casts between them.
#pragma once

#include "portable/prelude.h"

// The tables of dtypes: NumPy's name in both cases, the kind and the size. Everything that lists
// them is made from these, so that none can be left out.
#define GN_DTYPE_TABLE(X)                                                                          \
    X(BOOL, bool, 'b', 1)                                                                          \
    X(INT8, int8, 'i', 1)                                                                          \
    X(INT16, int16, 'i', 2)                                                                        \
    X(INT32, int32, 'i', 4)                                                                        \
    X(INT64, int64, 'i', 8)                                                                        \
    X(UINT8, uint8, 'u', 1)                                                                        \
    X(UINT16, uint16, 'u', 2)                                                                      \
    X(UINT32, uint32, 'u', 4)                                                                      \
    X(UINT64, uint64, 'u', 8)                                                                      \
    X(FLOAT32, float32, 'f', 4)                                                                    \
    X(FLOAT64, float64, 'f', 8)

// Arrays can have these too. But a command takes their two parts, so no loop or kernel meets them.
#define GN_COMPLEX_TABLE(X) X(COMPLEX64, complex64, 'c', 8) X(COMPLEX128, complex128, 'c', 16)

#define GN_DTYPE_MEMBER(NAME, name, kind, size) GN_##NAME,
typedef enum {
    GN_DTYPE_TABLE(GN_DTYPE_MEMBER) GN_COMPLEX_TABLE(GN_DTYPE_MEMBER)
} gn_dtype;

// NOLINTNEXTLINE(bugprone-macro-parentheses): each is a term of one sum
#define GN_DTYPE_COUNT(NAME, name, kind, size) +1
// Four bits for each size less one, so that a lookup needs neither memory nor a branch.
#define GN_DTYPE_SIZE(NAME, name, kind, size) | (uint64_t)((size) - 1) << 4 * GN_##NAME
#define GN_DTYPE_SIZES (0 GN_DTYPE_TABLE(GN_DTYPE_SIZE) GN_COMPLEX_TABLE(GN_DTYPE_SIZE))
enum {
    GN_DTYPES = 0 GN_DTYPE_TABLE(GN_DTYPE_COUNT) GN_COMPLEX_TABLE(GN_DTYPE_COUNT)
};

GN_INLINE int64_t gn_dtype_size(gn_dtype dtype) {
    return (int64_t)(GN_DTYPE_SIZES >> 4 * dtype & 15) + 1;
}

GN_INLINE bool gn_is_complex(gn_dtype dtype) {
    return dtype >= GN_COMPLEX64;
}

// That of a complex number's two parts.
GN_INLINE gn_dtype gn_part_dtype(gn_dtype dtype) {
    return dtype == GN_COMPLEX64 ? GN_FLOAT32 : GN_FLOAT64;
}

GN_INLINE bool gn_is_float(gn_dtype dtype) {
    return dtype == GN_FLOAT32 || dtype == GN_FLOAT64;
}

GN_INLINE bool gn_is_unsigned(gn_dtype dtype) {
    return dtype >= GN_UINT8 && dtype <= GN_UINT64;
}

// Keeps the bits that `dtype` has, and extends them to 64. Any nonzero bool is true.
GN_INLINE gn_bits gn_wrap(gn_dtype dtype, gn_bits bits) {
    switch (dtype) {
    case GN_BOOL:
        return (uint8_t)bits != 0;
    case GN_INT8:
        return (gn_bits)(int8_t)bits;
    case GN_INT16:
        return (gn_bits)(int16_t)bits;
    case GN_INT32:
        return (gn_bits)(int32_t)bits;
    case GN_UINT8:
        return (uint8_t)bits;
    case GN_UINT16:
        return (uint16_t)bits;
    case GN_UINT32:
    case GN_FLOAT32:
        return (uint32_t)bits;
    default:
        return bits;
    }
}

GN_INLINE double gn_to_double(gn_dtype dtype, gn_bits bits) {
    switch (dtype) {
    case GN_FLOAT64:
        return gn_double_of(bits);
    case GN_FLOAT32:
        return gn_float_of(bits);
    case GN_UINT64:
        return (double)bits;
    case GN_INT64:
    case GN_UINT32:
        return (double)(int64_t)bits;
    default:
        return (int32_t)bits; // AVX2 converts 32-bit integers, but not 64-bit ones
    }
}

GN_INLINE float gn_to_float(gn_dtype dtype, gn_bits bits) {
    switch (dtype) {
    case GN_FLOAT64:
        return (float)gn_double_of(bits);
    case GN_FLOAT32:
        return gn_float_of(bits);
    case GN_UINT64:
        return (float)bits;
    case GN_INT64:
    case GN_UINT32:
        return (float)(int64_t)bits;
    default:
        return (float)(int32_t)bits;
    }
}

GN_INLINE bool gn_is_nonzero(gn_dtype dtype, gn_bits bits) {
    if (dtype == GN_FLOAT32) {
        return gn_float_of(bits) != 0;
    }
    return dtype == GN_FLOAT64 ? gn_double_of(bits) != 0 : bits != 0;
}

GN_INLINE bool gn_is_nan(gn_dtype dtype, gn_bits bits) {
    const float narrow = gn_float_of(bits);
    const double wide = gn_double_of(bits);
    return dtype == GN_FLOAT32 ? narrow != narrow : dtype == GN_FLOAT64 && wide != wide;
}

// C leaves a float outside the integers undefined, and the CPU and the GPU differ on it. Both get
// what NumPy does on x86, which converts to int32 or int64 and gives the lowest if it cannot.
GN_INLINE gn_bits gn_truncate(gn_dtype to, double value) {
    const bool is_wide = to == GN_INT64 || to == GN_UINT64;
    const double limit = is_wide ? 0x1p63 : 0x1p31;
    const gn_bits top_bit = is_wide ? 1ULL << 63 : 1ULL << 31;
    const bool is_high = (to == GN_UINT64 || to == GN_UINT32) && value >= limit;
    const double rest = is_high ? value - limit : value;
    const double within = fabs(rest) < limit ? rest : -limit;
    const gn_bits low = is_wide ? (gn_bits)(int64_t)within : (gn_bits)(int32_t)within;
    return is_high ? low ^ top_bit : low;
}

// NumPy's `astype`.
GN_INLINE gn_bits gn_cast(gn_dtype from, gn_dtype to, gn_bits bits) {
    if (from == to) {
        return bits;
    }
    switch (to) {
    case GN_BOOL:
        return gn_is_nonzero(from, bits);
    case GN_FLOAT32:
        return gn_float_bits(gn_to_float(from, bits));
    case GN_FLOAT64:
        return gn_double_bits(gn_to_double(from, bits));
    default:
        return gn_wrap(to, gn_is_float(from) ? gn_truncate(to, gn_to_double(from, bits)) : bits);
    }
}
