// What generated C computes with. The first names let it share expressions with CUDA source.
#pragma once

#define GN_INLINE __attribute__((always_inline)) static inline
#define GN_UNROLL _Pragma("GCC unroll 16")
#define memcpy __builtin_memcpy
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
#define integer_floor_divide(x, y)                                                                 \
    ((y) == 0 ? 0 : GN_IS_MINUS_ONE(y) ? -(x) : (x) / (y) - GN_ROUNDS_UP(x, y))
#define integer_remainder(x, y)                                                                    \
    ((y) == 0 || GN_IS_MINUS_ONE(y) ? 0 : (x) % (y) + (GN_ROUNDS_UP(x, y) ? (y) : 0))

typedef float _Complex gn_complex64;
typedef double _Complex gn_complex128;
#define gn_complex __builtin_complex
#define gn_real(z) __real__(z)
#define gn_imag(z) __imag__(z)

#define GN_INFINITY __builtin_inf()
#define GN_NAN __builtin_nan("")
#define INT64_MAX __LONG_MAX__
#define gn_add_overflows __builtin_add_overflow
#define gn_sub_overflows __builtin_sub_overflow
#define gn_mul_overflows __builtin_mul_overflow

double pow(double x, double y) __attribute__((const));
float powf(float x, float y) __attribute__((const));

#ifdef GN_HAS_FMA
// The compiler itself is not let fuse anything.
static inline double gn_fused(double a, double b, double c) {
    __asm__("vfmadd231sd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
}

// For results of ordinary size the C library is within 0.514 ulps, so it rounds correctly except
// near a tie. It is asked only there.
#define GN_IS_FAR_FROM_TIE(sum, rest) ((sum) + 1.03 * (rest) == (sum))
#endif
