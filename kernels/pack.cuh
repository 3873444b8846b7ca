// Packs: a few elements in a thread's registers. Maps take packs and return one.
#pragma once

#include "portable/dtype.h"

template <int SIZE>
struct Word;
template <>
struct Word<1> {
    using Type = uint8_t;
};
template <>
struct Word<2> {
    using Type = uint16_t;
};
template <>
struct Word<4> {
    using Type = uint32_t;
};
template <>
struct Word<8> {
    using Type = uint64_t;
};
template <>
struct Word<16> {
    using Type = uint4;
};

template <gn_dtype DTYPE>
struct Storage {
    static constexpr int SIZE = (GN_DTYPE_SIZES >> 4 * DTYPE & 15) + 1;
    static constexpr bool ONE = SIZE == 1;
    using Type = typename Word<SIZE>::Type;
};

template <gn_dtype DTYPE, int N>
struct Pack {
    typename Storage<DTYPE>::Type element[N];

    template <gn_dtype AS = DTYPE>
    GN_INLINE gn_bits get(int i) const {
        return gn_cast(DTYPE, AS, gn_wrap(DTYPE, element[i]));
    }

    GN_INLINE void set(int i, gn_bits bits) {
        element[i] = static_cast<typename Storage<DTYPE>::Type>(bits);
    }

    // Sets as many elements as the chunk holds. It goes through 32-bit words, to keep narrow
    // elements out of 64-bit registers: CUDA 13.0's assembler can lose one half of such a register
    // when only the other is written.
    template <class Chunk>
    GN_INLINE void fill(int first, const Chunk &chunk) {
        constexpr int SIZE = Storage<DTYPE>::SIZE;
        constexpr int WORD = SIZE == 8 ? 8 : (sizeof chunk < 4 ? sizeof chunk : 4);
        typename Word<WORD>::Type words[sizeof chunk / WORD];
        memcpy(words, &chunk, sizeof chunk);
#pragma unroll
        for (int i = 0; i < static_cast<int>(sizeof chunk) / WORD; i++) {
            const auto word = words[i];
            memcpy(&element[first + i * (WORD / SIZE)], &word, WORD);
        }
    }
};

template <class T, int N>
struct Array {
    T at[N];
};

// The value of a map with several outputs. The rest are a pack, or another of these.
template <class First, class Rest>
struct Several {
    First first;
    Rest rest;
};

template <class First, class Rest>
GN_INLINE Several<First, Rest> several(const First &first, const Rest &rest) {
    return {first, rest};
}

template <int WHICH, gn_dtype DTYPE, int N>
GN_INLINE Pack<DTYPE, N> pick(const Pack<DTYPE, N> &only) {
    return only;
}

template <int WHICH, class First, class Rest>
GN_INLINE auto pick(const Several<First, Rest> &several) {
    if constexpr (WHICH == 0) {
        return several.first;
    } else {
        return pick<WHICH - 1>(several.rest);
    }
}
