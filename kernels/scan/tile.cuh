// A block's part of a scan: 2^y_shift neighbouring runs of each of its sequences, one for each
// thread. The values pass through shared memory, so that loads and stores can go ALONG the
// sequences or across them, whichever lie closer.
#pragma once

#include "operand.cuh"
#include "portable/scan.h"

// One total for each thread, in shared memory. Only a product has exponents.
template <gn_scan_op OP>
struct SharedTotals {
    static constexpr bool SCALED = OP == GN_SCAN_PRODUCT;

    gn_bits value[GN_BLOCK];
    int64_t exponent[SCALED ? GN_BLOCK : 1];

    GN_INLINE void put(gn_running total) {
        value[threadIdx.x] = total.value;
        if constexpr (SCALED) {
            exponent[threadIdx.x] = total.exponent;
        }
    }

    GN_INLINE gn_running get(int thread) const {
        return {value[thread], SCALED ? exponent[thread] : 0};
    }
};

template <bool ALONG>
struct ScanTile {
    const gn_tiling &tiling;
    int run;  // this thread's, of the tile's
    int line; // its sequence, of the tile's
    bool exists;
    Index start; // a sequence that does not exist reads the last that does

    GN_INLINE ScanTile(const gn_tiling &tiling, int64_t first_sequence) : tiling(tiling) {
        const int thread = static_cast<int>(threadIdx.x);
        run = ALONG ? thread & (runs() - 1) : thread >> tiling.x_shift;
        line = ALONG ? thread >> tiling.y_shift : thread & ((1 << tiling.x_shift) - 1);
        const int64_t sequences = tiling.count[GN_OUTER] * tiling.count[GN_INNER];
        const int64_t sequence = gn_min(first_sequence + line, sequences - 1);
        const int64_t outer = ALONG ? sequence : divide(sequence, tiling.inner_tiles);
        exists = first_sequence + line < sequences;
        start = {{outer, 0, ALONG ? 0 : sequence - outer * tiling.count[GN_INNER]}};
    }

    GN_INLINE int runs() const {
        return 1 << tiling.y_shift;
    }

    GN_INLINE int span() const {
        return GN_SCAN_RUN << tiling.y_shift;
    }

    GN_INLINE int length() const {
        return static_cast<int>(gn_min(tiling.count[GN_REDUCED] - start.at[GN_REDUCED], span()));
    }

    GN_INLINE int thread_of(int other_run) const {
        return static_cast<int>(threadIdx.x) +
               (other_run - run) * (ALONG ? 1 : 1 << tiling.x_shift);
    }

    // The element of its sequence that this thread moves in its `turn`, and its place in shared
    // memory. A gap after each run spreads the threads over the banks.
    template <bool INTERLEAVED>
    GN_INLINE int step(int turn) const {
        return INTERLEAVED ? (turn << tiling.y_shift) + run : run * GN_SCAN_RUN + turn;
    }

    template <bool INTERLEAVED>
    GN_INLINE int slot(int turn) const {
        const unsigned along = step<INTERLEAVED>(turn);
        return INTERLEAVED ? thread_of(0) * (GN_SCAN_RUN + 1) + along + along / GN_SCAN_RUN
                           : thread_of(run) * (GN_SCAN_RUN + 1) + turn;
    }

    // An element past the end reads the last one, and has no say in any that exists.
    template <bool INTERLEAVED, int N, class Input>
    GN_INLINE auto load(const Input &input, int turn) const {
        Pack<Input::DTYPE, N> pack;
        const int last = length() - 1;
#pragma unroll
        for (int i = 0; i < N; i++) {
            const int along = step<INTERLEAVED>(turn + i);
            input.template load<1, GN_REDUCED>(start.plus<GN_REDUCED>(along < last ? along : last),
                                               pack, i);
        }
        return pack;
    }

    template <class Output, class Element>
    GN_INLINE void store(const Output &output, const Element *values) const {
        const int end = exists ? length() : 0;
#pragma unroll 4
        for (int turn = 0; turn < GN_SCAN_RUN; turn++) {
            if (step<ALONG>(turn) < end) {
                const Pack<Output::DTYPE, 1> result = {{values[slot<ALONG>(turn)]}};
                output.template store<1>(start.plus<GN_REDUCED>(step<ALONG>(turn)), result, 0);
            }
        }
    }
};

// Scans the tile's values where they lie, if it `writes`, and moves the carry past them.
template <gn_scan_op OP, gn_dtype DTYPE, bool ALONG>
GN_INLINE void scan_tile(const ScanTile<ALONG> &tile, typename Storage<DTYPE>::Type *values,
                         bool writes, gn_scan_carry &carry) {
    __shared__ SharedTotals<OP> of_runs;
    __shared__ SharedTotals<OP> of_leaves; // as far as each run
    auto *own = values + tile.template slot<false>(0);
    const auto with_element = [&](gn_running so_far, int i) {
        return gn_scan_join(OP, DTYPE, so_far, gn_scan_of(DTYPE, gn_wrap(DTYPE, own[i])));
    };
    gn_running elements = gn_scan_start(OP, DTYPE);
#pragma unroll
    for (int i = 0; i < GN_SCAN_RUN; i++) {
        elements = with_element(elements, i);
    }
    of_runs.put(elements);
    __syncthreads();
    gn_running runs = gn_scan_start(OP, DTYPE);
#pragma unroll
    for (int back = GN_SCAN_RUN - 1; back > 0; back--) {
        if (back <= tile.run % GN_SCAN_RUN) {
            runs = gn_scan_join(OP, DTYPE, runs, of_runs.get(tile.thread_of(tile.run - back)));
        }
    }
    of_leaves.put(gn_scan_join(OP, DTYPE, runs, elements));
    __syncthreads();
    gn_scan_carry before = carry;
#pragma unroll 4
    for (int last = GN_SCAN_RUN - 1; last < tile.runs(); last += GN_SCAN_RUN) {
        carry.leaves = gn_scan_join(OP, DTYPE, carry.leaves, of_leaves.get(tile.thread_of(last)));
        before.leaves = last < tile.run ? carry.leaves : before.leaves;
    }
    if (writes) {
        elements = gn_scan_start(OP, DTYPE);
#pragma unroll
        for (int i = 0; i < GN_SCAN_RUN; i++) {
            elements = with_element(elements, i);
            own[i] = gn_scan_result(OP, DTYPE, before, runs, elements);
        }
    }
}
