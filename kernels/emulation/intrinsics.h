// CUDA's loads, stores and integer intrinsics.
#pragma once

#include "emulation/threads.h"
#include "emulation/vectors.h"

namespace gn_emulation {

// A GPU faults on an address that is not a multiple of the size, where a CPU would carry on.
template <class T>
T *aligned(T *address, gn_site site) {
    if (reinterpret_cast<__UINTPTR_TYPE__>(address) % sizeof(T) != 0) {
        running.fail("uses a misaligned address", site);
    }
    return address;
}

} // namespace gn_emulation

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are CUDA's
template <class T>
GN_AT_CALLER T __ldg(const T *address, gn_site site = gn_emulation::here()) {
    return *gn_emulation::aligned(address, site);
}

template <class T>
GN_AT_CALLER T __ldcs(const T *address, gn_site site = gn_emulation::here()) {
    return *gn_emulation::aligned(address, site);
}

template <class T>
GN_AT_CALLER T __ldcg(const T *address, gn_site site = gn_emulation::here()) {
    return __ldg(address, site);
}

template <class T>
GN_AT_CALLER void __stcg(T *address, T value, gn_site site = gn_emulation::here()) {
    *gn_emulation::aligned(address, site) = value;
}

template <class T>
GN_AT_CALLER void __stcs(T *address, T value, gn_site site = gn_emulation::here()) {
    *gn_emulation::aligned(address, site) = value;
}

inline int __clz(int x) {
    return x == 0 ? 32 : __builtin_clz(x);
}

inline int __ffs(int x) {
    return __builtin_ffs(x);
}

inline int __popc(unsigned x) {
    return __builtin_popcount(x);
}

inline int __popcll(unsigned long long x) {
    return __builtin_popcountll(x);
}

inline unsigned __umulhi(unsigned a, unsigned b) {
    return static_cast<unsigned long long>(a) * b >> 32;
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return static_cast<unsigned __int128>(a) * b >> 64;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return (static_cast<unsigned long long>(high) << 32 | low) >> shift % 32;
}

inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8) {
        sum += (a >> shift & 0xff) * (b >> shift & 0xff);
    }
    return sum;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

inline int min(int a, int b) {
    return a < b ? a : b;
}

inline int max(int a, int b) {
    return a > b ? a : b;
}
