// What CUDA adds to <math.h>. Its fast approximations are given their exact values.
#pragma once

#include "emulation/atomics.h"
#include "emulation/intrinsics.h"
#include "emulation/special.h"

#include <math.h>
#include <type_traits>

namespace gn_emulation {

// The argument is reduced exactly, so that whole numbers give zero.
inline long double sin_pi(long double x) {
    const long double turn = remainderl(x, 2);
    return sinl(M_PIl * (fabsl(turn) > 0.5 ? copysignl(1, turn) - turn : turn));
}

inline long double cos_pi(long double x) {
    return sin_pi(0.5 - fabsl(remainderl(x, 2)));
}

inline long double inverse_erfc_of_any(long double p) {
    return p < 0.5 ? inverse_erfc(p) : inverse_erf(1 - p);
}

inline long double inverse_root(long double x) {
    return 1 / sqrtl(x);
}

inline long double inverse_cube_root(long double x) {
    return 1 / cbrtl(x);
}

template <class A, class B>
using Common =
    std::enable_if_t<std::is_convertible_v<A, double> && !std::is_class_v<A> && !std::is_class_v<B>,
                     std::common_type_t<A, B>>;

} // namespace gn_emulation

// These are macros because newer C libraries declare the same names.
#define sinpi gn_sinpi
#define sinpif gn_sinpif
#define cospi gn_cospi
#define cospif gn_cospif
#define rsqrt gn_rsqrt
#define rsqrtf gn_rsqrtf

#define GN_NARROWED(name, wide)                                                                    \
    inline float name##f(float x) {                                                                \
        return static_cast<float>(gn_emulation::wide(x));                                          \
    }                                                                                              \
    inline float name(float x) {                                                                   \
        return name##f(x);                                                                         \
    }                                                                                              \
    template <class T>                                                                             \
    double name(T x) {                                                                             \
        return static_cast<double>(gn_emulation::wide(x));                                         \
    }

GN_NARROWED(gn_sinpi, sin_pi)
GN_NARROWED(gn_cospi, cos_pi)
GN_NARROWED(gn_rsqrt, inverse_root)
GN_NARROWED(rcbrt, inverse_cube_root)
GN_NARROWED(erfinv, inverse_erf)
GN_NARROWED(erfcinv, inverse_erfc_of_any)
GN_NARROWED(erfcx, scaled_erfc)
GN_NARROWED(normcdf, normal_cdf)
GN_NARROWED(normcdfinv, inverse_normal_cdf)

#undef GN_NARROWED

inline void sincos(float x, float *sine, float *cosine) {
    sincosf(x, sine, cosine);
}

template <class T>
void sincospi(gn_emulation::Same<T> x, T *sine, T *cosine) {
    *sine = sinpi(x);
    *cosine = cospi(x);
}

inline void sincospif(float x, float *sine, float *cosine) {
    sincospi(x, sine, cosine);
}

inline float norm3df(float x, float y, float z) {
    return hypotf(hypotf(x, y), z);
}

inline double norm3d(double x, double y, double z) {
    return hypot(hypot(x, y), z);
}

inline float fdividef(float a, float b) {
    return a / b;
}

// As in CUDA, a NaN loses. The overloads keep std::min and std::max from being chosen instead.
template <class A, class B, class T = gn_emulation::Common<A, B>>
T min(A a, B b) {
    return static_cast<T>(b) < static_cast<T>(a) || isnan(static_cast<double>(a)) ? b : a;
}

template <class A, class B, class T = gn_emulation::Common<A, B>>
T max(A a, B b) {
    return static_cast<T>(b) > static_cast<T>(a) || isnan(static_cast<double>(a)) ? b : a;
}

inline float min(float a, float b) {
    return fminf(a, b);
}

inline float max(float a, float b) {
    return fmaxf(a, b);
}

inline double min(double a, double b) {
    return fmin(a, b);
}

inline double max(double a, double b) {
    return fmax(a, b);
}

#define GN_EXTREMES(prefix, T)                                                                     \
    inline T prefix##min(T a, T b) {                                                               \
        return min(a, b);                                                                          \
    }                                                                                              \
    inline T prefix##max(T a, T b) {                                                               \
        return max(a, b);                                                                          \
    }

GN_EXTREMES(u, unsigned)
GN_EXTREMES(ll, long long)
GN_EXTREMES(ull, unsigned long long)

#undef GN_EXTREMES

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are CUDA's
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __sincosf sincosf
#define __fdividef fdividef
#define __frsqrt_rn rsqrtf

inline float __saturatef(float x) {
    return fminf(fmaxf(x, 0), 1);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
