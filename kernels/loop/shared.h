// What a compiled loop computes with, on the host and on a GPU alike. It follows host/arithmetic.h
// or loop/numbers.cuh.
#pragma once

#define GN_ROUNDS_UP(x, y) ((x) % (y) != 0 && ((x) % (y) < 0) != ((y) < 0))

#ifdef GN_IS_FAR_FROM_TIE
// As pow(x, halves / 2), in twice the precision.
GN_INLINE double gn_small_power(double x, int halves) {
    const int is_half = halves & 1;
    double high = is_half ? sqrt(x) : x;
    double low = is_half ? gn_fused(-high, high, x) / (2 * high) : 0;
    GN_UNROLL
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
    const int is_clear =
        fabs(sum) > 1e-30 && fabs(sum) < 1e30 && GN_IS_FAR_FROM_TIE(sum, low - (sum - high));
    return __builtin_expect(is_clear, 1) ? sum : pow(x, halves / 2.0);
}
#else
#define gn_small_power(x, halves) pow(x, (halves) / 2.0)
#endif

// Returns whether it fits. If not, it has wrapped. The exponent is not negative.
GN_INLINE int gn_whole_power(long base, unsigned long exponent, long *result) {
    int wraps = 0;
    for (*result = 1; exponent; exponent >>= 1) {
        wraps |= exponent & 1 && gn_mul_overflows(*result, base, result);
        wraps |= exponent > 1 && gn_mul_overflows(base, base, &base);
    }
    return !wraps;
}

// A slice's bound. `low` is -1 if the slice runs backwards, and else zero.
GN_INLINE long gn_slice_bound(long bound, long length, long low) {
    bound += bound < 0 ? length : 0;
    return bound < low ? low : bound > length + low ? length + low : bound;
}

// Numbers in the order of their keys, with -0 before +0. A NaN comes first, or else last.
GN_INLINE long gn_order_key(double x, int nan_is_first) {
    long bits = 0;
    memcpy(&bits, &x, sizeof bits);
    const long key = bits ^ (long)((unsigned long)(bits >> 63) >> 1);
    return isnan(x) ? INT64_MAX ^ -(long)nan_is_first : key;
}

GN_INLINE double gn_of_order_key(long key) {
    const long bits = key ^ (long)((unsigned long)(key >> 63) >> 1);
    double x = 0;
    memcpy(&x, &bits, sizeof x);
    return isnan(x) ? GN_NAN : x;
}

// NumPy copies one vector to another without a buffer, if both run the same way. So where a row
// crosses a column, it may read an element that it has just written.
GN_INLINE void gn_copy_vector(char *to, long to_stride, const char *from, long from_stride,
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
        char element[2 * sizeof(double)];
        memcpy(element, from + i * from_stride, size);
        memcpy(to + i * to_stride, element, size);
    }
}
