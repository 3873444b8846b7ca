// The portable reducers as a type that the reducing skeletons can take, and where their states end
// up.
#pragma once

#include "operand.cuh"
#include "portable/statistics.h"

// WORDS is gn_state_words(REDUCER), which C cannot offer as a constant expression.
template <gn_reducer REDUCER, int WORDS_, gn_dtype ELEMENT_, gn_dtype RESULT_>
struct Reducer {
    static constexpr gn_dtype ELEMENT = ELEMENT_;
    static constexpr gn_dtype RESULT = RESULT_;
    static constexpr gn_reducer KIND = REDUCER;
    static constexpr bool EXACT = REDUCER >= GN_INTEGER_SUM;
    static constexpr int WORDS = WORDS_;

    static GN_INLINE gn_state start() {
        return gn_start(REDUCER, ELEMENT);
    }

    static GN_INLINE gn_state merge(const gn_state &left, const gn_state &right) {
        return gn_merge(REDUCER, left, right);
    }

    template <class Values>
    static GN_INLINE gn_bits element(const Values &values, int i) {
        return values.template get<ELEMENT>(i);
    }

    template <class Positions>
    static GN_INLINE gn_state add(const gn_state &state, gn_bits element,
                                  const Positions &positions, int64_t index) {
        if (Positions::RISES) {
            return gn_add(REDUCER, ELEMENT, state, element, positions.begin + index);
        }
        // Memory order is not index order here, so a tie needs the positions compared.
        return merge(state, gn_add(REDUCER, ELEMENT, start(), element, positions.offset(index)));
    }

    // A quicker `add`, whose state is right only after `counted`.
    template <class Positions>
    static GN_INLINE gn_state add_uncounted(gn_state state, gn_bits element,
                                            const Positions &positions, int64_t index, bool first) {
        if constexpr (REDUCER == GN_MOMENTS) {
            state.moments =
                gn_moments_add_uncounted(state.moments, gn_to_double(ELEMENT, element), first);
            return state;
        } else {
            return add(state, element, positions, index);
        }
    }

    static GN_INLINE gn_state counted(gn_state state, int count) {
        if constexpr (REDUCER == GN_MOMENTS) {
            state.moments.count = count;
        }
        return state;
    }

    static GN_INLINE uint64_t *partial(const gn_partials &partials, const Index &index) {
        return reinterpret_cast<uint64_t *>(partials.base +
                                            index.at[GN_OUTER] * partials.stride[GN_OUTER] +
                                            index.at[GN_REDUCED] * partials.stride[GN_REDUCED] +
                                            index.at[GN_INNER] * partials.stride[GN_INNER]);
    }

    static GN_INLINE gn_state read(const uint64_t *words, int stride = 1) {
        gn_state state = start();
#pragma unroll
        for (int w = 0; w < WORDS; w++) {
            state.words[w] = words[w * stride];
        }
        return state;
    }

    static GN_INLINE void write(const gn_state &state, uint64_t *words, int stride = 1) {
#pragma unroll
        for (int w = 0; w < WORDS; w++) {
            words[w * stride] = state.words[w];
        }
    }

    template <gn_statistic STATISTIC, class Output>
    static GN_INLINE void finish_one(const gn_ending &ending, const Output &output,
                                     const Index &index, const gn_state &state) {
        const gn_bits exact =
            gn_finish(REDUCER, STATISTIC, ELEMENT, RESULT, state, ending.length, ending.ddof);
        const gn_dtype exact_dtype = gn_finished_dtype(REDUCER, STATISTIC, ELEMENT);
        Pack<Output::DTYPE, 1> value;
        value.set(0, gn_cast(RESULT, Output::DTYPE, gn_cast(exact_dtype, RESULT, exact)));
        output.template store<1>(index, value, 0);
    }

    template <class Outputs>
    static GN_INLINE void finish(const gn_ending &ending, const Outputs &outputs,
                                 const Index &index, const gn_state &state) {
        if (gn_found_only_nan(REDUCER, state)) {
            *ending.found_only_nan = 1;
        }
        outputs([&](const auto &output) { finish_output(ending, output, index, state); });
    }

    template <int WHICH, class Operand>
    static GN_INLINE void finish_output(const gn_ending &ending,
                                        const Output<WHICH, Operand> &output, const Index &index,
                                        const gn_state &state) {
        finish_one<static_cast<gn_statistic>(WHICH)>(ending, output, index, state);
    }
};

// The reduced part of the index numbers the subtree that the state is of.
template <class R, class Outputs>
GN_INLINE void end_subtree(const gn_ending &ending, const Outputs &outputs, const Index &index,
                           const gn_state &state) {
    if (ending.partials.base) {
        R::write(state, R::partial(ending.partials, index));
    } else {
        R::finish(ending, outputs, {{index.at[GN_OUTER], 0, index.at[GN_INNER]}}, state);
    }
}

// Subtrees vary slowest, so blocks that run together share what is broadcast over results.
GN_INLINE Index place_of_tile(const gn_tiling &tiling, int64_t tile) {
    const int64_t row = divide(tile, tiling.inner_tiles);
    const int64_t subtree = divide(row, tiling.outer_tiles);
    return {
        {row - subtree * tiling.outer_tiles.value, subtree, tile - row * tiling.inner_tiles.value}};
}
