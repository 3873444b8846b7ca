// The skeleton for sequences along the fast axis that have one lane and at most CAPACITY elements.
// A thread takes several whole ones, so that it has as many bytes in flight as with a long one.
#pragma once

#include "reduce/reducer.cuh"

// If each thread loaded its own row, a warp's loads would lie far apart. So a team of threads loads
// a pack each from every row of the team's, and then they swap packs.
template <int WIDTH, int CAPACITY>
struct Team {
    static constexpr int SIZE = CAPACITY / WIDTH;

    static GN_INLINE int member() {
        return static_cast<int>(threadIdx.x % SIZE);
    }

    // The row, of a block's, that a member of this thread's team ends up with.
    static GN_INLINE int row_of(int member) {
        const int thread = static_cast<int>(threadIdx.x);
        return thread / WARP * WARP + member * (WARP / SIZE) + thread % WARP / SIZE;
    }

    // Pack `i` of member `j` becomes pack `j` of member `i`, one bit of `i` and `j` at a time.
    template <gn_dtype DTYPE>
    static GN_INLINE void transpose(Pack<DTYPE, CAPACITY> &packs) {
#pragma unroll
        for (int bit = 1; bit < SIZE; bit *= 2) {
            const bool upper = (member() & bit) != 0;
#pragma unroll
            for (int i = 0; i < CAPACITY; i++) {
                if ((i / WIDTH & bit) == 0) {
                    const auto low = packs.element[i];
                    const auto high = packs.element[i + bit * WIDTH];
                    const auto received = __shfl_xor_sync(~0U, upper ? low : high, bit);
                    packs.element[i] = upper ? received : low;
                    packs.element[i + bit * WIDTH] = upper ? high : received;
                }
            }
        }
    }

    // What is reused comes from the cache, where loading one's own row costs less than swapping.
    template <int ROWS, class Input>
    static GN_INLINE auto load(const Input &input, int64_t first, int64_t count, int length) {
        Array<Pack<Input::DTYPE, CAPACITY>, ROWS> rows = {};
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
#pragma unroll
            for (int i = 0; i < SIZE; i++) {
                const int64_t outer = first + row * GN_BLOCK + row_of(Input::REUSED ? member() : i);
                const int column = (Input::REUSED ? i : member()) * WIDTH;
                if (outer < count && column < length) {
                    input.template load<WIDTH, GN_REDUCED>({{outer, column, 0}}, rows.at[row],
                                                           i * WIDTH);
                }
            }
        }
#pragma unroll
        for (int row = 0; row < ROWS && !Input::REUSED; row++) {
            transpose(rows.at[row]);
        }
        return rows;
    }
};

template <class R, int WIDTH, int CAPACITY, class Positions, class Map, class Outputs,
          class... Inputs>
GN_INLINE void reduce_short(const gn_tiling &tiling, const gn_ending &ending,
                            const Positions &positions, const Map &map, const Outputs &outputs,
                            const Inputs &...inputs) {
    using T = Team<WIDTH, CAPACITY>;
    constexpr int ROWS = GN_BATCH / CAPACITY;
    const int64_t count = tiling.count[GN_OUTER];
    const int length = static_cast<int>(tiling.count[GN_REDUCED]);
    const auto reduce_rows = [&](int64_t first, const auto &...rows) {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            const auto values = map(rows.at[row]...);
            gn_state state = R::start();
#pragma unroll
            for (int i = 0; i < CAPACITY; i++) {
                if (i / WIDTH * WIDTH < length) {
                    state = R::add(state, R::element(values, i), positions, i);
                }
            }
            const int64_t outer = first + row * GN_BLOCK + T::row_of(T::member());
            if (outer < count) {
                R::finish(ending, outputs, {{outer, 0, 0}}, state);
            }
        }
    };
    for (int64_t tile = tiling.first_tile + blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
        const int64_t first = tile * (ROWS * GN_BLOCK);
        reduce_rows(first, T::template load<ROWS>(inputs, first, count, length)...);
    }
}
