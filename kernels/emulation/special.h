// CUDA's maths functions that the host's library lacks.
#pragma once

namespace gn_emulation {

constexpr long double ROOT_OF_TWO = 1.41421356237309504880L;
constexpr long double ROOT_OF_PI = 1.77245385090551602730L;
constexpr int NEWTON_STEPS = 12;

// For p from 0 to 1. Newton's method on log(erfc(x)), which is concave and nearly a parabola.
inline long double inverse_erfc(long double p) {
    long double x = __builtin_sqrtl(-__builtin_logl(p));
    for (int step = 0; step < NEWTON_STEPS && __builtin_isfinite(x); step++) {
        const long double tail = __builtin_erfcl(x);
        x += __builtin_logl(tail / p) * tail * __builtin_expl(x * x) * ROOT_OF_PI / 2;
    }
    return x;
}

inline long double inverse_erf(long double y) {
    if (!(__builtin_fabsl(y) <= 0.5)) {
        return __builtin_copysignl(inverse_erfc(1 - __builtin_fabsl(y)), y);
    }
    long double x = y;
    for (int step = 0; step < NEWTON_STEPS && y != 0; step++) {
        x -= (__builtin_erfl(x) - y) * __builtin_expl(x * x) * ROOT_OF_PI / 2;
    }
    return x;
}

inline long double normal_cdf(long double x) {
    return __builtin_erfcl(-x / ROOT_OF_TWO) / 2;
}

inline long double inverse_normal_cdf(long double p) {
    return ROOT_OF_TWO * (p < 0.25 ? -inverse_erfc(2 * p) : inverse_erf(2 * p - 1));
}

// Where its two factors would leave the range, the continued fraction needs few terms.
inline long double scaled_erfc(long double x) {
    if (!(x > 25)) {
        return __builtin_erfcl(x) * __builtin_expl(x * x);
    }
    long double fraction = x;
    for (int k = 12; k > 0; k--) {
        fraction = x + k / (2 * fraction);
    }
    return 1 / (ROOT_OF_PI * fraction);
}

// The power series, whose terms are all positive.
inline long double bessel_i0(long double x) {
    long double sum = 1;
    long double term = 1;
    for (int k = 1; term > sum * 0x1p-70L; k++) {
        term *= x / (2 * k) * x / (2 * k);
        sum += term;
    }
    return sum;
}

} // namespace gn_emulation
