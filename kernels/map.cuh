// The skeleton for jobs with no reduction. The outer group numbers rows; most have only one.
#pragma once

#include "operand.cuh"

// A thread's BATCH elements, as packs of WIDTH that lie `pitch` elements apart.
template <int WIDTH, int BATCH>
struct MapBatch {
    int64_t row;
    int64_t first;
    int64_t count; // in a row of the piece
    int pitch;

    GN_INLINE Index index(int i) const {
        return {{row, 0, first + i / WIDTH * pitch + i % WIDTH}};
    }

    GN_INLINE bool whole() const {
        return index(BATCH - 1).at[GN_INNER] < count;
    }

    template <class Input>
    GN_INLINE auto load(const Input &input) const {
        Pack<Input::DTYPE, BATCH> pack = {};
        if (whole()) {
#pragma unroll
            for (int i = 0; i < BATCH; i += WIDTH) {
                input.template load<WIDTH, GN_INNER>(index(i), pack, i);
            }
            return pack;
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (index(i).at[GN_INNER] < count) {
                input.template load<1, GN_INNER>(index(i), pack, i);
            }
        }
        return pack;
    }

    template <class Output, class Values>
    GN_INLINE void store(const Output &output, const Values &all_values) const {
        const auto values = pick<Output::WHICH>(all_values);
        Pack<Output::DTYPE, BATCH> pack;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            pack.set(i, values.template get<Output::DTYPE>(i));
        }
        if (whole()) {
#pragma unroll
            for (int i = 0; i < BATCH; i += WIDTH) {
                output.template store<WIDTH>(index(i), pack, i);
            }
            return;
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (index(i).at[GN_INNER] < count) {
                output.template store<1>(index(i), pack, i);
            }
        }
    }
};

// A map with no inputs is given its elements' positions.
template <int WIDTH, int BATCH, class Positions, class Map, class Outputs, class... Inputs>
GN_INLINE void map_elements(const gn_tiling &tiling, const Positions &positions, const Map &map,
                            const Outputs &outputs, const Inputs &...inputs) {
    const int x = static_cast<int>(threadIdx.x & ((1U << tiling.x_shift) - 1));
    const int pitch = WIDTH << tiling.x_shift;
    for (int64_t tile = blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
        const int64_t row_tile = divide(tile, tiling.inner_tiles);
        const int64_t inner_tile = tile - row_tile * tiling.inner_tiles.value;
        const int64_t row =
            (row_tile << (GN_BLOCK_SHIFT - tiling.x_shift)) + (threadIdx.x >> tiling.x_shift);
        const int64_t first = (inner_tile * BATCH << tiling.x_shift) + x * WIDTH;
        const MapBatch<WIDTH, BATCH> batch = {row, first, tiling.count[GN_INNER], pitch};
        if (row >= tiling.count[GN_OUTER] || first >= batch.count) {
            continue;
        }
        if constexpr (sizeof...(inputs) == 0) {
            Pack<GN_INT64, BATCH> where;
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                where.set(i, positions.offset(batch.index(i).at[GN_INNER]));
            }
            outputs([&](const auto &output) { batch.store(output, map(where)); });
        } else {
            const auto values = map(batch.load(inputs)...);
            outputs([&](const auto &output) { batch.store(output, values); });
        }
    }
}
