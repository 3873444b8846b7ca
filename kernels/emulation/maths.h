// CUDA's maths functions, from the host's library. <cmath> would double the time to compile.
#pragma once

// A function of that name for double, as C has it, and an overload for float.
#define GN_UNARY(name)                                                                             \
    extern "C" double name(double) noexcept;                                                       \
    extern "C" float name##f(float) noexcept;                                                      \
    inline float name(float x) {                                                                   \
        return name##f(x);                                                                         \
    }
#define GN_BINARY(name)                                                                            \
    extern "C" double name(double, double) noexcept;                                               \
    extern "C" float name##f(float, float) noexcept;                                               \
    inline float name(float x, float y) {                                                          \
        return name##f(x, y);                                                                      \
    }
// The host's versions of these are less accurate than CUDA's, so they take a wider type.
#define GN_WIDENED(name, wider)                                                                    \
    template <class T>                                                                             \
    T name(T x) {                                                                                  \
        return static_cast<T>(wider(x));                                                           \
    }

GN_UNARY(fabs)
GN_UNARY(floor)
GN_UNARY(ceil)
GN_UNARY(trunc)
GN_UNARY(rint)
GN_UNARY(sqrt)
GN_UNARY(exp)
GN_UNARY(exp2)
GN_UNARY(expm1)
GN_UNARY(log)
GN_UNARY(log2)
GN_UNARY(log10)
GN_UNARY(log1p)
GN_UNARY(sin)
GN_UNARY(cos)
GN_UNARY(tan)
GN_UNARY(asin)
GN_UNARY(acos)
GN_UNARY(atan)
GN_UNARY(sinh)
GN_UNARY(cosh)
GN_UNARY(tanh)
GN_UNARY(asinh)
GN_UNARY(acosh)
GN_UNARY(atanh)
GN_UNARY(erf)
GN_UNARY(erfc)
GN_UNARY(tgamma)
GN_UNARY(lgamma)
GN_BINARY(fmin)
GN_BINARY(fmax)
GN_BINARY(fmod)
GN_BINARY(copysign)
GN_BINARY(nextafter)
GN_BINARY(pow)
GN_BINARY(atan2)
GN_BINARY(hypot)

extern "C" {
double fma(double, double, double) noexcept;
float fmaf(float, float, float) noexcept;
double ldexp(double, int) noexcept;
double frexp(double, int *) noexcept;
long double j0l(long double) noexcept;
long double j1l(long double) noexcept;
}

inline float fma(float a, float b, float c) {
    return fmaf(a, b, c);
}

inline float ldexp(float x, int exponent) {
    return __builtin_ldexpf(x, exponent);
}

inline float frexp(float x, int *exponent) {
    return __builtin_frexpf(x, exponent);
}

template <class T>
bool isnan(T x) {
    return __builtin_isnan(x);
}

template <class T>
bool isinf(T x) {
    return __builtin_isinf(x);
}

template <class T>
bool isfinite(T x) {
    return __builtin_isfinite(x);
}

template <class T>
bool signbit(T x) {
    return __builtin_signbit(x);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are CUDA's
inline float __fdividef(float a, float b) {
    return a / b;
}

extern "C" inline float __expf(float x) noexcept {
    return expf(x);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// What the host's library lacks.
namespace gn_emulation {

constexpr long double ROOT_OF_TWO = 1.41421356237309504880L;
constexpr long double ROOT_OF_PI = 1.77245385090551602730L;
constexpr int NEWTON_STEPS = 12;

// For p from 0 to 1. Newton's method on log(erfc(x)), which is concave and nearly a parabola.
inline long double inverse_erfc(long double p) {
    long double x = __builtin_sqrtl(-__builtin_logl(p));
    for (int step = 0; step < NEWTON_STEPS && isfinite(x); step++) {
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

GN_WIDENED(cbrt, __builtin_cbrtl)
GN_WIDENED(j0, j0l)
GN_WIDENED(j1, j1l)
GN_WIDENED(erfinv, gn_emulation::inverse_erf)
GN_WIDENED(erfcx, gn_emulation::scaled_erfc)
GN_WIDENED(normcdf, gn_emulation::normal_cdf)
GN_WIDENED(normcdfinv, gn_emulation::inverse_normal_cdf)
GN_WIDENED(cyl_bessel_i0, gn_emulation::bessel_i0)

#undef GN_UNARY
#undef GN_BINARY
#undef GN_WIDENED
