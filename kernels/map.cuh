// The skeleton for jobs with no reduction. They have only an inner group.
#pragma once

#include "operand.cuh"

// A thread's BATCH elements, as packs of WIDTH that lie a whole block's packs apart.
template <int WIDTH, int BATCH>
struct MapBatch {
    int64_t first;
    int64_t count; // of the piece
    bool whole;    // the same for all of a block

    GN_INLINE Index index(int i) const {
        return {{0, 0, first + i / WIDTH * (GN_BLOCK * WIDTH) + i % WIDTH}};
    }

    template <class Input>
    GN_INLINE auto load(const Input &input) const {
        Pack<Input::DTYPE, BATCH> pack = {};
        if (whole) {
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
    GN_INLINE void store(const Output &output, const Values &values) const {
        Pack<Output::DTYPE, BATCH> pack;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            pack.set(i, values.template get<Output::DTYPE>(i));
        }
        if (whole) {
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
    constexpr int TILE = GN_BLOCK * BATCH;
    const int64_t count = tiling.count[GN_INNER];
    for (int64_t tile = blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
        const int64_t first = tile * TILE + static_cast<int>(threadIdx.x * WIDTH);
        const MapBatch<WIDTH, BATCH> batch = {first, count, (tile + 1) * TILE <= count};
        if (first >= count) {
            return;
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
