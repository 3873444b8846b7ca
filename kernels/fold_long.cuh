// The skeleton that reduces sequences of any length: the lower part of portable/order.h.
#pragma once

#include "fold_tree.cuh"

// Loads all of a thread's packs before any is used: bytes in flight are what fill the memory bus.
template <int WIDTH, int GROUP, int STEPS, class Input>
GN_INLINE auto load_steps(const Input &input, const Index &first, int lane_shift, int steps) {
    Array<Pack<Input::DTYPE, WIDTH>, STEPS> packs = {};
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
        if (step == 0 || step < steps) {
            const Index index = first.plus<GN_REDUCED>(step << lane_shift);
            input.template load<WIDTH, GROUP>(index, packs.at[step], 0);
        }
    }
    return packs;
}

// A thread walks down WIDTH lanes side by side: lanes of one sequence if GROUP is GN_REDUCED, and
// the same lane of neighbouring sequences if it is GN_INNER.
template <class R, int WIDTH, int GROUP, int STEPS, class Positions, class Map, class... Inputs>
GN_INLINE auto fold_lanes(Index index, int64_t length, int lane_shift, const Positions &positions,
                          const Map &map, const Inputs &...inputs) {
    constexpr int ALONG = GROUP == GN_REDUCED ? WIDTH : 1;
    const int64_t lane = index.at[GN_REDUCED] * ALONG;
    const int64_t leaf = lane >> lane_shift;
    index.at[GN_REDUCED] = lane + (leaf * (GN_LANE_DEPTH - 1) << lane_shift);
    const int64_t fitting = ((length - ALONG - index.at[GN_REDUCED]) >> lane_shift) + 1;
    const int whole_steps = static_cast<int>(gn_max(gn_min(fitting, GN_LANE_DEPTH), 0));

    Array<gn_state, WIDTH> states;
#pragma unroll
    for (gn_state &state : states.at) {
        state = R::start();
    }
    const auto add_steps = [&](const Index &first, int steps, const auto &...packs) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            const auto values = map(packs.at[step]...);
#pragma unroll
            for (int i = 0; i < WIDTH && (step == 0 || step < steps); i++) {
                const int64_t at = first.at[GN_REDUCED] + (step << lane_shift) + i % ALONG;
                states.at[i] = R::add_uncounted(states.at[i], values.template get<R::ELEMENT>(i),
                                                positions, at, step == 0 && steps == whole_steps);
            }
        }
    };
#pragma unroll 1
    for (int done = 0; done < whole_steps; done += STEPS) {
        const Index first = index.plus<GN_REDUCED>(done << lane_shift);
        const int steps = whole_steps - done;
        add_steps(first, steps,
                  load_steps<WIDTH, GROUP, STEPS>(inputs, first, lane_shift, steps)...);
    }

#pragma unroll
    for (gn_state &state : states.at) {
        state = R::counted(state, whole_steps);
    }

    // The sequence may end inside a pack.
#pragma unroll
    for (int i = 0; i < ALONG - 1; i++) {
        const Index last = index.plus<GN_REDUCED>((whole_steps << lane_shift) + i);
        if (whole_steps < GN_LANE_DEPTH && last.at[GN_REDUCED] < length) {
            const auto value = map(load_steps<1, GROUP, 1>(inputs, last, 0, 1).at[0]...);
            states.at[i] = R::add(states.at[i], value.template get<R::ELEMENT>(0), positions,
                                  last.at[GN_REDUCED]);
        }
    }
    return states;
}

// For long sequences along the fast axis (GROUP is GN_REDUCED), and any across it (GN_INNER).
template <class R, int WIDTH, int GROUP, int STEPS, class Positions, class Map, class Outputs,
          class... Inputs>
GN_INLINE void fold_long(const gn_tiling &tiling, const gn_ending &ending,
                         const Positions &positions, const Map &map, const Outputs &outputs,
                         const Inputs &...inputs) {
    constexpr int COLUMNS = GROUP == GN_INNER ? WIDTH : 1;
    fold_tiles<R, COLUMNS>(tiling, ending, outputs, [&](const Index &strand, int64_t length) {
        const auto lanes = fold_lanes<R, WIDTH, GROUP, STEPS>(strand, length, tiling.lane_shift,
                                                              positions, map, inputs...);
        if constexpr (COLUMNS == WIDTH) {
            return lanes;
        } else {
            static_assert(WIDTH == 4);
            const gn_state left = R::merge(lanes.at[0], lanes.at[1]);
            return Array<gn_state, 1>{{R::merge(left, R::merge(lanes.at[2], lanes.at[3]))}};
        }
    });
}
