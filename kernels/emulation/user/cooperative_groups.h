// Cooperative groups' blocks and tiles. A grid tells a thread's place, but cannot be waited for.
#pragma once

#include "emulation/user/bits.h"

namespace cooperative_groups {

// A whole block, or consecutive lanes of a warp.
class thread_group {
  public:
    explicit thread_group(unsigned lanes) : lanes(lanes) {
    }

    unsigned size() const {
        return lanes != 0 ? lanes : blockDim.x * blockDim.y * blockDim.z;
    }

    unsigned num_threads() const {
        return size();
    }

    unsigned thread_rank() const {
        return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % size();
    }

    void sync(gn_site site = gn_emulation::here()) const {
        if (lanes != 0) {
            __syncwarp(mask(), site);
        } else {
            __syncthreads(site);
        }
    }

  protected:
    unsigned first_lane() const {
        return gn_emulation::running.lane & -lanes;
    }

    unsigned mask() const {
        return ~0U >> (warpSize - lanes) << first_lane();
    }

  private:
    unsigned lanes; // 0 for a block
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
class thread_block_tile : public thread_group {
    static_assert(SIZE <= warpSize, "a tile that is larger than a warp cannot be emulated");

  public:
    explicit thread_block_tile(const thread_group &parent) : thread_group(SIZE), parent(parent) {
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

    template <class T>
    T shfl(T value, int rank, gn_site site = gn_emulation::here()) const {
        return __shfl_sync(mask(), value, rank, SIZE, site);
    }

    template <class T>
    T shfl_up(T value, unsigned distance, gn_site site = gn_emulation::here()) const {
        return __shfl_up_sync(mask(), value, distance, SIZE, site);
    }

    template <class T>
    T shfl_down(T value, unsigned distance, gn_site site = gn_emulation::here()) const {
        return __shfl_down_sync(mask(), value, distance, SIZE, site);
    }

    template <class T>
    T shfl_xor(T value, int bits, gn_site site = gn_emulation::here()) const {
        return __shfl_xor_sync(mask(), value, bits, SIZE, site);
    }

    unsigned ballot(bool predicate, gn_site site = gn_emulation::here()) const {
        return __ballot_sync(mask(), predicate, site) >> first_lane();
    }

    int any(bool predicate, gn_site site = gn_emulation::here()) const {
        return __any_sync(mask(), predicate, site);
    }

    int all(bool predicate, gn_site site = gn_emulation::here()) const {
        return __all_sync(mask(), predicate, site);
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

inline thread_group tiled_partition(const thread_group & /*parent*/, unsigned lanes,
                                    gn_site site = gn_emulation::here()) {
    if (lanes > warpSize || __popc(lanes) != 1) {
        gn_emulation::running.fail("asks for a tile that is no power of two up to 32", site);
    }
    return thread_group(lanes);
}

inline void sync(const thread_group &group, gn_site site = gn_emulation::here()) {
    group.sync(site);
}

} // namespace cooperative_groups
