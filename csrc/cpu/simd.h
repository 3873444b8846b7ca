// Compiles one always-inline loop once for each SIMD level.
#pragma once

#include "cpu/backend.h"

#ifdef __x86_64__
#define GN_TARGET_AVX2 __attribute__((target("avx2,fma,bmi2")))
#define GN_TARGET_AVX512 __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,fma,bmi2")))
#else
#define GN_TARGET_AVX2
#define GN_TARGET_AVX512
#endif

// Defines `name`, an array of functions of `parameters` that each run `call`. Index the array by
// gn_simd_level. A sanitizer's build vectorises nothing, so one copy serves it for all levels.
#ifdef GN_SANITIZED
#define GN_PER_SIMD_LEVEL(name, parameters, call)                                                  \
    static void name##_any parameters {                                                            \
        call;                                                                                      \
    }                                                                                              \
    static __typeof__(name##_any) *const name[] = {name##_any, name##_any, name##_any}
#else
#define GN_PER_SIMD_LEVEL(name, parameters, call)                                                  \
    static void name##_baseline parameters {                                                       \
        call;                                                                                      \
    }                                                                                              \
    GN_TARGET_AVX2 static void name##_avx2 parameters {                                            \
        call;                                                                                      \
    }                                                                                              \
    GN_TARGET_AVX512 static void name##_avx512 parameters {                                        \
        call;                                                                                      \
    }                                                                                              \
    static __typeof__(name##_baseline) *const name[] = {name##_baseline, name##_avx2, name##_avx512}
#endif

// Calls `body(dtype, ...)` with the dtype as a constant, so that the body is compiled for each.
#define GN_WITH_CONSTANT_DTYPE(dtype, body, ...)                                                   \
    ((dtype) == GN_FLOAT64   ? body(GN_FLOAT64, __VA_ARGS__)                                       \
     : (dtype) == GN_FLOAT32 ? body(GN_FLOAT32, __VA_ARGS__)                                       \
     : (dtype) == GN_INT64   ? body(GN_INT64, __VA_ARGS__)                                         \
     : (dtype) == GN_INT32   ? body(GN_INT32, __VA_ARGS__)                                         \
     : (dtype) == GN_INT16   ? body(GN_INT16, __VA_ARGS__)                                         \
     : (dtype) == GN_INT8    ? body(GN_INT8, __VA_ARGS__)                                          \
     : (dtype) == GN_UINT64  ? body(GN_UINT64, __VA_ARGS__)                                        \
     : (dtype) == GN_UINT32  ? body(GN_UINT32, __VA_ARGS__)                                        \
     : (dtype) == GN_UINT16  ? body(GN_UINT16, __VA_ARGS__)                                        \
     : (dtype) == GN_UINT8   ? body(GN_UINT8, __VA_ARGS__)                                         \
                             : body(GN_BOOL, __VA_ARGS__))

// Elements may be unaligned. Going through a variable of the exact type lets loops vectorise.
GN_INLINE gn_bits gn_load(gn_dtype dtype, const char *address) {
    float float32;
    double float64;
    uint16_t two;
    uint32_t four;
    uint64_t eight;
    if (dtype == GN_FLOAT32) {
        memcpy(&float32, address, sizeof float32);
        return gn_float_bits(float32);
    }
    if (dtype == GN_FLOAT64) {
        memcpy(&float64, address, sizeof float64);
        return gn_double_bits(float64);
    }
    switch (gn_dtype_size(dtype)) {
    case 1:
        return gn_wrap(dtype, (uint8_t)*address);
    case 2:
        memcpy(&two, address, sizeof two);
        return gn_wrap(dtype, two);
    case 4:
        memcpy(&four, address, sizeof four);
        return gn_wrap(dtype, four);
    default:
        memcpy(&eight, address, sizeof eight);
        return eight;
    }
}

GN_INLINE void gn_store(gn_dtype dtype, char *address, gn_bits bits) {
    const float float32 = gn_float_of(bits);
    const double float64 = gn_double_of(bits);
    const uint16_t two = (uint16_t)bits;
    const uint32_t four = (uint32_t)bits;
    if (dtype == GN_FLOAT32) {
        memcpy(address, &float32, sizeof float32);
    } else if (dtype == GN_FLOAT64) {
        memcpy(address, &float64, sizeof float64);
    } else if (gn_dtype_size(dtype) == 1) {
        *address = (char)bits;
    } else if (gn_dtype_size(dtype) == 2) {
        memcpy(address, &two, sizeof two);
    } else if (gn_dtype_size(dtype) == 4) {
        memcpy(address, &four, sizeof four);
    } else {
        memcpy(address, &bits, sizeof bits);
    }
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "gpunum needs a little-endian machine");
