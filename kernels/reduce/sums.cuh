// In place of a Reducer: sums of the COUNT values of one map, which then does their shared work
// once. Each has a word of the state, and the bits that a sum of its own would have.
#pragma once

#include "reduce/reducer.cuh"

template <gn_statistic STATISTIC, int COUNT, gn_dtype ELEMENT, gn_dtype RESULT>
struct Sums : Reducer<GN_FLOAT_SUM, COUNT, ELEMENT, RESULT> {
    using One = Reducer<GN_FLOAT_SUM, COUNT, ELEMENT, RESULT>;

    template <int WHICH = 0, class Values>
    static GN_INLINE gn_state element(const Values &values, int i) {
        if constexpr (WHICH == COUNT) {
            return One::start();
        } else {
            gn_state terms = element<WHICH + 1>(values, i);
            const gn_bits term = One::element(pick<WHICH>(values), i);
            terms.words[WHICH] = gn_double_bits(gn_to_double(ELEMENT, term));
            return terms;
        }
    }

    static GN_INLINE gn_state merge(gn_state left, const gn_state &right) {
#pragma unroll
        for (int w = 0; w < COUNT; w++) {
            left.words[w] =
                gn_double_bits(gn_double_of(left.words[w]) + gn_double_of(right.words[w]));
        }
        return left;
    }

    template <class... Unused>
    static GN_INLINE gn_state add(const gn_state &state, const gn_state &terms,
                                  const Unused &.../*position*/) {
        return merge(state, terms);
    }

    template <class... Unused>
    static GN_INLINE gn_state add_uncounted(const gn_state &state, const gn_state &terms,
                                            const Unused &.../*position*/) {
        return merge(state, terms);
    }

    template <int WHICH, class Operand>
    static GN_INLINE int which(const Output<WHICH, Operand> & /*output*/) {
        return WHICH;
    }

    template <class Outputs>
    static GN_INLINE void finish(const gn_ending &ending, const Outputs &outputs,
                                 const Index &index, const gn_state &state) {
        outputs([&](const auto &output) {
            const gn_state own = {{state.words[which(output)], 0, 0, 0}};
            One::template finish_one<STATISTIC>(ending, output, index, own);
        });
    }
};
