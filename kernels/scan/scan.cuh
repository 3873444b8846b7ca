// The skeleton for scans. A block takes a tile of GN_BLOCK runs at a time: 2^y_shift neighbouring
// runs of each of its sequences. The values pass through shared memory, so that loads and stores
// can go ALONG the sequences or across them, whichever lie closer, while each thread scans one run.
#pragma once

#include "operand.cuh"
#include "portable/scan.h"

template <class Map>
struct Scanning {
    gn_scan_pass pass;
    Map map;
};

template <bool ALONG>
struct ScanTile {
    const gn_tiling &tiling;
    int64_t first_sequence;
    int64_t start; // along the sequences

    // Between the threads of one sequence's neighbouring runs.
    GN_INLINE int spacing() const {
        return ALONG ? 1 : 1 << tiling.x_shift;
    }

    GN_INLINE int run_of(int thread) const {
        return ALONG ? thread & ((1 << tiling.y_shift) - 1) : thread >> tiling.x_shift;
    }

    GN_INLINE int64_t sequence_of(int thread) const {
        return first_sequence + (ALONG ? thread >> tiling.y_shift : thread & (spacing() - 1));
    }

    GN_INLINE int64_t sequences() const {
        return tiling.count[GN_OUTER] * tiling.count[GN_INNER];
    }

    // Which of the tile's elements this thread loads and stores in its `turn`. A thread's run
    // starts at its own number times GN_SCAN_RUN.
    static GN_INLINE int element(int turn) {
        const int thread = static_cast<int>(threadIdx.x);
        return ALONG ? turn * GN_BLOCK + thread : thread * GN_SCAN_RUN + turn;
    }

    // A gap after each run spreads the threads over the banks.
    static GN_INLINE int slot(int element) {
        return element + element / GN_SCAN_RUN;
    }

    GN_INLINE int64_t step_of(int element) const {
        return start + run_of(element / GN_SCAN_RUN) * GN_SCAN_RUN + element % GN_SCAN_RUN;
    }

    GN_INLINE bool exists(int element) const {
        return sequence_of(element / GN_SCAN_RUN) < sequences() &&
               step_of(element) < tiling.count[GN_REDUCED];
    }

    // One that does not exist reads a neighbour, and has no say in any that does.
    GN_INLINE Index index(int element) const {
        const int64_t sequence = gn_min(sequence_of(element / GN_SCAN_RUN), sequences() - 1);
        const int64_t outer = ALONG ? sequence : divide(sequence, tiling.inner_tiles);
        return {{outer, gn_min(step_of(element), tiling.count[GN_REDUCED] - 1),
                 ALONG ? 0 : sequence - outer * tiling.count[GN_INNER]}};
    }

    template <int N, class Input>
    GN_INLINE auto load(const Input &input, int turn) const {
        Pack<Input::DTYPE, N> pack;
#pragma unroll
        for (int i = 0; i < N; i++) {
            input.template load<1, GN_REDUCED>(index(element(turn + i)), pack, i);
        }
        return pack;
    }
};

// Scans the tile's values where they lie, if it `writes`, and moves the carry past them.
template <gn_scan_op OP, gn_dtype DTYPE, bool ALONG>
GN_INLINE void scan_tile(const ScanTile<ALONG> &tile, typename Storage<DTYPE>::Type *values,
                         bool writes, gn_scan_carry &carry) {
    constexpr int WORDS = OP == GN_SCAN_PRODUCT ? 2 : 1;
    __shared__ gn_bits totals[2][WORDS][GN_BLOCK]; // of runs, and of the leaves that end with them
    const auto put = [&](int level, gn_running total) {
        totals[level][WORDS - 1][threadIdx.x] = total.exponent;
        totals[level][0][threadIdx.x] = total.value;
    };
    const int run = tile.run_of(static_cast<int>(threadIdx.x));
    const auto joined = [&](gn_running so_far, int level, int other_run) {
        const int thread = static_cast<int>(threadIdx.x) + (other_run - run) * tile.spacing();
        const gn_running total = {
            totals[level][0][thread],
            WORDS == 2 ? static_cast<int64_t>(totals[level][WORDS - 1][thread]) : 0};
        return gn_scan_join(OP, DTYPE, so_far, total);
    };
    auto *own = values + tile.slot(static_cast<int>(threadIdx.x) * GN_SCAN_RUN);
    gn_running elements[GN_SCAN_RUN];
#pragma unroll
    for (int i = 0; i < GN_SCAN_RUN; i++) {
        elements[i] = gn_scan_join(OP, DTYPE, i ? elements[i - 1] : gn_scan_start(OP, DTYPE),
                                   gn_scan_of(DTYPE, gn_wrap(DTYPE, own[i])));
    }
    put(0, elements[GN_SCAN_RUN - 1]);
    __syncthreads();
    gn_running runs = gn_scan_start(OP, DTYPE);
    for (int earlier = run - run % GN_SCAN_RUN; earlier < run; earlier++) {
        runs = joined(runs, 0, earlier);
    }
    put(1, gn_scan_join(OP, DTYPE, runs, elements[GN_SCAN_RUN - 1]));
    __syncthreads();
    gn_scan_carry before = carry;
    for (int last = GN_SCAN_RUN - 1; last < 1 << tile.tiling.y_shift; last += GN_SCAN_RUN) {
        carry.leaves = joined(carry.leaves, 1, last);
        before.leaves = last < run ? carry.leaves : before.leaves;
    }
    if (writes) {
#pragma unroll
        for (int i = 0; i < GN_SCAN_RUN; i++) {
            own[i] = gn_scan_result(OP, DTYPE, before, runs, elements[i]);
        }
    }
}

template <gn_scan_op OP, gn_dtype DTYPE>
GN_INLINE gn_scan_carry first_carry(const gn_scan_pass &pass, const gn_scan_carry *kept,
                                    const gn_running *totals, int64_t chunk) {
    gn_scan_carry carry = {gn_scan_start(OP, DTYPE), gn_scan_start(OP, DTYPE)};
#pragma unroll 8
    for (int64_t earlier = 0; earlier < (pass.phase == GN_SCAN_CHUNK ? chunk : 0); earlier++) {
        carry.chunks = gn_scan_join(OP, DTYPE, carry.chunks, totals[earlier]);
    }
    return pass.begin > 0 ? *kept : carry;
}

// A thread maps AT_ONCE elements side by side.
template <int OP_, int DTYPE_, int AT_ONCE, int ALONG, class Positions, class Map, class Outputs,
          class... Inputs>
GN_INLINE void scan_sequences(const gn_tiling &tiling, const Positions & /*unused*/,
                              const Scanning<Map> &scanning, const Outputs &outputs,
                              const Inputs &...inputs) {
    constexpr auto OP = static_cast<gn_scan_op>(OP_);
    constexpr auto DTYPE = static_cast<gn_dtype>(DTYPE_);
    __shared__ typename Storage<DTYPE>::Type values[GN_BLOCK * (GN_SCAN_RUN + 1)];
    const gn_scan_pass &pass = scanning.pass;
    const int64_t length = tiling.count[GN_REDUCED];
    const int thread = static_cast<int>(threadIdx.x);
    for (int64_t next = tiling.first_tile + blockIdx.x; next < tiling.tiles; next += gridDim.x) {
        const int64_t chunk = divide(next, tiling.outer_tiles);
        ScanTile<ALONG != 0> tile = {tiling,
                                     (next - chunk * tiling.outer_tiles.value) << tiling.x_shift,
                                     chunk * pass.chunk};
        const int64_t end =
            pass.phase == GN_SCAN_WHOLE ? length : gn_min(tile.start + pass.chunk, length);
        const Index own = tile.index(thread * GN_SCAN_RUN);
        const int64_t sequence = own.at[GN_OUTER] * pass.carried_inner + own.at[GN_INNER];
        gn_scan_carry *kept = pass.carries ? pass.carries + sequence : nullptr;
        gn_running *totals = pass.totals ? pass.totals + sequence * pass.chunks : nullptr;
        gn_scan_carry carry = first_carry<OP, DTYPE>(pass, kept, totals, chunk);
        while (tile.start < end) {
#pragma unroll 1
            for (int turn = 0; turn < GN_SCAN_RUN; turn += AT_ONCE) {
                const auto mapped = scanning.map(tile.template load<AT_ONCE>(inputs, turn)...);
#pragma unroll
                for (int i = 0; i < AT_ONCE; i++) {
                    values[tile.slot(tile.element(turn + i))] = mapped.element[i];
                }
            }
            __syncthreads();
            scan_tile<OP, DTYPE>(tile, values, pass.phase != GN_SCAN_TOTALS, carry);
            __syncthreads();
            outputs([&](const auto &output) {
#pragma unroll
                for (int turn = 0; turn < GN_SCAN_RUN; turn++) {
                    const int element = tile.element(turn);
                    if (pass.phase != GN_SCAN_TOTALS && tile.exists(element)) {
                        const Pack<DTYPE, 1> result = {{values[tile.slot(element)]}};
                        output.template store<1>(tile.index(element), result, 0);
                    }
                }
            });
            tile.start += GN_SCAN_RUN << tiling.y_shift;
            if (((pass.begin + tile.start) & (pass.chunk - 1)) == 0) {
                carry = {gn_scan_join(OP, DTYPE, carry.chunks, carry.leaves),
                         gn_scan_start(OP, DTYPE)};
            }
        }
        if (tile.run_of(thread) == 0 && tile.sequence_of(thread) < tile.sequences()) {
            if (pass.phase == GN_SCAN_TOTALS) {
                totals[chunk] = carry.chunks;
            } else if (kept) {
                *kept = carry;
            }
        }
    }
}
