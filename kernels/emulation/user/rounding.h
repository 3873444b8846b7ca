// The intrinsics whose names end in a way of rounding: to nearest, toward zero, down and up.
#pragma once

#include "emulation/threads.h"

#include <fenv.h>
#include <limits>
#include <math.h>

namespace gn_emulation {

// The volatile copies keep the compiler from moving the arithmetic out from between the two calls.
template <int MODE, class T, class Operation, class... Operands>
GN_UNWATCHED T rounded(const Operation &operation, Operands... operands) {
    if constexpr (MODE == FE_TONEAREST) {
        return operation(operands...);
    }
    fesetround(MODE);
    const auto held = [](auto operand) {
        const volatile auto copy = operand;
        return copy;
    };
    const volatile T result = operation(held(operands)...);
    fesetround(FE_TONEAREST);
    return result;
}

template <class Integer>
Integer saturated(long double whole) {
    using Limits = std::numeric_limits<Integer>;
    if (isnan(whole)) {
        return 0;
    }
    return static_cast<Integer>(fminl(fmaxl(whole, Limits::min()), Limits::max()));
}

} // namespace gn_emulation

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are CUDA's
// NOLINTBEGIN(bugprone-macro-parentheses,misc-unused-parameters)
// They are templates only so that those which are not used cost the compiler little.
#define GN_ROUNDED(name, WAY, To, From, value)                                                     \
    template <int MODE = WAY>                                                                      \
    To name(From a, From b = 0, From c = 0) {                                                      \
        return gn_emulation::rounded<MODE, To>([](auto a, auto b, auto c) { return value; }, a, b, \
                                               c);                                                 \
    }
#define GN_EACH_WAY(name, To, From, value)                                                         \
    GN_ROUNDED(name##_rn, FE_TONEAREST, To, From, value)                                           \
    GN_ROUNDED(name##_rz, FE_TOWARDZERO, To, From, value)                                          \
    GN_ROUNDED(name##_rd, FE_DOWNWARD, To, From, value)                                            \
    GN_ROUNDED(name##_ru, FE_UPWARD, To, From, value)
#define GN_ARITHMETIC(prefix, T)                                                                   \
    GN_EACH_WAY(prefix##add, T, T, a + b)                                                          \
    GN_EACH_WAY(prefix##sub, T, T, a - b)                                                          \
    GN_EACH_WAY(prefix##mul, T, T, (a * b))                                                        \
    GN_EACH_WAY(prefix##div, T, T, a / b)                                                          \
    GN_EACH_WAY(prefix##rcp, T, T, 1 / a)                                                          \
    GN_EACH_WAY(prefix##sqrt, T, T, sqrt(a))
#define GN_TO_INTEGER(name, Integer, T, whole)                                                     \
    inline Integer name(T x) {                                                                     \
        return gn_emulation::saturated<Integer>(whole(x));                                         \
    }
#define GN_CONVERSIONS(name, Integer, T)                                                           \
    GN_EACH_WAY(__##name##2##T, T, Integer, a)                                                     \
    GN_TO_INTEGER(__##T##2##name##_rn, Integer, T, rint)                                           \
    GN_TO_INTEGER(__##T##2##name##_rz, Integer, T, trunc)                                          \
    GN_TO_INTEGER(__##T##2##name##_rd, Integer, T, floor)                                          \
    GN_TO_INTEGER(__##T##2##name##_ru, Integer, T, ceil)

GN_ARITHMETIC(__f, float)
GN_ARITHMETIC(__d, double)
GN_EACH_WAY(__fmaf, float, float, fmaf(a, b, c))
GN_EACH_WAY(__fma, double, double, fma(a, b, c))
GN_EACH_WAY(__double2float, float, double, a)
GN_CONVERSIONS(int, int, float)
GN_CONVERSIONS(int, int, double)
GN_CONVERSIONS(uint, unsigned, float)
GN_CONVERSIONS(uint, unsigned, double)
GN_CONVERSIONS(ll, long long, float)
GN_CONVERSIONS(ll, long long, double)
GN_CONVERSIONS(ull, unsigned long long, float)
GN_CONVERSIONS(ull, unsigned long long, double)
// NOLINTEND(bugprone-macro-parentheses,misc-unused-parameters)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#undef GN_CONVERSIONS
#undef GN_TO_INTEGER
#undef GN_ARITHMETIC
#undef GN_EACH_WAY
#undef GN_ROUNDED
