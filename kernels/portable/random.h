// Random numbers as functions of a key and a position, so that any thread can make any of them.
// The generators are Philox (Salmon, Moraes, Dror and Shaw, 2011), with ten rounds. All arithmetic
// is spelled out here, which gives the same bits on both back ends.
#pragma once

#include "portable/prelude.h"

typedef struct {
    uint64_t low;
    uint64_t high;
} gn_uint128;

typedef struct {
    uint64_t a;
    uint64_t b;
    uint64_t c;
    uint64_t d;
} gn_block;

GN_INLINE uint64_t gn_high_product(uint64_t a, uint64_t b) {
#ifdef __CUDACC_RTC__
    return __umul64hi(a, b);
#else
    return (uint64_t)((unsigned __int128)a * b >> 64);
#endif
}

// Philox4x64, as NumPy uses it. Its first block has the counter one.
GN_INLINE gn_block gn_philox_block(uint64_t number, gn_uint128 key) {
    const uint64_t first = 0xD2E7470EE14C6C93ULL;
    const uint64_t second = 0xCA5A826395121157ULL;
    gn_block x = {number + 1, 0, 0, 0};
    GN_UNROLL
    for (int round = 0; round < 10; round++) {
        const gn_block next = {gn_high_product(second, x.c) ^ x.b ^ key.low, second * x.c,
                               gn_high_product(first, x.a) ^ x.d ^ key.high, first * x.a};
        x = next;
        key.low += 0x9E3779B97F4A7C15ULL;
        key.high += 0xBB67AE8584CAA73BULL;
    }
    return x;
}

GN_INLINE uint64_t gn_word_of(gn_block block, uint64_t word) {
    const uint64_t even = word & 2 ? block.c : block.a;
    const uint64_t odd = word & 2 ? block.d : block.b;
    return word & 1 ? odd : even;
}

// 128 bits for one position, by Philox4x32, whose products a GPU and SIMD units have. Half of the
// key goes into the counter.
GN_INLINE gn_uint128 gn_wide_bits(uint64_t position, gn_uint128 key) {
    uint32_t a = (uint32_t)position;
    uint32_t b = (uint32_t)(position >> 32);
    uint32_t c = (uint32_t)key.high;
    uint32_t d = (uint32_t)(key.high >> 32);
    GN_UNROLL
    for (uint32_t round = 0; round < 10; round++) {
        const uint64_t first = (uint64_t)0xD2511F53U * a;
        const uint64_t second = (uint64_t)0xCD9E8D57U * c;
        a = (uint32_t)(second >> 32) ^ b ^ ((uint32_t)key.low + round * 0x9E3779B9U);
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ ((uint32_t)(key.low >> 32) + round * 0xBB67AE85U);
        d = (uint32_t)first;
    }
    const gn_uint128 bits = {(uint64_t)b << 32 | a, (uint64_t)d << 32 | c};
    return bits;
}

// For a number that has a position to itself. Normal numbers count their pairs up from zero, so
// these count down from the top, or a pair would repeat the bits of an earlier position.
GN_INLINE gn_uint128 gn_own_bits(uint64_t position, gn_uint128 key) {
    return gn_wide_bits(~position, key);
}

// From zero to `greatest`. No value is more likely than another by over one part in 2^64.
GN_INLINE uint64_t gn_random_below(uint64_t position, gn_uint128 key, uint64_t greatest) {
    const gn_uint128 bits = gn_own_bits(position, key);
    const uint64_t count = greatest + 1;
    const uint64_t middle = bits.high * count;
    const bool carries = middle + gn_high_product(bits.low, count) < middle;
    return count ? gn_high_product(bits.high, count) + carries : bits.high;
}

// In [1, 2), from the top 52 bits.
GN_INLINE double gn_mantissa_of(uint64_t bits) {
    return gn_double_of(gn_double_bits(1) | bits >> 12);
}

// Minus the logarithm of a number in (0, 1), which is 2^e m with m near one. The series is that of
// log m = 2 atanh((m - 1) / (m + 1)).
GN_INLINE double gn_exponential_of(uint64_t bits) {
    const uint64_t uniform = gn_double_bits(gn_mantissa_of(bits) - (1 - 0x1p-53));
    const uint64_t biased =
        (uniform + gn_double_bits(1) - gn_double_bits(0.7071067811865476)) >> 52;
    const double m = gn_double_of(uniform - (biased << 52) + gn_double_bits(1));
    const double e = gn_double_of(gn_double_bits(0x1p52) | biased) - (0x1p52 + 1023);
    const double s = (m - 1) / (m + 1);
    double series = 2.0 / 19;
    GN_UNROLL
    for (int odd = 17; odd > 0; odd -= 2) {
        series = fma(series, s * s, 2.0 / odd);
    }
    return -fma(e, 0.6931471805599453, s * series);
}

GN_INLINE double gn_random_exponential(uint64_t position, gn_uint128 key) {
    return gn_exponential_of(gn_own_bits(position, key).low);
}

// A normal point of the plane, by Box and Muller's method. It gives two neighbouring numbers.
typedef struct {
    double radius;
    double angle; // in half turns, from -1/2 to 1/2
    double side;  // -1 for the other half of the circle, or 1
} gn_polar;

GN_INLINE gn_polar gn_random_point(uint64_t pair, gn_uint128 key) {
    const gn_uint128 bits = gn_wide_bits(pair, key);
    const gn_polar point = {sqrt(2 * gn_exponential_of(bits.low)),
                            gn_mantissa_of(bits.high) - 1.5 + 0x1p-53,
                            gn_double_of(gn_double_bits(1) | bits.high << 63)};
    return point;
}

// The cosine is the sine of the rest of a quarter turn.
GN_INLINE double gn_coordinate(gn_polar point, bool is_second) {
    const double share = is_second ? (0.5 - fabs(point.angle)) * point.side : point.angle;
    const double angle = share * 3.141592653589793;
    double factorial = 121645100408832000.0; // of 19
    double series = 1 / factorial;
    GN_UNROLL
    for (int odd = 19; odd > 1; odd -= 2) {
        factorial /= odd * (odd - 1);
        series = fma(series, -(angle * angle), 1 / factorial);
    }
    return point.radius * (angle * series);
}
