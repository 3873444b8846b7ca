// The intrinsics on integers and on the bits of floats that only users' kernels need.
#pragma once

#include "emulation/intrinsics.h"

namespace gn_emulation {

template <class To, class From>
To same_bits(From from) {
    static_assert(sizeof(To) == sizeof from);
    To to;
    __builtin_memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
T reversed(T x) {
    T result = 0;
    for (unsigned bit = 0; bit < 8 * sizeof x; bit++) {
        result = result << 1 | (x >> bit & 1);
    }
    return result;
}

template <class T, class Join>
T across_lanes(unsigned mask, T value, const Join &join, gn_site site) {
    const unsigned present = running.wait(GN_VOTE, mask, value, site);
    for (unsigned left = present & ~(1U << running.lane); left != 0; left &= left - 1) {
        value = join(value, static_cast<T>(running.offered[__builtin_ctz(left)]));
    }
    return value;
}

} // namespace gn_emulation

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are CUDA's
inline int __float_as_int(float x) {
    return gn_emulation::same_bits<int>(x);
}

inline unsigned __float_as_uint(float x) {
    return gn_emulation::same_bits<unsigned>(x);
}

inline float __int_as_float(int x) {
    return gn_emulation::same_bits<float>(x);
}

inline float __uint_as_float(unsigned x) {
    return gn_emulation::same_bits<float>(x);
}

inline long long __double_as_longlong(double x) {
    return gn_emulation::same_bits<long long>(x);
}

inline double __longlong_as_double(long long x) {
    return gn_emulation::same_bits<double>(x);
}

inline int __double2hiint(double x) {
    return static_cast<int>(__double_as_longlong(x) >> 32);
}

inline int __double2loint(double x) {
    return static_cast<int>(__double_as_longlong(x));
}

inline double __hiloint2double(unsigned high, unsigned low) {
    return gn_emulation::same_bits<double>(static_cast<unsigned long long>(high) << 32 | low);
}

inline int __clzll(long long x) {
    return x == 0 ? 64 : __builtin_clzll(x);
}

inline int __ffsll(long long x) {
    return __builtin_ffsll(x);
}

inline unsigned __brev(unsigned x) {
    return gn_emulation::reversed(x);
}

inline unsigned long long __brevll(unsigned long long x) {
    return gn_emulation::reversed(x);
}

inline int __mulhi(int a, int b) {
    return static_cast<int>(static_cast<long long>(a) * b >> 32);
}

inline long long __mul64hi(long long a, long long b) {
    return static_cast<long long>(static_cast<__int128>(a) * b >> 64);
}

inline unsigned __sad(int a, int b, unsigned sum) {
    return sum + (a > b ? a - b : b - a);
}

inline unsigned __usad(unsigned a, unsigned b, unsigned sum) {
    return sum + (a > b ? a - b : b - a);
}

inline int __mul24(int a, int b) {
    return (a * 256 >> 8) * (b * 256 >> 8);
}

inline unsigned __umul24(unsigned a, unsigned b) {
    return (a & 0xffffff) * (b & 0xffffff);
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return (static_cast<unsigned long long>(high) << 32 | low) << shift % 32 >> 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    const unsigned long long bytes = static_cast<unsigned long long>(high) << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) {
        result |= (bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
    }
    return result;
}

inline int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) {
        sum += static_cast<signed char>(a >> shift) * static_cast<signed char>(b >> shift);
    }
    return sum;
}

template <class T>
unsigned __match_any_sync(unsigned mask, T value, gn_site site = gn_emulation::here()) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    const unsigned present = gn_emulation::running.wait(GN_VOTE, mask, bits, site);
    return gn_emulation::lanes_that_offered(bits, present);
}

template <class T>
unsigned __match_all_sync(unsigned mask, T value, int *are_equal,
                          gn_site site = gn_emulation::here()) {
    *are_equal = __match_any_sync(mask, value, site) == __ballot_sync(mask, true, site);
    return *are_equal != 0 ? mask : 0;
}

template <class T>
T __reduce_add_sync(unsigned mask, T value, gn_site site = gn_emulation::here()) {
    return gn_emulation::across_lanes(mask, value, [](T a, T b) { return a + b; }, site);
}

template <class T>
T __reduce_min_sync(unsigned mask, T value, gn_site site = gn_emulation::here()) {
    return gn_emulation::across_lanes(mask, value, [](T a, T b) { return b < a ? b : a; }, site);
}

template <class T>
T __reduce_max_sync(unsigned mask, T value, gn_site site = gn_emulation::here()) {
    return gn_emulation::across_lanes(mask, value, [](T a, T b) { return b > a ? b : a; }, site);
}

inline void __nanosleep(unsigned /*nanoseconds*/) {
}

#define __ldca __ldg
#define __ldlu __ldg
#define __stwb __stcg
#define __stwt __stcg

inline void __threadfence_system() {
    __threadfence();
}

inline void __trap(gn_site site = gn_emulation::here()) {
    gn_emulation::running.fail("traps", site);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
