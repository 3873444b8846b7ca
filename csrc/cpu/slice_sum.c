#include "cpu/slice_sum.h"

#include "cpu/simd.h"
#include "portable/order.h"
#include "portable/statistics.h"

enum {
    WIDTH = 8,
    MOST_LEVELS = 64
};

typedef struct {
    const char *a;
    long a_stride;
    const char *b;
    long b_stride;
} terms;

GN_INLINE double number_at(long size, const char *address) {
    const gn_dtype dtype = size == sizeof(float) ? GN_FLOAT32 : GN_FLOAT64;
    return gn_to_double(dtype, gn_load(dtype, address));
}

GN_INLINE double term(long size, bool has_b, terms of, long i) {
    const double first = number_at(size, of.a + i * of.a_stride);
    return has_b ? first * number_at(size, of.b + i * of.b_stride) : first;
}

// A lane with no element is zero, which changes no sum.
GN_INLINE double leaf(long size, bool has_b, terms of, long first, long count, long lanes) {
    if (lanes < 1) {
        __builtin_unreachable();
    }
    double lane[GN_MAX_LANES];
    const long rows = count >> gn_ceil_log2(lanes);
    for (long at = 0; at < lanes; at += WIDTH) {
        double part[WIDTH] = {0};
        for (long row = 0; lanes >= WIDTH && row < rows; row++) {
            for (int i = 0; i < WIDTH; i++) {
                part[i] += term(size, has_b, of, first + row * lanes + at + i);
            }
        }
        memcpy(lane + at, part, sizeof part);
    }
    const long done = lanes >= WIDTH ? rows * lanes : 0;
    for (long start = done; start < count; start += lanes) {
        for (long i = 0; i < gn_min(lanes, count - start); i++) {
            lane[i] += term(size, has_b, of, first + start + i);
        }
    }
    for (long left = lanes; left > WIDTH; left /= 2) {
        for (long at = 0; at < left / 2; at += WIDTH) {
            double pairs[WIDTH];
            for (long i = 0; i < WIDTH; i++) {
                pairs[i] = lane[2 * (at + i)] + lane[2 * (at + i) + 1];
            }
            memcpy(lane + at, pairs, sizeof pairs);
        }
    }
    return ((lane[0] + lane[1]) + (lane[2] + lane[3])) +
           ((lane[4] + lane[5]) + (lane[6] + lane[7]));
}

GN_INLINE double total(long size, bool has_b, terms of, long count, long inner) {
    double sum = 0;
    if (count <= GN_SHORT_SEQUENCE) {
        for (long i = 0; i < count; i++) {
            sum += term(size, has_b, of, i);
        }
        return sum;
    }
    const long lanes = gn_lanes(count, inner);
    const long length = lanes * GN_LANE_DEPTH;
    double waiting[MOST_LEVELS];
    int depth = 0;
    for (long first = 0, leaves = 1; first < count; first += length, leaves++) {
        sum = leaf(size, has_b, of, first, gn_min(length, count - first), lanes);
        for (long merged = leaves; merged % 2 == 0; merged /= 2) {
            sum = waiting[--depth] + sum;
        }
        waiting[depth++] = sum;
    }
    for (depth--; depth > 0; depth--) {
        sum = waiting[depth - 1] + sum;
    }
    return sum;
}

GN_INLINE double of_size(long size, terms of, long count, long inner) {
    const terms packed = {of.a, size, of.b, size};
    if (!of.b) {
        return of.a_stride == size ? total(size, false, packed, count, inner)
                                   : total(size, false, of, count, inner);
    }
    return of.a_stride == size && of.b_stride == size ? total(size, true, packed, count, inner)
                                                      : total(size, true, of, count, inner);
}

#define DEFINE(name, target)                                                                       \
    target static double name(long size, const char *a, long a_stride, const char *b,              \
                              long b_stride, long count, long inner) {                             \
        const terms of = {a, a_stride, b, b_stride};                                               \
        return size == sizeof(float) ? of_size(sizeof(float), of, count, inner)                    \
                                     : of_size(sizeof(double), of, count, inner);                  \
    }
DEFINE(baseline, )
DEFINE(avx2, GN_TARGET_AVX2)
DEFINE(avx512, GN_TARGET_AVX512)

gn_slice_sum gn_find_slice_sum(void) {
    return (gn_slice_sum[]){baseline, avx2, avx512}[gn_simd_level];
}

// Of so many lanes, which are a power of two, or fewer.
static gn_moments moments_of(long size, terms of, long count, long lanes, long first_lane,
                             long width) {
    gn_moments total = {0, 0, 0, 0};
    const long length = lanes * GN_LANE_DEPTH;
    const long start = first_lane / lanes * length;
    const long first = start + first_lane % lanes;
    if (width > 1 && first < count) {
        return gn_moments_merge(
            moments_of(size, of, count, lanes, first_lane, width / 2),
            moments_of(size, of, count, lanes, first_lane + width / 2, width / 2));
    }
    for (long i = first; i < gn_min(count, start + length); i += lanes) {
        total = gn_moments_add(total, term(size, false, of, i), false);
    }
    return total;
}

double gn_slice_variance(long size, const char *a, long stride, long count, double ddof) {
    const long lanes = gn_lanes(count, 1);
    const long leaves = gn_max((count - 1) / (lanes * GN_LANE_DEPTH) + 1, 1);
    const gn_state state = {.moments = moments_of(size, (terms){a, stride, NULL, 0}, count, lanes,
                                                  0, lanes << gn_ceil_log2(leaves))};
    return gn_variance(GN_MOMENTS, state, count, ddof);
}
