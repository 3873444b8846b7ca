#include "cpu/dot_wide.h"

#include "cpu/leaf_loops.h"

#ifdef __x86_64__
#include <immintrin.h>

enum {
    GROUP = 8, // lanes in a register
    MOST_GROUPS = GN_MAX_LANES / GROUP,
};

typedef struct {
    const char *matrix;
    int64_t row_stride;
    const char *vector;
    int64_t length;
} block;

GN_TARGET_AVX512 GN_INLINE __mmask8 present_from(const block *rows, int64_t first) {
    return (__mmask8)_bzhi_u32(UINT8_MAX, (unsigned)(rows->length - first));
}

// Lanes that are not present read as zero, which changes no sum.
GN_TARGET_AVX512 GN_INLINE __m512d load_group(gn_dtype dtype, const char *values, int64_t first,
                                              __mmask8 present) {
    const char *start = values + first * gn_dtype_size(dtype);
    return dtype == GN_FLOAT32 ? _mm512_cvtps_pd(_mm256_maskz_loadu_ps(present, start))
                               : _mm512_maskz_loadu_pd(present, start);
}

GN_TARGET_AVX512 GN_INLINE __m512d add_products(gn_dtype dtype, __m512d sums, __m512d a,
                                                __m512d b) {
    // A product of two floats is exact as a double, so fusing changes no bit.
    return dtype == GN_FLOAT32 ? _mm512_fmadd_pd(a, b, sums) : _mm512_add_pd(sums, a * b);
}

GN_TARGET_AVX512 GN_INLINE void add_group(gn_dtype dtype, const block *rows, int64_t first,
                                          __mmask8 present, __m512d *upper, __m512d *lower) {
    const char *below = rows->matrix + rows->row_stride;
    const __m512d factors = load_group(dtype, rows->vector, first, present);
    *upper = add_products(dtype, *upper, load_group(dtype, rows->matrix, first, present), factors);
    *lower = add_products(dtype, *lower, load_group(dtype, below, first, present), factors);
}

// Every other lane of the two, from the first (0) or the second (1).
GN_TARGET_AVX512 GN_INLINE __m512d alternate_lanes(int first, __m512d left, __m512d right) {
    return _mm512_permutex2var_pd(left, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14) + first,
                                  right);
}

GN_TARGET_AVX512 GN_INLINE __m512d merge_neighbours(__m512d left, __m512d right) {
    return alternate_lanes(0, left, right) + alternate_lanes(1, left, right);
}

// `sums` has the lanes of the upper row, and then those of the lower.
GN_TARGET_AVX512 GN_INLINE __m128d merge_lanes(int groups, __m512d *sums) {
#pragma GCC unroll MOST_GROUPS
    for (int64_t count = groups; count >= 1; count /= 2) {
#pragma GCC unroll MOST_GROUPS
        for (int64_t i = 0; i < count; i++) {
            sums[i] = merge_neighbours(sums[2 * i], sums[2 * i + 1]);
        }
    }
    const __m512d halves = merge_neighbours(sums[0], sums[0]);
    return _mm512_castpd512_pd128(merge_neighbours(halves, halves));
}

// Memory serves two streams faster than one, and the rows share the vector's loads.
GN_TARGET_AVX512 GN_INLINE __m128d sum_pair(gn_dtype dtype, int groups, const block *rows) {
    const int64_t size = gn_dtype_size(dtype);
    const int64_t lanes = (int64_t)groups * GROUP;
    __m512d sums[2 * MOST_GROUPS];
#pragma GCC unroll 2 * MOST_GROUPS
    for (int i = 0; i < 2 * groups; i++) {
        sums[i] = _mm512_setzero_pd();
    }
    int64_t at = 0;
    for (; at + lanes <= rows->length; at += lanes) {
        // Past the end of the upper row lies the lower, so the next pair is one row further on.
        const int64_t wanted = at * size + GN_PREFETCH_DISTANCE;
        const char *ahead =
            rows->matrix + wanted + (wanted < rows->row_stride ? 0 : rows->row_stride);
#pragma GCC unroll MOST_GROUPS
        for (int64_t g = 0; g < groups; g++) {
            if (g * GROUP * size % GN_CACHE_LINE == 0) {
                __builtin_prefetch(ahead + g * GROUP * size);
                __builtin_prefetch(ahead + g * GROUP * size + rows->row_stride);
            }
            add_group(dtype, rows, at + g * GROUP, UINT8_MAX, &sums[g], &sums[groups + g]);
        }
    }
#pragma GCC unroll MOST_GROUPS
    for (int64_t g = 0; g < groups; g++, at += GROUP) {
        if (at < rows->length) {
            add_group(dtype, rows, at, present_from(rows, at), &sums[g], &sums[groups + g]);
        }
    }
    return merge_lanes(groups, sums);
}

GN_TARGET_AVX512 GN_INLINE __m128d sum_long(gn_dtype dtype, int64_t lanes, const block *rows) {
    switch (lanes / GROUP) {
    case 1:
        return sum_pair(dtype, 1, rows);
    case 2:
        return sum_pair(dtype, 2, rows);
    case 4:
        return sum_pair(dtype, 4, rows);
    case 8:
        return sum_pair(dtype, 8, rows);
    default:
        return sum_pair(dtype, MOST_GROUPS, rows);
    }
}

GN_TARGET_AVX512 GN_INLINE void transpose(__m512d square[GROUP]) {
#pragma GCC unroll GROUP
    for (int round = 1; round < GROUP; round *= 2) {
        __m512d dealt[GROUP];
#pragma GCC unroll GROUP
        for (int64_t i = 0; i < GROUP; i++) {
            const __m512d *two = &square[2 * i % GROUP];
            dealt[i] = alternate_lanes(2 * i >= GROUP, two[0], two[1]);
        }
#pragma GCC unroll GROUP
        for (int i = 0; i < GROUP; i++) {
            square[i] = dealt[i];
        }
    }
}

// A short row has one lane, so a register holds the sums of GROUP rows instead.
GN_TARGET_AVX512 GN_INLINE __m512d sum_short(gn_dtype dtype, const block *rows) {
    gn_prefetch_ahead(rows->matrix, GROUP * rows->length * gn_dtype_size(dtype));
    __m512d sums = _mm512_setzero_pd();
    for (int64_t at = 0; at < rows->length; at += GROUP) {
        const __mmask8 present = present_from(rows, at);
        const __m512d factors = load_group(dtype, rows->vector, at, present);
        __m512d terms[GROUP];
#pragma GCC unroll GROUP
        for (int64_t row = 0; row < GROUP; row++) {
            terms[row] =
                load_group(dtype, rows->matrix + row * rows->row_stride, at, present) * factors;
        }
        transpose(terms);
#pragma GCC unroll GROUP
        for (int column = 0; column < GROUP; column++) {
            sums += terms[column];
        }
    }
    return sums;
}

GN_TARGET_AVX512 GN_INLINE int64_t sum_rows(gn_dtype dtype, block rows, int64_t count,
                                            int64_t lanes, double *sums) {
    const int64_t step = lanes == 1 ? GROUP : 2;
    int64_t done = 0;
    for (; done + step <= count; done += step) {
        if (lanes == 1) {
            _mm512_storeu_pd(&sums[done], sum_short(dtype, &rows));
        } else {
            _mm_storeu_pd(&sums[done], sum_long(dtype, lanes, &rows));
        }
        rows.matrix += step * rows.row_stride;
    }
    return done;
}

GN_TARGET_AVX512 int64_t gn_dot_wide(gn_dtype dtype, const gn_values *matrix, const char *vector,
                                     const gn_box *box, int64_t lanes, uint64_t *sums) {
    const block rows = {matrix->data, matrix->stride[GN_OUTER], vector, box->count[GN_REDUCED]};
    const int64_t count = box->count[GN_OUTER];
    return dtype == GN_FLOAT32 ? sum_rows(GN_FLOAT32, rows, count, lanes, (double *)sums)
                               : sum_rows(GN_FLOAT64, rows, count, lanes, (double *)sums);
}
#endif
