// The skeleton for very many sequences whose inputs all come from the cache, as when each point
// looks for its nearest centre. A thread takes a whole one, which only an exact reducer allows.
#pragma once

#include "reduce/reducer.cuh"

// An input that does not change along the sequence stays in a register.
template <class Input>
struct Held {
    const Input &input;
    Pack<Input::DTYPE, 1> first;

    GN_INLINE Held(const Input &input, const Index &start) : input(input) {
        input.template load<1, GN_REDUCED>(start, first, 0);
    }

    GN_INLINE auto at(const Index &index) const {
        Pack<Input::DTYPE, 1> pack = first;
        if constexpr (!Input::REPEATED) {
            input.template load<1, GN_REDUCED>(index, pack, 0);
        }
        return pack;
    }
};

template <class R, class Positions, class Map, class Outputs, class... Inputs>
GN_INLINE void reduce_serial(const gn_tiling &tiling, const gn_ending &ending,
                             const Positions &positions, const Map &map, const Outputs &outputs,
                             const Inputs &...inputs) {
    const auto reduce = [&](const Index &start, const auto &...held) {
        gn_state state = R::start();
        for (int step = 0; step < static_cast<int>(tiling.count[GN_REDUCED]); step++) {
            const auto values = map(held.at(start.plus<GN_REDUCED>(step))...);
            state = R::add(state, values.template get<R::ELEMENT>(0), positions, step);
        }
        R::finish(ending, outputs, start, state);
    };
    for (int64_t tile = tiling.first_tile + blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
        const Index start = {{tile * GN_BLOCK + threadIdx.x, 0, 0}};
        if (start.at[GN_OUTER] < tiling.count[GN_OUTER]) {
            reduce(start, Held<Inputs>(inputs, start)...);
        }
    }
}
