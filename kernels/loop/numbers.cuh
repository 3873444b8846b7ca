// What host/arithmetic.h gives generated C, for the same source on a GPU.
#pragma once

#include "map/operations.cuh"

typedef bool _Bool; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): it is C's

template <class T>
struct Complex {
    T real;
    T imag;

    Complex() = default;
    GN_INLINE Complex(T first, T second) : real(first), imag(second) {
    }
    // NOLINTBEGIN(misc-explicit-constructor): C converts these by itself
    template <class Real>
    GN_INLINE Complex(Real x) : real(static_cast<T>(x)), imag(0) {
    }
    template <class Part>
    GN_INLINE Complex(Complex<Part> z)
        : real(static_cast<T>(z.real)), imag(static_cast<T>(z.imag)) {
    }
    // NOLINTEND(misc-explicit-constructor)

    friend GN_INLINE Complex operator+(Complex a, Complex b) {
        return {a.real + b.real, a.imag + b.imag};
    }
    friend GN_INLINE Complex operator-(Complex a, Complex b) {
        return {a.real - b.real, a.imag - b.imag};
    }
    friend GN_INLINE Complex operator/(Complex a, T b) {
        return {a.real / b, a.imag / b};
    }
    friend GN_INLINE Complex operator-(Complex a) {
        return {-a.real, -a.imag};
    }
    friend GN_INLINE Complex operator~(Complex a) {
        return {a.real, -a.imag};
    }
    friend GN_INLINE bool operator==(Complex a, Complex b) {
        return a.real == b.real && a.imag == b.imag;
    }
    friend GN_INLINE bool operator!=(Complex a, Complex b) {
        return !(a == b);
    }
};

using gn_complex64 = Complex<float>;
using gn_complex128 = Complex<double>;

template <class T>
GN_INLINE Complex<T> gn_complex(T real, T imag) {
    return {real, imag};
}

template <class T>
GN_INLINE Complex<T> wrapping(Complex<T> z) {
    return z;
}

// These round as a formula does, and as NumPy's loops do with fused multiply-add.
template <class T>
GN_INLINE Complex<T> gn_complex_product(Complex<T> a, Complex<T> b) {
    return {fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real)};
}

template <class T>
GN_INLINE Complex<T> gn_complex_quotient(Complex<T> a, Complex<T> b) {
    if (b == 0) {
        return {a.real / fabs(b.real), a.imag / fabs(b.real)};
    }
    if (fabs(b.imag) <= fabs(b.real)) {
        const T ratio = b.imag / b.real;
        const T scale = 1 / (b.real + b.imag * ratio);
        return {(a.real + a.imag * ratio) * scale, (a.imag - a.real * ratio) * scale};
    }
    const T ratio = b.real / b.imag;
    const T scale = 1 / (b.imag + b.real * ratio);
    return {(a.real * ratio + a.imag) * scale, (a.imag * ratio - a.real) * scale};
}

// Only where the size is finite.
template <class T>
GN_INLINE Complex<T> gn_complex_exp(Complex<T> z) {
    const T size = exp(z.real);
    return {size * cos(z.imag), z.imag == 0 ? z.imag : size * sin(z.imag)};
}

template <class T>
GN_INLINE T gn_modulus(Complex<T> z) {
    const T large = fmax(fabs(z.real), fabs(z.imag));
    const T share = fmin(fabs(z.real), fabs(z.imag)) / large;
    if (isinf(large) || isnan(z.real) || isnan(z.imag) || large == 0) {
        return isinf(large) ? large : fabs(z.real + z.imag);
    }
    return sqrt(fma(share, share, T(1))) * large;
}

#define gn_real(z) (z).real
#define gn_imag(z) (z).imag

// Generated source compares it with signed numbers.
template <class T>
GN_INLINE T signed_magnitude(T x) {
    return static_cast<T>(magnitude(x));
}
#define magnitude signed_magnitude

GN_INLINE bool gn_add_overflows(long a, long b, long *sum) {
    *sum = static_cast<long>(wrapping(a) + wrapping(b));
    return ((a ^ *sum) & (b ^ *sum)) < 0;
}

GN_INLINE bool gn_sub_overflows(long a, long b, long *difference) {
    *difference = static_cast<long>(wrapping(a) - wrapping(b));
    return ((a ^ b) & (a ^ *difference)) < 0;
}

GN_INLINE bool gn_mul_overflows(long a, long b, long *product) {
    const auto high = static_cast<long>(__umul64hi(wrapping(a), wrapping(b)) -
                                        wrapping(a < 0 ? b : 0) - wrapping(b < 0 ? a : 0));
    *product = static_cast<long>(wrapping(a) * wrapping(b));
    return high != *product >> 63;
}

// CUDA's own can miss a square by its last bit.
template <class T>
GN_INLINE T gn_power(T x, T y) {
    return y == 2 ? x * x : pow(x, y);
}

// CUDA's `pow` would be no closer to the C library's.
#define GN_IS_FAR_FROM_TIE(sum, rest) true
#define gn_fused fma

#include "loop/shared.h"
