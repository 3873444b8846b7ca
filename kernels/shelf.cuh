// Shelves: the inputs' parts of a box, copied to shared memory in whole aligned chunks.
#pragma once

#include "operand.cuh"

extern __shared__ uint4 shelves[];

struct Box {
    Index origin;
    int count[GN_GROUPS];
};

GN_INLINE int divide(int dividend, const gn_small_divisor &divisor) {
    return static_cast<int>(__umulhi(2 * dividend, divisor.multiplier));
}

GN_INLINE char *shelf_at(int offset) {
    return reinterpret_cast<char *>(shelves) + offset;
}

GN_INLINE void start_copy(char *to, const char *from) {
#if __CUDA_ARCH__ >= 800
    const auto shared = static_cast<unsigned>(__cvta_generic_to_shared(to));
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(from) : "memory");
#else
    *reinterpret_cast<uint4 *>(to) = *reinterpret_cast<const uint4 *>(from);
#endif
}

GN_INLINE void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

// An input's box in shared memory, and a place in it that moves along the reduced group.
template <gn_dtype DTYPE>
struct Shelf {
    const gn_shelving &how;
    int at;

    GN_INLINE Shelf from(int outer, int reduced, int inner) const {
        return {how, at + outer * how.stride[GN_OUTER] + reduced * how.stride[GN_REDUCED] +
                         inner * how.stride[GN_INNER]};
    }

    GN_INLINE Pack<DTYPE, 1> take(int shift) {
        const auto element = *reinterpret_cast<const typename Storage<DTYPE>::Type *>(shelf_at(at));
        at += how.stride[GN_REDUCED] << shift;
        return {{element}};
    }
};

// Each run keeps its distance from a chunk's edge. So its first and last chunks may hold bytes that
// are not the array's, but never any of another page.
template <class Input>
GN_INLINE Shelf<Input::DTYPE> shelve(const Input &input, const gn_shelving &how, const Box &box) {
    const char *first = input.address(box.origin);
    const int head = how.offset + static_cast<int>(reinterpret_cast<uint64_t>(first) % GN_CHUNK);
    int run_bytes = Input::SIZE;
#pragma unroll
    for (int group = 0; group < GN_GROUPS; group++) {
        run_bytes += group == how.run_group ? 0 : (box.count[group] - 1) * how.stride[group];
    }
    const int thread = static_cast<int>(threadIdx.x);
    if (how.run_group == GN_GROUPS) {
#pragma unroll 4
        for (int at = how.offset + thread * GN_CHUNK; at < head + run_bytes;
             at += GN_BLOCK * GN_CHUNK) {
            start_copy(shelf_at(at), first + (at - head));
        }
        return {how, head};
    }
    const bool by_outer = how.run_group == GN_OUTER;
    const int chunks = how.chunks.value * (by_outer ? box.count[GN_OUTER] : box.count[GN_REDUCED]);
    const int pitch = by_outer ? how.stride[GN_OUTER] : how.stride[GN_REDUCED];
    const int64_t stride = by_outer ? input.outer.axis[0].stride : input.reduced.axis[0].stride;
#pragma unroll 2
    for (int chunk = thread; chunk < chunks; chunk += GN_BLOCK) {
        const int run = divide(chunk, how.chunks);
        const int start = head + run * pitch;
        const int at = (start & -GN_CHUNK) + (chunk - run * how.chunks.value) * GN_CHUNK;
        if (at < start + run_bytes) {
            start_copy(shelf_at(at), first + run * stride + (at - start));
        }
    }
    return {how, head};
}

// Starts the rows that follow a box on their way to the second-level cache, so that memory stays
// busy while the block merges.
template <class Input>
GN_INLINE void prefetch_next(const Input &input, const gn_shelving &how, const Box &box, int rows) {
    constexpr int LINE = 128;
    const char *first = input.address(box.origin.plus<GN_REDUCED>(box.count[GN_REDUCED]));
    const int bytes =
        how.run_group == GN_GROUPS && how.stride[GN_OUTER] == 0 ? rows * how.stride[GN_REDUCED] : 0;
    for (int at = static_cast<int>(threadIdx.x) * LINE; at < bytes; at += GN_BLOCK * LINE) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(first + at));
    }
}

// Calls `action` with the inputs' shelves, once the box is on them.
template <class Action, class Input, class... Second>
GN_INLINE void with_box(const gn_boxing &boxing, const Box &box, const Action &action,
                        const Input &input, const Second &...second) {
    const auto ready = [&](const auto &...shelf) {
        finish_copies();
        action(shelf...);
    };
    ready(shelve(input, boxing.input[0], box), shelve(second, boxing.input[1], box)...);
    __syncthreads(); // the shelves are used again
}
