// Cooperative groups' blocks and groups of lanes. A grid tells a thread's place, but cannot be
// waited for.
#pragma once

#include "emulation/user/bits.h"

namespace cooperative_groups {

// A whole block, or some lanes of a warp.
class thread_group {
  public:
    explicit thread_group(unsigned mask) : mask(mask) {
    }

    unsigned size() const {
        return mask != 0 ? __popc(mask) : blockDim.x * blockDim.y * blockDim.z;
    }

    unsigned num_threads() const {
        return size();
    }

    unsigned thread_rank() const {
        return mask != 0 ? __popc(mask & ((1U << gn_emulation::running.lane) - 1))
                         : (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }

    void sync(gn_site site = gn_emulation::here()) const {
        if (mask != 0) {
            __syncwarp(mask, site);
        } else {
            __syncthreads(site);
        }
    }

    // The lanes of the tile of this size that holds the thread.
    unsigned gn_tile(unsigned size) const {
        const unsigned first = thread_rank() & -size;
        unsigned lanes = 0;
        for (unsigned rank = first; rank < first + size; rank++) {
            lanes |= mask != 0 ? bit_of(rank) : 1U << rank % warpSize;
        }
        return lanes;
    }

  protected:
    unsigned mask; // 0 for a block

    // Zero past the last rank.
    unsigned bit_of(unsigned rank) const {
        unsigned left = mask;
        for (; rank > 0 && left != 0; rank--) {
            left &= left - 1;
        }
        return left & -left;
    }
};

class coalesced_group : public thread_group {
  public:
    using thread_group::thread_group;

    static unsigned meta_group_rank() {
        return 0;
    }

    static unsigned meta_group_size() {
        return 1;
    }

    template <class T>
    T shfl(T value, unsigned rank, gn_site site = gn_emulation::here()) const {
        return from(rank % size(), value, site);
    }

    template <class T>
    T shfl_up(T value, unsigned distance, gn_site site = gn_emulation::here()) const {
        return from(thread_rank() - distance, value, site);
    }

    template <class T>
    T shfl_down(T value, unsigned distance, gn_site site = gn_emulation::here()) const {
        return from(thread_rank() + distance, value, site);
    }

    template <class T>
    T shfl_xor(T value, unsigned bits, gn_site site = gn_emulation::here()) const {
        return from(thread_rank() ^ bits, value, site);
    }

    unsigned ballot(bool predicate, gn_site site = gn_emulation::here()) const {
        return ranks_of(__ballot_sync(mask, predicate, site));
    }

    int any(bool predicate, gn_site site = gn_emulation::here()) const {
        return __any_sync(mask, predicate, site);
    }

    int all(bool predicate, gn_site site = gn_emulation::here()) const {
        return __all_sync(mask, predicate, site);
    }

    template <class T>
    unsigned match_any(T value, gn_site site = gn_emulation::here()) const {
        return ranks_of(gn_lanes_with(value, site));
    }

    template <class T>
    unsigned gn_lanes_with(T value, gn_site site) const {
        return __match_any_sync(mask, value, site);
    }

  private:
    unsigned ranks_of(unsigned lanes) const {
        unsigned ranks = 0;
        for (; lanes != 0; lanes &= lanes - 1) {
            ranks |= 1U << __popc(mask & ((lanes & -lanes) - 1));
        }
        return ranks;
    }

    // A rank outside the group gives the thread its own value.
    template <class T>
    T from(unsigned rank, T value, gn_site site) const {
        const unsigned bit = bit_of(rank);
        unsigned long long words[(sizeof value + 7) / 8] = {};
        __builtin_memcpy(words, &value, sizeof value);
        for (auto &word : words) {
            word =
                gn_emulation::shuffle(mask, word, __ffs(static_cast<int>(bit)) - 1, bit != 0, site);
        }
        __builtin_memcpy(&value, words, sizeof value);
        return value;
    }
};

struct thread_block : thread_group {
    thread_block() : thread_group(0) {
    }

    static dim3 group_index() {
        return blockIdx;
    }

    static dim3 thread_index() {
        return threadIdx;
    }

    static dim3 group_dim() {
        return blockDim;
    }

    static dim3 dim_threads() {
        return blockDim;
    }
};

template <unsigned SIZE, class Parent = void>
class thread_block_tile : public coalesced_group {
    static_assert(SIZE <= warpSize, "a tile that is larger than a warp cannot be emulated");

  public:
    explicit thread_block_tile(const thread_group &parent)
        : coalesced_group(parent.gn_tile(SIZE)), parent(parent) {
    }

    static constexpr unsigned size() {
        return SIZE;
    }

    static constexpr unsigned num_threads() {
        return SIZE;
    }

    unsigned meta_group_rank() const {
        return parent.thread_rank() / SIZE;
    }

    unsigned meta_group_size() const {
        return (parent.size() + SIZE - 1) / SIZE;
    }

  private:
    thread_group parent;
};

struct grid_group {
    static unsigned long long num_blocks() {
        return 1ULL * gridDim.x * gridDim.y * gridDim.z;
    }

    static unsigned long long block_rank() {
        return (1ULL * blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    }

    static unsigned long long size() {
        return num_blocks() * thread_block().size();
    }

    static unsigned long long num_threads() {
        return size();
    }

    static unsigned long long thread_rank() {
        return block_rank() * thread_block().size() + thread_block().thread_rank();
    }
};

inline thread_block this_thread_block() {
    return {};
}

inline grid_group this_grid() {
    return {};
}

template <unsigned SIZE>
thread_block_tile<SIZE> tiled_partition(const thread_group &parent) {
    return thread_block_tile<SIZE>(parent);
}

inline thread_group tiled_partition(const thread_group &parent, unsigned lanes,
                                    gn_site site = gn_emulation::here()) {
    if (lanes > warpSize || __popc(lanes) != 1) {
        gn_emulation::running.fail("asks for a tile that is no power of two up to 32", site);
    }
    return thread_group(parent.gn_tile(lanes));
}

inline coalesced_group coalesced_threads(gn_site site = gn_emulation::here()) {
    return coalesced_group(__activemask(site));
}

template <class Label>
coalesced_group labeled_partition(const coalesced_group &parent, Label label,
                                  gn_site site = gn_emulation::here()) {
    return coalesced_group(parent.gn_lanes_with(label, site));
}

inline coalesced_group binary_partition(const coalesced_group &parent, bool label,
                                        gn_site site = gn_emulation::here()) {
    return labeled_partition(parent, label, site);
}

inline void sync(const thread_group &group, gn_site site = gn_emulation::here()) {
    group.sync(site);
}

} // namespace cooperative_groups
