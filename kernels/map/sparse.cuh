// The maps of csrc/cuda/sparse.c. A thread has one sum.
#pragma once

#include "map/tiles.cuh"
#include "portable/sparse.h"

// A block loads its rows' entries side by side, and leaves their terms in shared memory.
template <gn_dtype INDEX, gn_dtype ELEMENT, bool HAS_VALUES>
struct SparseVector {
    gn_sparse a;

    GN_INLINE void run(int64_t tile) const {
        constexpr gn_sparse_kind KIND = {INDEX, ELEMENT, HAS_VALUES};
        constexpr int TURNS = 6;
        constexpr int TERMS = TURNS * GN_BLOCK;
        __shared__ gn_bits terms[TERMS + TERMS / 16]; // with gaps, which spread rows over the banks
        const int64_t row = tile * GN_BLOCK + threadIdx.x;
        const int64_t begin = gn_row_start(KIND, &a, gn_min(row, a.rows));
        const int64_t end = gn_row_start(KIND, &a, gn_min(row + 1, a.rows));
        const int64_t last = gn_row_start(KIND, &a, gn_min((tile + 1) * GN_BLOCK, a.rows));
        gn_bits sum = 0;
        for (int64_t first = gn_row_start(KIND, &a, tile * GN_BLOCK); first < last;
             first += TERMS) {
            gn_bits own[TURNS];
            GN_UNROLL
            for (int turn = 0; turn < TURNS; turn++) {
                const int64_t entry = first + (turn * GN_BLOCK + threadIdx.x);
                own[turn] = gn_sparse_term(KIND, &a, gn_min(entry, last - 1), 1, 0);
            }
            __syncthreads();
            GN_UNROLL
            for (int turn = 0; turn < TURNS; turn++) {
                const unsigned place = turn * GN_BLOCK + threadIdx.x;
                terms[place + place / 16] = own[turn];
            }
            __syncthreads();
            const auto place_of = [&](int64_t entry) {
                return static_cast<unsigned>(gn_min(gn_max(entry - first, 0), TERMS));
            };
            for (unsigned place = place_of(begin); place < place_of(end); place++) {
                sum = gn_sparse_add(KIND, sum, terms[place + place / 16]);
            }
        }
        if (row < a.rows) {
            reinterpret_cast<gn_bits *>(a.sums)[row] = sum;
        }
    }
};

// Neighbouring threads have neighbouring columns of x.
template <gn_dtype INDEX, gn_dtype ELEMENT, bool HAS_VALUES>
struct SparseMatrix {
    gn_sparse a;

    GN_INLINE void run(int64_t tile) const {
        constexpr gn_sparse_kind KIND = {INDEX, ELEMENT, HAS_VALUES};
        const int64_t place = tile * GN_BLOCK + threadIdx.x;
        const int64_t row = place / a.width;
        if (row < a.rows) {
            const int64_t end = gn_row_start(KIND, &a, row + 1);
            gn_bits sum = 0;
#pragma unroll 4
            for (int64_t entry = gn_row_start(KIND, &a, row); entry < end; entry++) {
                sum = gn_sparse_add(
                    KIND, sum, gn_sparse_term(KIND, &a, entry, a.width, place - row * a.width));
            }
            reinterpret_cast<gn_bits *>(a.sums)[place] = sum;
        }
    }
};
