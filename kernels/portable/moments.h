// Variance in one pass.
//
// Sums are taken about a shift that lies among the data, so they do not cancel: a lane shifts by
// its first element, and a merge moves both sides close to their common mean. Moving is exact
// algebra for any shift, so the error of that mean costs no accuracy, as it would in Chan's update.
#pragma once

#include "portable/prelude.h"

typedef struct {
    double count;
    double shift;
    double sum;     // of x - shift
    double squares; // of x - shift
} gn_moments;

GN_INLINE gn_moments gn_moments_add(gn_moments m, double x, bool skip) {
    m.shift = m.count == 0 ? x : m.shift;
    const double deviation = skip ? 0 : x - m.shift;
    m.count += skip ? 0 : 1;
    m.sum += deviation;
    m.squares += deviation * deviation;
    return m;
}

// The same but for the count, for a lane that skips nothing and so need not keep one as it goes.
GN_INLINE gn_moments gn_moments_add_uncounted(gn_moments m, double x, bool first) {
    m.shift = first ? x : m.shift;
    m.sum += x - m.shift;
    m.squares += (x - m.shift) * (x - m.shift);
    return m;
}

GN_INLINE gn_moments gn_moments_move(gn_moments m, double shift) {
    const double step = m.shift - shift;
    const double sum = m.sum + m.count * step;
    m.squares += step * (m.sum + sum);
    m.sum = sum;
    m.shift = shift;
    return m;
}

// Exact for a power of two, and at most an eighth too large. A division would cost more than all
// the rest of a merge.
GN_INLINE double gn_rough_reciprocal(double count) {
    return gn_double_of(0x7fe0000000000000ULL - gn_double_bits(count));
}

GN_INLINE gn_moments gn_moments_merge(gn_moments a, gn_moments b) {
    // An empty side must change nothing, so then both take the other's shift and nothing moves.
    a.shift = a.count == 0 ? b.shift : a.shift;
    b.shift = b.count == 0 ? a.shift : b.shift;
    const double count = a.count + b.count;
    const double offset =
        (a.sum + b.sum + b.count * (b.shift - a.shift)) * gn_rough_reciprocal(count);
    const double shift = a.count * b.count == 0 ? a.shift : a.shift + offset;
    a = gn_moments_move(a, shift);
    b = gn_moments_move(b, shift);
    const gn_moments merged = {count, shift, count == 0 ? 0 : a.sum + b.sum,
                               count == 0 ? 0 : a.squares + b.squares};
    return merged;
}

// The sum of squared deviations from the mean.
GN_INLINE double gn_moments_spread(gn_moments m) {
    if (m.count == 0) {
        return 0;
    }
    if (!gn_is_finite(m.sum)) {
        return GN_NAN;
    }
    if (!gn_is_finite(m.squares)) {
        return GN_INFINITY; // finite data whose squares overflowed
    }
    const double spread = m.squares - m.sum * (m.sum / m.count);
    return spread > 0 ? spread : 0;
}

// Integers of up to 16 bits need no shift: their sums are exact, for up to so many of them.
#define GN_MOST_POWERS 0x1p33

typedef struct {
    int64_t sum;
    uint64_t squares; // it may wrap, since the squares about the mean do not
} gn_powers;

GN_INLINE gn_powers gn_powers_add(gn_powers p, int32_t x) {
    const uint32_t square = (uint32_t)x * (uint32_t)x;
    p.sum += x;
    p.squares += square;
    return p;
}

GN_INLINE double gn_powers_variance(gn_powers p, int64_t count, double freedom) {
    if (count <= 1 << 15) {
        const int64_t scaled = count * (int64_t)p.squares - p.sum * p.sum;
        return (double)scaled / ((double)gn_max(count, 1) * freedom);
    }
    const int64_t mean = (int64_t)rint((double)p.sum / (double)count);
    const int64_t rest = p.sum - count * mean;
    const uint64_t squares = p.squares - (uint64_t)mean * (uint64_t)(p.sum + rest);
    return ((double)squares - (double)rest * ((double)rest / (double)count)) / freedom;
}
