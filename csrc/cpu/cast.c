#include "cpu/cast.h"

#include "cpu/simd.h"

GN_INLINE void cast_pair(gn_dtype to, gn_dtype from, const char *restrict source,
                         char *restrict target, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const gn_bits element = gn_load(from, source + i * gn_dtype_size(from));
        gn_store(to, target + i * gn_dtype_size(to), gn_cast(from, to, element));
    }
}

// Signed and unsigned targets of one size get the same bits, except from floats that only one
// holds.
GN_INLINE void cast_from(gn_dtype from, gn_dtype to, const char *source, char *target,
                         int64_t count) {
    if (to == GN_FLOAT64) {
        cast_pair(GN_FLOAT64, from, source, target, count);
    } else if (to == GN_FLOAT32) {
        cast_pair(GN_FLOAT32, from, source, target, count);
    } else if (to == GN_BOOL) {
        cast_pair(GN_BOOL, from, source, target, count);
    } else if (to == GN_UINT64 && gn_is_float(from)) {
        cast_pair(GN_UINT64, from, source, target, count);
    } else if (to == GN_UINT32 && gn_is_float(from)) {
        cast_pair(GN_UINT32, from, source, target, count);
    } else if (gn_dtype_size(to) == 8) {
        cast_pair(GN_INT64, from, source, target, count);
    } else if (gn_dtype_size(to) == 4) {
        cast_pair(GN_INT32, from, source, target, count);
    } else if (gn_dtype_size(to) == 2) {
        cast_pair(GN_INT16, from, source, target, count);
    } else {
        cast_pair(GN_INT8, from, source, target, count);
    }
}

GN_PER_SIMD_LEVEL(cast,
                  (gn_dtype from, gn_dtype to, const char *source, char *target, int64_t count),
                  GN_WITH_CONSTANT_DTYPE(from, cast_from, to, source, target, count));

void gn_cast_run(gn_dtype from, gn_dtype to, const char *source, char *target, int64_t count) {
    cast[gn_simd_level](from, to, source, target, count);
}
