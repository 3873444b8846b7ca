// How blocks that each take one chunk of a sequence pass its total along, in a single launch. This
// is the decoupled look-back of Merrill and Garland (2016). The totals are added from the left,
// starting at any chunk whose running total is known, so the timing changes no bit.
#pragma once

#include "scan/tile.cuh"

enum LinkState : uint32_t {
    NOTHING_YET,
    OWN_TOTAL,
    RUNNING_TOTAL,
};

// Each word has the state beside half of a number, so a reader needs no fence to trust it.
template <gn_scan_op OP>
struct Link {
    static constexpr int WORDS = OP == GN_SCAN_PRODUCT ? 4 : 2;

    volatile uint64_t *words;

    GN_INLINE void write(LinkState state, gn_running total) const {
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            const gn_bits number = i < 2 ? total.value : total.exponent;
            words[i] =
                static_cast<uint64_t>(state) << 32 | static_cast<uint32_t>(number >> (i % 2 * 32));
        }
    }

    GN_INLINE LinkState read(gn_running &total) const {
        uint64_t seen[4] = {};
        bool agree = true;
#pragma unroll
        for (int i = 0; i < WORDS; i++) {
            seen[i] = words[i];
            agree &= seen[i] >> 32 == seen[0] >> 32;
        }
        total.value = seen[1] << 32 | static_cast<uint32_t>(seen[0]);
        total.exponent = static_cast<int64_t>(seen[3] << 32 | static_cast<uint32_t>(seen[2]));
        return agree ? static_cast<LinkState>(seen[0] >> 32) : NOTHING_YET;
    }
};

// Blocks take their tiles in the order in which they start, so none waits for one that has not.
// Without a chain, any order does.
GN_INLINE int64_t take_ticket(gn_scan_link *counter, int64_t otherwise) {
    __shared__ int64_t ticket;
    if (!counter) {
        return otherwise;
    }
    if (threadIdx.x == 0) {
        ticket = static_cast<int64_t>(
            atomicAdd(reinterpret_cast<unsigned long long *>(counter->words), 1ULL));
    }
    __syncthreads();
    return ticket;
}

// The total of the chunks before this one. `carry` has this one's as its leaves, and what precedes
// the first chunk as its chunks. Each thread of a sequence watches one earlier chunk.
template <gn_scan_op OP, gn_dtype DTYPE, bool ALONG>
GN_INLINE gn_running look_back(const ScanTile<ALONG> &tile, gn_scan_link *links, int64_t chunk,
                               gn_scan_carry carry) {
    __shared__ SharedTotals<OP> totals;
    __shared__ int nearest[GN_BLOCK / GN_SCAN_RUN]; // that has a running total
    const bool leads = tile.run == 0 && tile.exists;
    const bool watches = tile.run < chunk && tile.exists;
    if (leads && chunk > 0) {
        Link<OP>{links[chunk].words}.write(OWN_TOTAL, carry.leaves);
    }
    if (tile.run == 0) {
        nearest[tile.line] = watches ? GN_BLOCK : 0;
    }
    __syncthreads();
    do {
        gn_running total = carry.chunks;
        LinkState state = watches ? NOTHING_YET : OWN_TOTAL;
        while (state == NOTHING_YET) {
            state = Link<OP>{links[chunk - 1 - tile.run].words}.read(total);
        }
        totals.put(total);
        if (state == RUNNING_TOTAL) {
            atomicMin(&nearest[tile.line], tile.run);
        }
        __syncthreads();
    } while (__syncthreads_or(nearest[tile.line] == GN_BLOCK));
    if (leads) {
        gn_running before = totals.get(tile.thread_of(nearest[tile.line]));
#pragma unroll 8
        for (int later = nearest[tile.line] - 1; later >= 0; later--) {
            before = gn_scan_join(OP, DTYPE, before, totals.get(tile.thread_of(later)));
        }
        Link<OP>{links[chunk].words}.write(RUNNING_TOTAL,
                                           gn_scan_join(OP, DTYPE, before, carry.leaves));
        totals.put(before);
    }
    __syncthreads();
    return totals.get(tile.thread_of(0));
}
