// The upper part of a reduction: a block merges its threads' states into one subtree of
// portable/order.h. If that is not yet the root, merge_partials carries on in a later launch.
#pragma once

#include "reduce/reducer.cuh"

// Merges each thread's states with those of the thread `step` further on.
template <class R, int N>
GN_INLINE void merge_in_warp(Array<gn_state, N> &states, unsigned step) {
#pragma unroll
    for (gn_state &state : states.at) {
        gn_state right = state;
#pragma unroll
        for (int w = 0; w < R::WORDS; w++) {
            right.words[w] = __shfl_down_sync(~0U, state.words[w], step);
        }
        state = R::merge(state, right);
    }
}

// Merges the threads that differ only in their `y`. Those with `y` zero end up with the result.
template <class R, int COLUMNS>
GN_INLINE void merge_block(const gn_tiling &tiling, Array<gn_state, COLUMNS> &states) {
    __shared__ uint64_t handed[COLUMNS][R::WORDS][GN_BLOCK];
    const unsigned first = 1U << tiling.x_shift;
    const unsigned end = first << tiling.y_shift;
    unsigned step = first;
    for (; step < end && step < WARP; step *= 2) {
        merge_in_warp<R>(states, step);
    }
    if (step >= end) {
        return;
    }
    for (; step < end; step *= 2) {
        // A thread hands its state over only once, so one barrier a level is enough.
        const unsigned y_so_far = threadIdx.x & (2 * step - first);
#pragma unroll
        for (int c = 0; c < COLUMNS && y_so_far == step; c++) {
            R::write(states.at[c], &handed[c][0][threadIdx.x], GN_BLOCK);
        }
        __syncthreads();
#pragma unroll
        for (int c = 0; c < COLUMNS && y_so_far == 0; c++) {
            states.at[c] =
                R::merge(states.at[c], R::read(&handed[c][0][threadIdx.x + step], GN_BLOCK));
        }
    }
    __syncthreads(); // the block's next tile writes the same slots
}

// `reduce_strand` gives the states of COLUMNS neighbouring results. The reduced part of its index
// counts threads along the sequence, and may lie past its end.
template <class R, int COLUMNS, class Outputs, class ReduceStrand>
GN_INLINE void reduce_tiles(const gn_tiling &tiling, const gn_ending &ending,
                            const Outputs &outputs, const ReduceStrand &reduce_strand) {
    const int z_shift = tiling.x_shift + tiling.y_shift;
    const unsigned x = threadIdx.x & ((1U << tiling.x_shift) - 1);
    const unsigned y = (threadIdx.x & ((1U << z_shift) - 1)) >> tiling.x_shift;
    const unsigned z = threadIdx.x >> z_shift;
    for (int64_t tile = tiling.first_tile + blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
        const Index place = place_of_tile(tiling, tile);
        const int64_t subtree = place.at[GN_REDUCED];
        const int64_t outer = (place.at[GN_OUTER] << (GN_BLOCK_SHIFT - z_shift)) + z;
        const int64_t inner = ((place.at[GN_INNER] << tiling.x_shift) + x) * COLUMNS;
        const bool exists = outer < tiling.count[GN_OUTER] && inner < tiling.count[GN_INNER];

        const Index strand = {{outer, (subtree << tiling.y_shift) + y, inner}};
        Array<gn_state, COLUMNS> states =
            reduce_strand(strand, exists ? tiling.count[GN_REDUCED] : 0);
        merge_block<R>(tiling, states);

#pragma unroll
        for (int c = 0; c < COLUMNS && exists && y == 0; c++) {
            end_subtree<R>(ending, outputs, {{outer, subtree, inner + c}}, states.at[c]);
        }
    }
}

template <class R, int N>
GN_INLINE gn_state merge_run(const gn_partials &partials, const Index &first, int64_t length) {
    if constexpr (N == 1) {
        return first.at[GN_REDUCED] < length ? R::read(R::partial(partials, first)) : R::start();
    } else {
        const gn_state left = merge_run<R, N / 2>(partials, first, length);
        return R::merge(left, merge_run<R, N / 2>(partials, first.plus<GN_REDUCED>(N / 2), length));
    }
}

template <class R, class Outputs>
GN_INLINE void merge_partials(const gn_tiling &tiling, const gn_ending &ending,
                              const gn_partials &partials, const Outputs &outputs) {
    reduce_tiles<R, 1>(tiling, ending, outputs, [&](Index strand, int64_t length) {
        strand.at[GN_REDUCED] *= GN_MERGE_DEPTH;
        return Array<gn_state, 1>{{merge_run<R, GN_MERGE_DEPTH>(partials, strand, length)}};
    });
}
