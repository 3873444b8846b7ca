// The skeleton that reduces sequences of any length: the lower part of portable/order.h.
#pragma once

#include "reduce/cursor.cuh"
#include "reduce/tree.cuh"

// Loads all of a thread's packs before any is used: bytes in flight are what fill the memory bus.
template <int WIDTH, int AT_ONCE, int STEPS, class Cursor>
GN_INLINE auto load_steps(Cursor &cursor, int steps) {
    Array<Pack<Cursor::DTYPE, WIDTH>, STEPS> packs = {};
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
#pragma unroll
        for (int i = 0; i < WIDTH && (step == 0 || step < steps); i += AT_ONCE) {
            cursor.template take<AT_ONCE>(packs.at[step], i);
        }
    }
    return packs;
}

// Hands `add` the packs of STEPS steps at a time, with how many steps are done and how many are
// left.
template <int WIDTH, int AT_ONCE, int STEPS, class Add, class... Cursors>
GN_INLINE void walk(int steps, const Add &add, Cursors... cursor) {
    // The assembler issues loads that may be skipped one by one, so the usual case has none.
    if (STEPS > 1 && __any_sync(~0U, steps % STEPS != 0)) {
#pragma unroll 1
        for (int done = 0; done < steps; done += STEPS) {
            add(done, steps - done, load_steps<WIDTH, AT_ONCE, STEPS>(cursor, steps - done)...);
        }
    } else {
#pragma unroll 1
        for (int done = 0; done < steps; done += STEPS) {
            add(done, STEPS, load_steps<WIDTH, AT_ONCE, STEPS>(cursor, STEPS)...);
        }
    }
}

// A map so heavy that it takes one step at a time has better uses for a cursor's registers.
template <int GROUP, int STEPS, class Input>
GN_INLINE auto cursor_at(const Input &input, const Index &index, int shift) {
    constexpr int RANK = STEPS == 1 || Input::COUNTING ? 0 : Input::REDUCED_RANK;
    return Cursor<Input, GROUP, RANK>(input, index, shift);
}

template <int GROUP, class Input>
GN_INLINE auto load_one(const Input &input, const Index &index) {
    Pack<Input::DTYPE, 1> pack;
    input.template load<1, GROUP>(index, pack, 0);
    return pack;
}

// A thread walks down WIDTH lanes side by side: lanes of one sequence, APART from each other, if
// GROUP is GN_REDUCED, and the same lane of neighbouring sequences if it is GN_INNER.
template <class R, int WIDTH, int GROUP, int STEPS, int APART, class Positions, class Map,
          class... Inputs>
GN_INLINE auto reduce_lanes(Index index, int64_t length, int lane_shift, const Positions &positions,
                            const Map &map, const Inputs &...inputs) {
    constexpr int ALONG = GROUP == GN_REDUCED ? WIDTH : 1;
    constexpr int AT_ONCE = APART == 1 ? WIDTH : 1;
    constexpr int REACH = (ALONG - 1) * APART + 1;
    const int64_t lane =
        (index.at[GN_REDUCED] & -APART) * ALONG + (index.at[GN_REDUCED] & (APART - 1));
    const int64_t leaf = lane >> lane_shift;
    index.at[GN_REDUCED] = lane + (leaf * (GN_LANE_DEPTH - 1) << lane_shift);
    const int64_t fitting = ((length - REACH - index.at[GN_REDUCED]) >> lane_shift) + 1;
    const int whole_steps = static_cast<int>(gn_max(gn_min(fitting, GN_LANE_DEPTH), 0));

    Array<gn_state, WIDTH> states;
#pragma unroll
    for (gn_state &state : states.at) {
        state = R::start();
    }
    const auto add_steps = [&](int done, int steps, const auto &...packs) {
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            const auto values = map(packs.at[step]...);
#pragma unroll
            for (int i = 0; i < WIDTH && (step == 0 || step < steps); i++) {
                const int64_t at =
                    index.at[GN_REDUCED] + ((done + step) << lane_shift) + i % ALONG * APART;
                states.at[i] = R::add_uncounted(states.at[i], R::element(values, i), positions, at,
                                                step == 0 && done == 0);
            }
        }
    };
    const int shift = APART == 1 ? lane_shift : 31 - __clz(APART);
    walk<WIDTH, AT_ONCE, STEPS>(whole_steps, add_steps,
                                cursor_at<GROUP, STEPS>(inputs, index, shift)...);

#pragma unroll
    for (gn_state &state : states.at) {
        state = R::counted(state, whole_steps);
    }

    // The sequence may end inside a pack.
#pragma unroll 1
    for (int i = 0; i < ALONG - 1; i++) {
        const Index last = index.plus<GN_REDUCED>((whole_steps << lane_shift) + i * APART);
        if (whole_steps < GN_LANE_DEPTH && last.at[GN_REDUCED] < length) {
            const auto value = map(load_one<GROUP>(inputs, last)...);
#pragma unroll
            for (int lane = 0; lane < ALONG - 1; lane++) { // states.at[i] would leave the registers
                const gn_state added =
                    R::add(states.at[lane], R::element(value, 0), positions, last.at[GN_REDUCED]);
                states.at[lane] = lane == i ? added : states.at[lane];
            }
        }
    }
    return states;
}

// Merging in the thread leaves fewer states for the block to merge, and for the table of partials.
template <class R, class ReduceLeaf>
GN_INLINE gn_state reduce_four_leaves(const ReduceLeaf &reduce_leaf) {
    gn_state state = R::start();
    gn_state first_pair = state;
#pragma unroll 1
    for (int leaf = 0; leaf < 4; leaf++) {
        const gn_state own = reduce_leaf(leaf);
        first_pair = leaf == 2 ? state : first_pair;
        state = leaf % 2 == 1 ? R::merge(state, own) : own;
    }
    return R::merge(first_pair, state);
}

template <class R>
GN_INLINE gn_state merge_four(const Array<gn_state, 4> &lanes) {
    const gn_state left = R::merge(lanes.at[0], lanes.at[1]);
    return R::merge(left, R::merge(lanes.at[2], lanes.at[3]));
}

// Two threads that differ in `bit` merge their states: the lower gets `low` and the upper `high`.
template <class R>
GN_INLINE gn_state merge_crosswise(const gn_state &low, const gn_state &high, int bit) {
    const bool upper = (threadIdx.x & bit) != 0;
    gn_state left = low;
    gn_state right = high;
#pragma unroll
    for (int w = 0; w < R::WORDS; w++) {
        const uint64_t received = __shfl_xor_sync(~0U, upper ? low.words[w] : high.words[w], bit);
        left.words[w] = upper ? received : low.words[w];
        right.words[w] = upper ? high.words[w] : received;
    }
    return R::merge(left, right);
}

// The warp's first four threads get a quarter of the leaf each, and the others a fresh state.
template <class R>
GN_INLINE Array<gn_state, 1> merge_spread(const Array<gn_state, 4> &lanes) {
    const gn_state low = merge_crosswise<R>(lanes.at[0], lanes.at[1], 1);
    const gn_state high = merge_crosswise<R>(lanes.at[2], lanes.at[3], 1);
    Array<gn_state, 1> quarter = {{merge_crosswise<R>(low, high, 2)}};
#pragma unroll 1
    for (unsigned step = 4; step < WARP; step *= 2) {
        merge_in_warp<R>(quarter, step);
    }
    return {{threadIdx.x % WARP < 4 ? quarter.at[0] : R::start()}};
}

// For long sequences along the fast axis (GROUP is GN_REDUCED), and any across it (GN_INNER). SHARE
// is a gn_lane_share.
template <class R, int WIDTH, int GROUP, int STEPS, int SHARE, class Positions, class Map,
          class Outputs, class... Inputs>
GN_INLINE void reduce_long(const gn_tiling &tiling, const gn_ending &ending,
                           const Positions &positions, const Map &map, const Outputs &outputs,
                           const Inputs &...inputs) {
    constexpr int COLUMNS = GROUP == GN_INNER ? WIDTH : 1;
    constexpr int APART = SHARE == GN_SPREAD_LANES ? WARP : 1;
    using States = Array<gn_state, COLUMNS>;
    reduce_tiles<R, COLUMNS>(tiling, ending, outputs, [&](const Index &strand, int64_t length) {
        const auto reduce_at = [&](const Index &index) {
            return reduce_lanes<R, WIDTH, GROUP, STEPS, APART>(index, length, tiling.lane_shift,
                                                               positions, map, inputs...);
        };
        if constexpr (SHARE == GN_FOUR_LEAVES) {
            const Index first = {
                {strand.at[GN_OUTER], 4 * strand.at[GN_REDUCED], strand.at[GN_INNER]}};
            const auto reduce_leaf = [&](int leaf) {
                return reduce_at(first.plus<GN_REDUCED>(leaf)).at[0];
            };
            return States{{reduce_four_leaves<R>(reduce_leaf)}};
        } else if constexpr (SHARE == GN_SPREAD_LANES) {
            return merge_spread<R>(reduce_at(strand));
        } else if constexpr (COLUMNS < WIDTH) {
            return States{{merge_four<R>(reduce_at(strand))}};
        } else {
            return reduce_at(strand);
        }
    });
}
