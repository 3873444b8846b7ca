// Variance in one pass.
//
// Sums are taken about a shift that lies among the data, so they do not cancel: a lane shifts by
// its first element, and a merge moves both sides to their common mean. Moving is exact algebra for
// any shift, so the rounding of that mean costs no accuracy, as it would in Chan's update.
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

GN_INLINE gn_moments gn_moments_move(gn_moments m, double shift) {
    const double step = m.shift - shift;
    const double sum = m.sum + m.count * step;
    m.squares += step * (m.sum + sum);
    m.sum = sum;
    m.shift = shift;
    return m;
}

GN_INLINE gn_moments gn_moments_merge(gn_moments a, gn_moments b) {
    // An empty side must change nothing, so then both take the other's shift and nothing moves.
    a.shift = a.count == 0 ? b.shift : a.shift;
    b.shift = b.count == 0 ? a.shift : b.shift;
    const double count = a.count + b.count;
    const double offset = (a.sum + b.sum + b.count * (b.shift - a.shift)) / count;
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
