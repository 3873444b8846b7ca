#include "cpu/simd.h"

gn_simd gn_simd_level = GN_SIMD_BASELINE;

gn_simd gn_simd_best(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2")) {
        const bool avx512 =
            __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
        return avx512 ? GN_SIMD_AVX512 : GN_SIMD_AVX2;
    }
#endif
    return GN_SIMD_BASELINE;
}

void gn_simd_choose(gn_simd cap) {
    const gn_simd best = gn_simd_best();
    gn_simd_level = best < cap ? best : cap;
}
