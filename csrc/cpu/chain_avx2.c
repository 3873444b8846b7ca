// Chains, with the instructions of AVX2.
#include "cpu/chain.h"
#include "cpu/simd.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET GN_TARGET_AVX2
typedef __m256i vector;

TARGET GN_INLINE vector spread_float(float value) {
    return (vector)_mm256_set1_ps(value);
}

TARGET GN_INLINE vector spread_double(double value) {
    return (vector)_mm256_set1_pd(value);
}

TARGET GN_INLINE vector square_root(gn_dtype dtype, vector a) {
    return dtype == GN_FLOAT32 ? (vector)_mm256_sqrt_ps((__m256)a)
                               : (vector)_mm256_sqrt_pd((__m256d)a);
}

TARGET GN_INLINE vector load(const char *address) {
    return _mm256_loadu_si256((const vector *)address);
}

TARGET GN_INLINE void store(char *address, vector a) {
    _mm256_storeu_si256((vector *)address, a);
}

// The words of four bytes that lie within the first `bytes`, which may be negative.
TARGET GN_INLINE vector present(int64_t bytes) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)bytes),
                              _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}

TARGET GN_INLINE vector load_part(const char *address, int64_t bytes) {
    return _mm256_maskload_epi32((const int *)address, present(bytes));
}

TARGET GN_INLINE void store_part(char *address, int64_t bytes, vector a) {
    _mm256_maskstore_epi32((int *)address, present(bytes), a);
}

#include "cpu/chain_loop.h"

TARGET void gn_run_chain_avx2(const gn_tape_entry *entry, char *const *place, uint64_t repeated,
                              int64_t count) {
    run_chain(entry, place, repeated, count);
}
#endif
