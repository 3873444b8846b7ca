// What lets the headers in this folder compile both as C11 and as CUDA C++ under NVRTC.
#pragma once

#ifdef __CUDACC_RTC__
// NVRTC has no standard headers.
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
#define INT32_MAX 0x7fffffff
#define INT64_MAX 0x7fffffffffffffffLL
#define GN_INLINE __device__ __forceinline__
#define GN_OUTLINE inline __device__ __noinline__
#define GN_CONSTANT __constant__ const
#define GN_UNROLL _Pragma("unroll")
#define GN_ROLLED _Pragma("unroll 1") // for a cold loop, which would only add to the compile time
#else
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
// Callers pass dtypes and operations as constants; inlining is what folds the switches away.
#define GN_INLINE static inline __attribute__((always_inline))
#define GN_OUTLINE static inline
#define GN_CONSTANT static const
#define GN_UNROLL _Pragma("GCC unroll 16")
#define GN_ROLLED
#endif

// One element of any dtype: an integer extended to 64 bits, or a float's bit pattern.
typedef uint64_t gn_bits;

GN_INLINE double gn_double_of(gn_bits bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

GN_INLINE gn_bits gn_double_bits(double value) {
    gn_bits bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GN_INLINE float gn_float_of(gn_bits bits) {
    const uint32_t low = (uint32_t)bits;
    float value;
    memcpy(&value, &low, sizeof value);
    return value;
}

GN_INLINE gn_bits gn_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#define GN_INFINITY gn_double_of(0x7ff0000000000000ULL)
#define GN_NAN gn_double_of(0x7ff8000000000000ULL)

GN_INLINE bool gn_is_finite(double value) {
    return fabs(value) < GN_INFINITY;
}

GN_INLINE int64_t gn_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

GN_INLINE int64_t gn_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

GN_INLINE int64_t gn_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
