// The skeleton for scatters: a map with two values, a position and what goes there.
#pragma once

#include "map/map.cuh"
#include "portable/scatter.h"

template <class Map>
struct Scattering {
    gn_scatter_target target;
    Map map;
};

using Word64 = unsigned long long; // as the atomic functions spell it

template <gn_scatter_op OP, gn_dtype DTYPE>
GN_INLINE void scatter_one(const gn_scatter_target &target, int64_t position, gn_bits value,
                           int64_t index) {
    using Element = typename Storage<DTYPE>::Type;
    if constexpr (OP == GN_SCATTER_ADD) {
        if (value != 0) {
            atomicAdd(reinterpret_cast<Word64 *>(target.base) + position, value);
        }
    } else if constexpr (OP == GN_SCATTER_RAISE) {
        // Few values raise it, and a load costs far less than an atomic.
        auto *element = reinterpret_cast<long long *>(target.base) + position;
        if (static_cast<long long>(value) > __ldcg(element)) {
            atomicMax(element, static_cast<long long>(value));
        }
    } else if (OP == GN_SCATTER_LAST && target.phase == GN_CLEAR_CLAIMS) {
        target.claims[position] = -1;
    } else if (OP == GN_SCATTER_LAST && target.phase == GN_CLAIM) {
        atomicMax(reinterpret_cast<long long *>(target.claims) + position, index);
    } else if (OP == GN_SCATTER_ANY || target.claims[position] == index) {
        reinterpret_cast<Element *>(target.base)[position] = static_cast<Element>(value);
    }
}

template <gn_dtype DTYPE, int N>
constexpr GN_INLINE gn_dtype dtype_of(const Pack<DTYPE, N> * /*unused*/) {
    return DTYPE;
}

// Gives `put` each position inside the target, its value, and the element's index.
template <int WIDTH, int BATCH, int TEAM, class Positions, class Map, class Put, class... Inputs>
GN_INLINE void for_each_pair(const gn_tiling &tiling, const Positions &positions,
                             const Scattering<Map> &scattering, const Put &put,
                             const Inputs &...inputs) {
    const auto take = [&](const Index &index, const auto &pair, int i) {
        const gn_bits position = pair.first.get(i);
        if (position < static_cast<gn_bits>(scattering.target.length)) {
            put(position, pair.rest.get(i), positions.offset(index.at[GN_INNER]));
        }
    };
    const Visitor<decltype(take)> visitor = {take};
    map_elements<WIDTH, BATCH, TEAM>(tiling, positions, scattering.map, bundle(visitor), inputs...);
}

// KIND is a gn_scatter_op; or one past the last of those for sums that fit in shared memory.
template <int WIDTH, int BATCH, int TEAM, int KIND, class Positions, class Map, class NoOutputs,
          class... Inputs>
GN_INLINE void scatter_elements(const gn_tiling &tiling, const Positions &positions,
                                const Scattering<Map> &scattering, const NoOutputs & /*none*/,
                                const Inputs &...inputs) {
    using Values = decltype(scattering.map(Pack<Inputs::DTYPE, 1>()...).rest);
    constexpr gn_dtype DTYPE = dtype_of(static_cast<Values *>(nullptr));
    const gn_scatter_target &target = scattering.target;
    if constexpr (KIND <= GN_SCATTER_RAISE) {
        const auto put = [&](int64_t position, gn_bits value, int64_t index) {
            scatter_one<static_cast<gn_scatter_op>(KIND), DTYPE>(target, position, value, index);
        };
        for_each_pair<WIDTH, BATCH, TEAM>(tiling, positions, scattering, put, inputs...);
    } else {
        // Shared memory adds only 32-bit words by itself. A count has one; a sum, two with a carry.
        constexpr int WORDS = DTYPE == GN_BOOL ? 1 : 2;
        __shared__ unsigned totals[WORDS][GN_SHARED_TOTAL_BYTES / 4 / WORDS];
        for (unsigned i = threadIdx.x; i < target.length; i += GN_BLOCK) {
            totals[0][i] = 0;
            totals[WORDS - 1][i] = 0;
        }
        __syncthreads();
        const auto put = [&](int64_t position, gn_bits value, int64_t /*index*/) {
            const auto low = static_cast<unsigned>(value);
            const unsigned old = low ? atomicAdd(&totals[0][position], low) : 0;
            const unsigned high = static_cast<unsigned>(value >> 32) + (old + low < old);
            if (WORDS == 2 && high) {
                atomicAdd(&totals[WORDS - 1][position], high);
            }
        };
        for_each_pair<WIDTH, BATCH, TEAM>(tiling, positions, scattering, put, inputs...);
        __syncthreads();
        for (unsigned i = threadIdx.x; i < target.length; i += GN_BLOCK) {
            const gn_bits high = WORDS == 2 ? totals[WORDS - 1][i] : 0;
            scatter_one<GN_SCATTER_ADD, DTYPE>(target, i, high << 32 | totals[0][i], 0);
        }
    }
}
