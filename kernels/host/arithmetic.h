// What generated C computes with. The first names let it share expressions with CUDA source.
#pragma once

#define wrapping(x) (x)
#define bool(x) ((x) != 0)
#define true 1
#define false 0
#define GN_FOR_FLOATS(name, x) _Generic(x, float: __builtin_##name##f, default: __builtin_##name)
#define fabs(x) GN_FOR_FLOATS(fabs, x)(x)
#define sqrt(x) GN_FOR_FLOATS(sqrt, x)(x)
#define rint(x) GN_FOR_FLOATS(rint, x)(x)
#define floor(x) GN_FOR_FLOATS(floor, x)(x)
#define ceil(x) GN_FOR_FLOATS(ceil, x)(x)
#define trunc(x) GN_FOR_FLOATS(trunc, x)(x)
#define copysign(x, y) GN_FOR_FLOATS(copysign, x)(x, y)
#define fma(x, y, z) GN_FOR_FLOATS(fma, x)(x, y, z)
#define isnan(x) ((x) != (x))
#define isinf(x) (fabs(x) == __builtin_inf())
#define isfinite(x) (fabs(x) < __builtin_inf())
#define magnitude(x) ((x) < 0 ? -(x) : (x))
#define sign(x) ((x) > 0 ? 1 : (x) < 0 ? -1 : (x) == 0 ? 0 : (x))
#define left_shift(x, y) ((unsigned long)(y) < 8 * sizeof(x) ? (unsigned long)(x) << (y) : 0)
#define right_shift(x, y) ((unsigned long)(y) < 8 * sizeof(x) ? (x) >> (y) : -((x) < 0))
// Only signed numbers can be -1, by which the least of them must not be divided.
#define GN_IS_MINUS_ONE(y) ((y) < 0 && (y) + 1 == 0)
#define GN_ROUNDS_UP(x, y) ((x) % (y) != 0 && ((x) % (y) < 0) != ((y) < 0))
#define integer_floor_divide(x, y)                                                                 \
    ((y) == 0 ? 0 : GN_IS_MINUS_ONE(y) ? -(x) : (x) / (y) - GN_ROUNDS_UP(x, y))
#define integer_remainder(x, y)                                                                    \
    ((y) == 0 || GN_IS_MINUS_ONE(y) ? 0 : (x) % (y) + (GN_ROUNDS_UP(x, y) ? (y) : 0))

double pow(double x, double y) __attribute__((const));
float powf(float x, float y) __attribute__((const));

#ifdef GN_HAS_FMA
// The compiler itself is not let fuse anything.
static inline double gn_fused(double a, double b, double c) {
    __asm__("vfmadd231sd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}

// As pow(x, halves / 2). For results of this size the C library is within 0.514 ulps, so it rounds
// correctly except near a tie. This works in twice the precision, and asks it only there.
__attribute__((always_inline)) static inline double gn_small_power(double x, int halves) {
    const int is_half = halves & 1;
    double high = is_half ? sqrt(x) : x;
    double low = is_half ? gn_fused(-high, high, x) / (2 * high) : 0;
#pragma GCC unroll 16
    for (int i = !is_half; i < magnitude(halves) / 2; i++) {
        const double product = high * x;
        const double error = gn_fused(high, x, -product);
        low = i == 1 && !is_half ? error : gn_fused(low, x, error);
        high = product;
    }
    if (halves < 0) {
        const double inverse = 1 / high;
        low = (gn_fused(-inverse, high, 1) - inverse * low) * inverse;
        high = inverse;
    }
    const double sum = high + low;
    const double rest = low - (sum - high);
    const int is_clear = fabs(sum) > 1e-30 && fabs(sum) < 1e30 && sum + 1.03 * rest == sum;
    return __builtin_expect(is_clear, 1) ? sum : pow(x, halves / 2.0);
}
#else
#define gn_small_power(x, halves) pow(x, (halves) / 2.0)
#endif

// Returns whether it fits. If not, it has wrapped. The exponent is not negative.
static inline int gn_whole_power(long base, unsigned long exponent, long *result) {
    int wraps = 0;
    for (*result = 1; exponent; exponent >>= 1) {
        wraps |= exponent & 1 && __builtin_mul_overflow(*result, base, result);
        wraps |= exponent > 1 && __builtin_mul_overflow(base, base, &base);
    }
    return !wraps;
}

// A slice's bound. `low` is -1 if the slice runs backwards, and else zero.
static inline long gn_slice_bound(long bound, long length, long low) {
    bound += bound < 0 ? length : 0;
    return bound < low ? low : bound > length + low ? length + low : bound;
}

// Numbers in the order of their keys, with -0 before +0. A NaN comes first, or else last.
static inline long gn_order_key(double x, int nan_is_first) {
    long bits = 0;
    __builtin_memcpy(&bits, &x, sizeof bits);
    const long key = bits ^ (long)((unsigned long)(bits >> 63) >> 1);
    return isnan(x) ? __LONG_MAX__ ^ -(long)nan_is_first : key;
}

static inline double gn_of_order_key(long key) {
    const long bits = key ^ (long)((unsigned long)(key >> 63) >> 1);
    double x = 0;
    __builtin_memcpy(&x, &bits, sizeof x);
    return isnan(x) ? __builtin_nan("") : x;
}

// NumPy copies one vector to another without a buffer, if both run the same way. So where a row
// crosses a column, it may read an element that it has just written.
static inline void gn_copy_vector(char *to, long to_stride, const char *from, long from_stride,
                                  long count, long size) {
    for (int turn = 0; turn < 2; turn++) {
        if (turn ? from < to && from + count * from_stride > to : to_stride < 0) {
            to += (count - 1) * to_stride;
            from += (count - 1) * from_stride;
            to_stride = -to_stride;
            from_stride = -from_stride;
        }
    }
    for (long i = 0; i < count; i++) {
        __builtin_memmove(to + i * to_stride, from + i * from_stride, size);
    }
}
