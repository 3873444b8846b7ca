#pragma once

#include "pack.cuh"
#include "portable/matvec.h"

// The terms of a dot product in DTYPE. TERM is gn_term_dtype(DTYPE).
template <gn_dtype DTYPE, gn_dtype TERM>
struct Terms {
    template <gn_dtype A, gn_dtype B, int N>
    GN_INLINE auto operator()(const Pack<A, N> &a, const Pack<B, N> &b) const {
        Pack<TERM, N> terms;
#pragma unroll
        for (int i = 0; i < N; i++) {
            terms.set(i, gn_term(DTYPE, a.template get<DTYPE>(i), b.template get<DTYPE>(i)));
        }
        return terms;
    }
};
