// What the source that gpunum/_codegen/cuda.py writes is built from. A formula computes in C++'s
// own types, and these are its ways in and out.
#pragma once

#include "map/operations.cuh"
#include "map/random.cuh"
#include "pack.cuh"
#include "portable/formula.h"

template <class T>
GN_INLINE T from_bits(gn_bits bits) {
    if constexpr (!IS_FLOAT<T>) {
        return static_cast<T>(bits);
    } else if constexpr (sizeof(T) == 4) {
        return gn_float_of(bits);
    } else {
        return gn_double_of(bits);
    }
}

template <class T>
GN_INLINE gn_bits to_bits(T value) {
    if constexpr (!IS_FLOAT<T>) {
        return static_cast<gn_bits>(value);
    } else if constexpr (sizeof(T) == 4) {
        return gn_float_bits(value);
    } else {
        return gn_double_bits(value);
    }
}

// A table's address arrives among the scalars.
template <class T>
GN_INLINE const T *table_at(uint64_t address) {
    return reinterpret_cast<const T *>(address); // NOLINT(performance-no-int-to-ptr)
}

GN_INLINE double interp(double x, uint64_t xp, uint64_t fp, int64_t count) {
    return gn_interpolate(x, table_at<double>(xp), table_at<double>(fp), count);
}

template <gn_dtype DTYPE>
GN_INLINE gn_bits element_of(uint64_t table, uint64_t position) {
    return gn_wrap(DTYPE, __ldg(table_at<typename Storage<DTYPE>::Type>(table) + position));
}

// It loads in any case, since a branch would keep a thread's loads from overlapping.
template <gn_dtype DTYPE, class T>
GN_INLINE T gather(uint64_t position, uint64_t table, uint64_t length, T outside) {
    const T found = from_bits<T>(element_of<DTYPE>(table, position < length ? position : 0));
    return position < length ? found : outside;
}

template <gn_dtype DTYPE, class T>
GN_INLINE int64_t search(T value, uint64_t table, int64_t length, bool is_right) {
    int64_t found = 0;
    for (int64_t span = length + 1; span > 1; span -= span / 2) {
        const gn_bits element = element_of<DTYPE>(table, found + span / 2 - 1);
        found += gn_goes_after(DTYPE, to_bits(value), element, is_right) ? span / 2 : 0;
    }
    return found;
}
