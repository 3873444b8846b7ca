// CUDA's maths functions, from the host's library. <cmath> would double the time to compile.
#pragma once

#include "emulation/special.h"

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
