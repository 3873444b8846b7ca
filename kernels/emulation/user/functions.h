// What CUDA adds to <math.h>. Its fast approximations are given their exact values.
#pragma once

#include "emulation/intrinsics.h"
#include "emulation/special.h"

#include <limits>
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

inline long double inverse_root(long double x) {
    return 1 / sqrtl(x);
}

inline long double inverse_cube_root(long double x) {
    return 1 / cbrtl(x);
}

template <class Integer>
Integer saturated(double whole) {
    using Limits = std::numeric_limits<Integer>;
    return static_cast<Integer>(isnan(whole) ? 0 : fmin(fmax(whole, Limits::min()), Limits::max()));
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
GN_NARROWED(erfcx, scaled_erfc)
GN_NARROWED(normcdf, normal_cdf)
GN_NARROWED(normcdfinv, inverse_normal_cdf)

#undef GN_NARROWED

inline void sincos(float x, float *sine, float *cosine) {
    sincosf(x, sine, cosine);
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
#define __fdiv_rn fdividef
#define __fsqrt_rn sqrtf
#define __frsqrt_rn rsqrtf
#define __fmaf_rn fmaf

inline float __fadd_rn(float a, float b) {
    return a + b;
}

inline float __fsub_rn(float a, float b) {
    return a - b;
}

inline float __fmul_rn(float a, float b) {
    return a * b;
}

inline float __frcp_rn(float x) {
    return 1 / x;
}

inline double __dadd_rn(double a, double b) {
    return a + b;
}

inline double __dmul_rn(double a, double b) {
    return a * b;
}

inline double __fma_rn(double a, double b, double c) {
    return fma(a, b, c);
}

inline float __saturatef(float x) {
    return fminf(fmaxf(x, 0), 1);
}

inline float __int2float_rn(int x) {
    return static_cast<float>(x);
}

inline float __uint2float_rn(unsigned x) {
    return static_cast<float>(x);
}

inline int __float2int_rn(float x) {
    return gn_emulation::saturated<int>(rintf(x));
}

inline int __float2int_rz(float x) {
    return gn_emulation::saturated<int>(truncf(x));
}

inline int __float2int_rd(float x) {
    return gn_emulation::saturated<int>(floorf(x));
}

inline int __float2int_ru(float x) {
    return gn_emulation::saturated<int>(ceilf(x));
}

inline unsigned __float2uint_rn(float x) {
    return gn_emulation::saturated<unsigned>(rintf(x));
}

inline int __double2int_rn(double x) {
    return gn_emulation::saturated<int>(rint(x));
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
