// The skeleton for jobs with no reduction. The outer group numbers rows; most have only one.
#pragma once

#include "map/row.cuh"

// In place of an output: its action gets each element's index, the map's values, and which of those
// are the element's.
template <class Action>
struct Visitor {
    const Action &action;
};

// A thread's BATCH elements, as packs of WIDTH that are interleaved with those of its TEAM.
template <int WIDTH, int BATCH, int TEAM>
struct MapBatch {
    Index first;
    int left; // elements from the first to the end of the tile's row

    static GN_INLINE int distance(int i) {
        return i / WIDTH * (WIDTH * TEAM) + i % WIDTH;
    }

    GN_INLINE Index index(int i) const {
        return first.plus<GN_INNER>(distance(i));
    }

    GN_INLINE bool exists(int i) const {
        return i == 0 || distance(i) < left;
    }

    template <class Input>
    GN_INLINE auto load(const Input &input) const {
        const Row<Input> row(input, first);
        Pack<Input::DTYPE, BATCH> pack = {};
        if constexpr (Input::REPEATED) {
            row.template load<BATCH>(0, pack, 0);
        } else if (exists(BATCH - 1)) {
#pragma unroll
            for (int i = 0; i < BATCH; i += WIDTH) {
                row.template load<WIDTH>(distance(i), pack, i);
            }
        } else {
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                if (exists(i)) {
                    row.template load<1>(distance(i), pack, i);
                }
            }
        }
        return pack;
    }

    template <class Action, class Values>
    GN_INLINE void store(const Visitor<Action> &visitor, const Values &values) const {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (exists(i)) {
                visitor.action(index(i), values, i);
            }
        }
    }

    template <class Output, class Values>
    GN_INLINE void store(const Output &output, const Values &values) const {
        if constexpr (Output::FIRST_OF_PAIR) {
            store_pairs(output, pick<Output::WHICH>(values), pick<Output::WHICH + 1>(values));
        } else if constexpr (!Output::SECOND_OF_PAIR) {
            store_packs(output, values);
        }
    }

    template <class Output, class First, class Second>
    GN_INLINE void store_pairs(const Output &output, const First &first,
                               const Second &second) const {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            Pack<Output::DTYPE, 2> pair;
            pair.set(0, first.template get<Output::DTYPE>(i));
            pair.set(1, second.template get<Output::DTYPE>(i));
            if (exists(i)) {
                output.template store<2>(index(i), pair, 0);
            }
        }
    }

    template <class Output, class Values>
    GN_INLINE void store_packs(const Output &output, const Values &all_values) const {
        const auto values = pick<Output::WHICH>(all_values);
        Pack<Output::DTYPE, BATCH> pack;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            pack.set(i, values.template get<Output::DTYPE>(i));
        }
        if (exists(BATCH - 1)) {
#pragma unroll
            for (int i = 0; i < BATCH; i += WIDTH) {
                output.template store<WIDTH>(index(i), pack, i);
            }
            return;
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (exists(i)) {
                output.template store<1>(index(i), pack, i);
            }
        }
    }
};

// A thread whose batch is less than a pack takes several in turn, which share the work of finding
// their row. A map with no inputs is given its elements' positions.
template <int WIDTH, int BATCH, int TEAM, class Positions, class Map, class Outputs,
          class... Inputs>
GN_INLINE void map_elements(const gn_tiling &tiling, const Positions &positions, const Map &map,
                            const Outputs &outputs, const Inputs &...inputs) {
    const int x = static_cast<int>(threadIdx.x & ((1U << tiling.x_shift) - 1));
    const int start = x / TEAM * (TEAM * BATCH) + x % TEAM * WIDTH;
    const int turn = BATCH << tiling.x_shift;
    const int span = BATCH < GN_PACK ? turn << tiling.y_shift : turn;
    for (int64_t next = tiling.first_tile + blockIdx.x; next < tiling.tiles; next += gridDim.x) {
        const int64_t tile = tiling.backwards ? tiling.first_tile + tiling.tiles - 1 - next : next;
        const int64_t row_tile = divide(tile, tiling.inner_tiles);
        const int64_t begin = (tile - row_tile * tiling.inner_tiles.value) * span;
        const int64_t row =
            (row_tile << (GN_BLOCK_SHIFT - tiling.x_shift)) + (threadIdx.x >> tiling.x_shift);
        const int length = static_cast<int>(gn_min(tiling.count[GN_INNER] - begin, span));
#pragma unroll 1
        for (int at = start; row < tiling.count[GN_OUTER] && at < length; at += turn) {
            const MapBatch<WIDTH, BATCH, TEAM> batch = {{{row, 0, begin + at}}, length - at};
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
            if (BATCH >= GN_PACK) {
                break;
            }
        }
    }
}
