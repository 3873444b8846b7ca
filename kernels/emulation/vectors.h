// CUDA's vector types, with its alignments.
#pragma once

#include "emulation/threads.h"

// NOLINTBEGIN(bugprone-macro-parentheses): these are names and types
#define GN_VECTORS_OF_1_2_4(name, T)                                                               \
    struct name##1 {                                                                               \
        T x;                                                                                       \
    };                                                                                             \
    struct alignas(2 * sizeof(T)) name##2 {                                                        \
        T x, y;                                                                                    \
    };                                                                                             \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 {                                   \
        T x, y, z, w;                                                                              \
    };                                                                                             \
    constexpr name##1 make_##name##1(T x) {                                                        \
        return {x};                                                                                \
    }                                                                                              \
    constexpr name##2 make_##name##2(T x, T y) {                                                   \
        return {x, y};                                                                             \
    }                                                                                              \
    constexpr name##3 make_##name##3(T x, T y, T z) {                                              \
        return {x, y, z};                                                                          \
    }                                                                                              \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) {                                         \
        return {x, y, z, w};                                                                       \
    }
#define GN_VECTORS(name, T)                                                                        \
    struct name##3 {                                                                               \
        T x, y, z;                                                                                 \
    };                                                                                             \
    GN_VECTORS_OF_1_2_4(name, T)
// CUDA 13 has these for four numbers of eight bytes.
#define GN_WIDE_VECTORS(name, T)                                                                   \
    using name##4_16a = gn_emulation::Four<T, 16>;                                                 \
    using name##4_32a = gn_emulation::Four<T, 32>;
// NOLINTEND(bugprone-macro-parentheses)

namespace gn_emulation {

template <class T, int ALIGNMENT>
struct alignas(ALIGNMENT) Four {
    T x, y, z, w;
};

} // namespace gn_emulation

GN_VECTORS(char, signed char)
GN_VECTORS(uchar, unsigned char)
GN_VECTORS(short, short)
GN_VECTORS(ushort, unsigned short)
GN_VECTORS(int, int)
GN_VECTORS_OF_1_2_4(uint, unsigned) // uint3 is the type of threadIdx
GN_VECTORS(long, long)
GN_VECTORS(ulong, unsigned long)
GN_VECTORS(longlong, long long)
GN_VECTORS(ulonglong, unsigned long long)
GN_VECTORS(float, float)
GN_VECTORS(double, double)
GN_WIDE_VECTORS(long, long)
GN_WIDE_VECTORS(ulong, unsigned long)
GN_WIDE_VECTORS(longlong, long long)
GN_WIDE_VECTORS(ulonglong, unsigned long long)
GN_WIDE_VECTORS(double, double)

#undef GN_WIDE_VECTORS
#undef GN_VECTORS
#undef GN_VECTORS_OF_1_2_4

// NOLINTBEGIN(misc-explicit-constructor): CUDA converts these freely
struct dim3 {
    unsigned x, y, z;

    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {
    }
    constexpr dim3(uint3 other) : x(other.x), y(other.y), z(other.z) {
    }
    constexpr operator uint3() const {
        return {x, y, z};
    }
};
// NOLINTEND(misc-explicit-constructor)
