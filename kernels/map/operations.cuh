// NumPy's and SciPy's element-wise operations, where they are not C++'s or CUDA's as they stand.
#pragma once

#include "portable/prelude.h"

template <class T>
constexpr bool IS_FLOAT = static_cast<T>(0.5) != 0 && sizeof(T) > 1;
template <class T>
constexpr bool IS_SIGNED = static_cast<T>(-1) < static_cast<T>(0);

// As a type whose arithmetic wraps, which that of signed integers need not.
template <class T>
GN_INLINE auto wrapping(T x) {
    if constexpr (IS_FLOAT<T>) {
        return x;
    } else if constexpr (sizeof(T) == 8) {
        return static_cast<uint64_t>(x);
    } else {
        return static_cast<uint32_t>(x);
    }
}

template <class T>
GN_INLINE bool is_negative(T x) {
    if constexpr (IS_SIGNED<T>) {
        return x < 0;
    } else {
        return false;
    }
}

template <class T>
GN_INLINE auto magnitude(T x) {
    return is_negative(x) ? 0 - wrapping(x) : wrapping(x);
}

template <class T>
GN_INLINE T sign(T x) {
    if constexpr (IS_FLOAT<T>) {
        if (isnan(x)) {
            return x;
        }
    }
    return static_cast<T>((x > 0) - is_negative(x));
}

// Division by zero gives zero, and the lowest integer divided by -1 wraps.
template <class T>
GN_INLINE T integer_fmod(T a, T b) {
    return b == 0 || magnitude(b) == 1 ? 0 : a % b;
}

template <class T>
GN_INLINE T integer_remainder(T a, T b) {
    const T left = integer_fmod(a, b);
    return left != 0 && is_negative(left) != is_negative(b) ? left + b : left;
}

template <class T>
GN_INLINE T integer_floor_divide(T a, T b) {
    if (magnitude(b) <= 1) {
        return static_cast<T>(wrapping(a) * wrapping(b));
    }
    return a / b - (a % b != 0 && is_negative(a) != is_negative(b));
}

template <class T>
GN_INLINE T float_remainder(T a, T b) {
    const T left = fmod(a, b);
    if (left == 0) {
        return copysign(left, b);
    }
    return (left < 0) != (b < 0) ? left + b : left;
}

// The quotient that goes with float_remainder, which floor(a / b) is not always.
template <class T>
GN_INLINE T float_floor_divide(T a, T b) {
    if (b == 0) {
        return a / b;
    }
    const T left = fmod(a, b);
    const T nearly = (a - left) / b - static_cast<T>(left != 0 && (left < 0) != (b < 0));
    if (nearly == 0) {
        return copysign(nearly, a / b);
    }
    const T below = floor(nearly);
    return nearly - below > static_cast<T>(0.5) ? below + 1 : below;
}

template <class T>
__device__ __noinline__ T rare_divide(T a, T b) {
    return a / b;
}

// Exactly a / b, for a `b` whose reciprocal many elements share (Brisebarre, Muller and Raina,
// 2004, algorithm 1). It holds unless a step overflows, which leaves a NaN, or underflows.
template <class T>
GN_INLINE T divide_hopefully(T a, T b, bool &holds) {
    const bool moderate = fabs(b) >= static_cast<T>(0x1p-32) && fabs(b) <= static_cast<T>(0x1p32);
    const T reciprocal = 1 / (moderate ? b : static_cast<T>(GN_NAN));
    const T nearly = a * reciprocal;
    const T quotient = fma(fma(-b, nearly, a), reciprocal, nearly);
    holds &= fabs(quotient) >= static_cast<T>(0x1p-64);
    return quotient;
}

template <class T>
GN_INLINE T divide_by_uniform(T a, T b) {
    bool holds = true;
    const T quotient = divide_hopefully(a, b, holds);
    return holds ? quotient : rare_divide(a, b);
}

__device__ __noinline__ inline double rare_power(double x, double y) {
    return pow(x, y);
}

// Its first 20 bits, so that its square is exact.
GN_INLINE double rough_reciprocal_root(double x) {
#ifdef GN_EMULATED
    return gn_double_of(gn_double_bits(1 / sqrt(x)) >> 32 << 32);
#else
    double root = 0;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(root) : "d"(x));
    return root;
#endif
}

// Gravity and electrostatics raise to -3/2. With r near 1 / sqrt(x) and e = 1 - x r^2, that is
// r^3 (1 - e)^(-3/2), whose series needs three terms.
template <class T>
GN_INLINE T power_of_uniform(T x, T y) {
    if constexpr (sizeof(T) == 8) {
        const double root = rough_reciprocal_root(x);
        const double square = root * root;
        const double cube = square * root;
        const double error = fma(-x, square, 1.0);
        const double quick = fma(cube * error, fma(error, 1.875, 1.5), cube);
        const uint32_t exponent = static_cast<uint32_t>(gn_double_bits(x) >> 52); // with the sign
        const bool is_moderate = exponent - (1023 - 600) < 1200;
        return y == -1.5 && is_moderate ? quick : rare_power(x, y);
    } else {
        return pow(x, y);
    }
}

// CUDA's can round the largest number up to infinity.
template <class T>
GN_INLINE T hypotenuse(T a, T b) {
    const T larger = fmax(fabs(a), fabs(b));
    const bool negligible = fmin(fabs(a), fabs(b)) < larger * static_cast<T>(0x1p-27);
    return negligible || isinf(larger) ? larger : hypot(a, b);
}

template <class T>
GN_INLINE T left_shift(T a, T b) {
    return wrapping(b) < 8 * sizeof(T) ? static_cast<T>(wrapping(a) << b) : 0;
}

template <class T>
GN_INLINE T right_shift(T a, T b) {
    return wrapping(b) < 8 * sizeof(T) ? a >> b : static_cast<T>(0 - is_negative(a));
}

template <class T>
GN_INLINE auto gcd(T first, T second) {
    auto a = magnitude(first);
    auto b = magnitude(second);
    while (b != 0) {
        const auto left = a % b;
        a = b;
        b = left;
    }
    return a;
}

template <class T>
GN_INLINE auto lcm(T a, T b) {
    const auto divisor = gcd(a, b);
    return divisor == 0 ? 0 : magnitude(a) / divisor * magnitude(b);
}

template <class T>
GN_INLINE T heaviside(T x, T at_zero) {
    if (isnan(x)) {
        return x;
    }
    return x == 0 ? at_zero : static_cast<T>(x > 0);
}

// Equal infinities have no difference, so equal arguments are taken apart.
template <class T>
GN_INLINE T logaddexp(T a, T b) {
    const T ln_2 = 0.693147180559945309;
    return a == b ? a + ln_2 : (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

template <class T>
GN_INLINE T logaddexp2(T a, T b) {
    const T log2_e = 1.44269504088896341;
    return a == b ? a + 1 : (a > b ? a : b) + log2_e * log1p(exp2(-fabs(a - b)));
}

template <class T>
GN_INLINE T spacing(T x) {
    return nextafter(x, static_cast<T>(x < 0 ? -GN_INFINITY : GN_INFINITY)) - x;
}

template <class T>
GN_INLINE T scaled_by_power_of_two(T x, int64_t exponent) {
    const int64_t beyond_range = 4096;
    return ldexp(x, static_cast<int>(gn_max(-beyond_range, gn_min(exponent, beyond_range))));
}

template <class T>
GN_INLINE T fraction_of(T x) {
    return copysign(isinf(x) ? 0 : x - trunc(x), x);
}

template <class T>
GN_INLINE T mantissa_of(T x) {
    int exponent = 0;
    return frexp(x, &exponent);
}

template <class T>
GN_INLINE int exponent_of(T x) {
    int exponent = 0;
    frexp(x, &exponent);
    return isfinite(x) ? exponent : 0;
}

template <class T>
GN_INLINE T xlogy(T x, T y) {
    return x == 0 && !isnan(y) ? 0 : x * log(y);
}

template <class T>
GN_INLINE T xlog1py(T x, T y) {
    return x == 0 && !isnan(y) ? 0 : x * log1p(y);
}

// Near one half, the quotient would lose the digits that tell it from one.
template <class T>
GN_INLINE T logit(T x) {
    return x < T(0.25) ? log(x / (1 - x)) : log1p((2 * x - 1) / (1 - x));
}

template <class T>
GN_INLINE T log_ndtr(T x) {
    const T t = x * T(0.7071067811865476);
    return x < -1 ? log(erfcx(-t) / 2) - x * x / 2 : log1p(-normcdf(-x));
}

// From 30 on, the asymptotic series has converged within 16 terms.
template <class T>
GN_INLINE T i0e(T x) {
    const T size = fabs(x);
    if (size < 30) {
        return cyl_bessel_i0(size) * exp(-size);
    }
    const T step = T(0.125) / size;
    T series = 1;
    for (int k = 16; k > 0; k--) {
        series = 1 + series * step * static_cast<T>((2 * k - 1) * (2 * k - 1)) / static_cast<T>(k);
    }
    return series * T(0.3989422804014327) / sqrt(size);
}
