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
};

// An operand that is not REUSED passes through the caches without displacing those that are.
template <gn_dtype DTYPE_, int OUTER, int REDUCED, int INNER, gn_packing PACKING, bool REUSED_>
struct Operand {
    static constexpr gn_dtype DTYPE = DTYPE_;
    static constexpr bool REUSED = REUSED_;
    static constexpr int SIZE = Storage<DTYPE>::SIZE;

    char *base;
    Walk<OUTER> outer;
    Walk<REDUCED> reduced;
    Walk<INNER> inner;

    GN_INLINE char *address(const Index &index) const {
        return base + outer.offset(index.at[GN_OUTER]) + reduced.offset(index.at[GN_REDUCED]) +
               inner.offset(index.at[GN_INNER]);
    }

    // Loads WIDTH neighbours along GROUP into `pack`, from its element `first` on.
    template <int WIDTH, int GROUP, int N>
    GN_INLINE void load(const Index &index, Pack<DTYPE, N> &pack, int first) const {
        constexpr int AT_ONCE = PACKING == GN_PACKED ? (WIDTH * SIZE < 16 ? WIDTH : 16 / SIZE) : 1;
        using Chunk = typename Word<AT_ONCE * SIZE>::Type;
#pragma unroll
        for (int i = 0; i < WIDTH; i += AT_ONCE) {
            const char *from =
                PACKING == GN_SCATTERED ? address(index.plus<GROUP>(i)) : address(index);
            const Chunk *chunks = reinterpret_cast<const Chunk *>(from);
            const Chunk *source = PACKING == GN_PACKED ? chunks + i / AT_ONCE : chunks;
            const Chunk chunk = REUSED ? __ldg(source) : __ldcs(source);
            memcpy(&pack.element[first + i], &chunk, sizeof chunk);
        }
    }

    // The reverse of load, along the inner group. A pack has 16 bytes at most.
    template <int WIDTH, int N>
    GN_INLINE void store(const Index &index, const Pack<DTYPE, N> &pack, int first) const {
        constexpr int AT_ONCE = PACKING == GN_PACKED ? WIDTH : 1;
        using Chunk = typename Word<AT_ONCE * SIZE>::Type;
#pragma unroll
        for (int i = 0; i < WIDTH; i += AT_ONCE) {
            Chunk chunk;
            memcpy(&chunk, &pack.element[first + i], sizeof chunk);
            __stcs(reinterpret_cast<Chunk *>(address(index.plus<GN_INNER>(i))), chunk);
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
