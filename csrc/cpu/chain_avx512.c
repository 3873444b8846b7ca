// Chains, with the instructions of AVX-512.
#include "cpu/chain.h"
#include "cpu/simd.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET GN_TARGET_AVX512
typedef __m512i vector;

TARGET GN_INLINE vector spread_float(float value) {
    return (vector)_mm512_set1_ps(value);
}

TARGET GN_INLINE vector spread_double(double value) {
    return (vector)_mm512_set1_pd(value);
}

TARGET GN_INLINE vector square_root(gn_dtype dtype, vector a) {
    return dtype == GN_FLOAT32 ? (vector)_mm512_sqrt_ps((__m512)a)
                               : (vector)_mm512_sqrt_pd((__m512d)a);
}

TARGET GN_INLINE vector load(const char *address) {
    return _mm512_loadu_si512((const vector *)address);
}

TARGET GN_INLINE void store(char *address, vector a) {
    _mm512_storeu_si512((vector *)address, a);
}

// The words of four bytes that lie within the first `bytes`, which may be negative.
TARGET GN_INLINE __mmask16 present(int64_t bytes) {
    return (__mmask16)_bzhi_u32(UINT16_MAX, (unsigned)gn_max(bytes, 0) / 4);
}

TARGET GN_INLINE vector load_part(const char *address, int64_t bytes) {
    return _mm512_maskz_loadu_epi32(present(bytes), address);
}

TARGET GN_INLINE void store_part(char *address, int64_t bytes, vector a) {
    _mm512_mask_storeu_epi32(address, present(bytes), a);
}

#include "cpu/chain_loop.h"

TARGET void gn_run_chain_avx512(const gn_tape_entry *entry, char *const *place, uint64_t repeated,
                                int64_t count) {
    run_chain(entry, place, repeated, count);
}
#endif
