// Operands: how a kernel finds, loads and stores elements. csrc/cuda/binding.c fills these in.
#pragma once

#include "pack.cuh"
#include "portable/launch.h"

constexpr int WARP = 32;

// A place in the piece of the index space that a launch covers.
struct Index {
    int64_t at[GN_GROUPS];

    template <int GROUP>
    GN_INLINE Index plus(int64_t steps) const {
        Index moved = *this;
        moved.at[GROUP] += steps;
        return moved;
    }
};

GN_INLINE int64_t divide(int64_t dividend, const gn_divisor &divisor) {
    const uint64_t n = dividend;
    return static_cast<int64_t>((__umul64hi(n, divisor.multiplier) + n) >> divisor.shift);
}

// From a group's flat index to an offset.
template <int RANK>
struct Walk {
    static constexpr bool RISES = RANK == 1;

    int64_t begin;
    gn_walk_axis axis[RANK];

    GN_INLINE int64_t offset(int64_t index) const {
        index += begin;
        int64_t sum = 0;
#pragma unroll
        for (int i = RANK - 1; i > 0; i--) {
            const int64_t quotient = divide(index, axis[i].extent);
            sum += (index - quotient * axis[i].extent.value) * axis[i].stride;
            index = quotient;
        }
        return sum + index * axis[0].stride;
    }

    // For an operand, whose base already has the `begin` of a walk with one axis in it.
    GN_INLINE int64_t from_base(int64_t index) const {
        return RANK == 1 ? index * axis[0].stride : offset(index);
    }
};

// An operand that is not REUSED passes through the caches without displacing those that are.
template <gn_dtype DTYPE_, int OUTER, int REDUCED, int INNER, gn_packing PACKING, bool REUSED_>
struct Operand {
    static constexpr gn_dtype DTYPE = DTYPE_;
    static constexpr bool REUSED = REUSED_;
    static constexpr bool REPEATED = PACKING == GN_REPEATED;
    static constexpr bool PACKED = PACKING == GN_PACKED;
    static constexpr bool COUNTING = PACKING == GN_COUNTING;
    static constexpr bool FIRST_OF_PAIR = PACKING == GN_FIRST_OF_PAIR;
    static constexpr bool SECOND_OF_PAIR = PACKING == GN_SECOND_OF_PAIR;
    static constexpr int REDUCED_RANK = REDUCED;
    static constexpr int SIZE = Storage<DTYPE>::SIZE;

    char *base;
    Walk<OUTER> outer;
    Walk<REDUCED> reduced;
    Walk<INNER> inner;

    GN_INLINE int64_t offset(const Index &index) const {
        return outer.from_base(index.at[GN_OUTER]) + reduced.from_base(index.at[GN_REDUCED]) +
               inner.from_base(index.at[GN_INNER]);
    }

    GN_INLINE char *address(const Index &index) const {
        return base + offset(index);
    }

    // PACKING is along GROUP. Where that gives the stride, a load can add it as a constant.
    template <int GROUP>
    GN_INLINE char *address(const Index &index) const {
        constexpr int RANK = GROUP == GN_INNER ? INNER : REDUCED;
        if constexpr (RANK > 1 || PACKING == GN_SCATTERED || FIRST_OF_PAIR) {
            return address(index);
        } else {
            const int64_t along = index.at[GROUP];
            return address(index.plus<GROUP>(-along)) + (REPEATED ? 0 : along * SIZE);
        }
    }

    // Loads WIDTH neighbours along GROUP into `pack`, from its element `first` on.
    template <int WIDTH, int GROUP, int N>
    GN_INLINE void load(const Index &index, Pack<DTYPE, N> &pack, int first) const {
        static_assert(WIDTH == 1 || PACKING != GN_SCATTERED);
        if constexpr (PACKING == GN_COUNTING) {
#pragma unroll
            for (int i = 0; i < WIDTH; i++) {
                pack.set(first + i, reinterpret_cast<int64_t>(base) + offset(index.plus<GROUP>(i)));
            }
        } else {
            read<WIDTH>(address<GROUP>(index), pack, first);
        }
    }

    template <int WIDTH, int N>
    static GN_INLINE void read(const char *from, Pack<DTYPE, N> &pack, int first) {
        constexpr int AT_ONCE = PACKING == GN_PACKED ? (WIDTH * SIZE < 16 ? WIDTH : 16 / SIZE) : 1;
        using Chunk = typename Word<AT_ONCE * SIZE>::Type;
        const Chunk *chunks = reinterpret_cast<const Chunk *>(from);
        Chunk chunk = {};
#pragma unroll
        for (int i = 0; i < WIDTH; i += AT_ONCE) {
            if (i == 0 || !REPEATED) {
                chunk = REUSED ? __ldg(chunks + i / AT_ONCE) : __ldcs(chunks + i / AT_ONCE);
            }
            pack.fill(first + i, chunk);
        }
    }

    // The reverse of load, along the inner group. A pack has 16 bytes at most.
    template <int WIDTH, int N>
    GN_INLINE void store(const Index &index, const Pack<DTYPE, N> &pack, int first) const {
        // Only a row of one element can have a repeated output.
        using Chunk = typename Word<(PACKED || FIRST_OF_PAIR ? WIDTH : 1) * SIZE>::Type;
        Chunk chunk;
        memcpy(&chunk, &pack.element[first], sizeof chunk);
        auto *to = reinterpret_cast<Chunk *>(address<GN_INNER>(index));
        if constexpr (REUSED) {
            __stcg(to, chunk);
        } else {
            __stcs(to, chunk);
        }
    }
};

// WHICH of the kernel's results goes here: a gn_statistic, or the number of one of a map's values.
template <int WHICH_, class Operand>
struct Output : Operand {
    static constexpr int WHICH = WHICH_;
};

// Bundles a kernel's outputs. Calling the bundle applies an action to each.
template <class... Outputs>
GN_INLINE auto bundle(const Outputs &...outputs) {
    return [&](auto action) {
        (action(outputs), ...);
    };
}
