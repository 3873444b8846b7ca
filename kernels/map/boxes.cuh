// The skeleton that takes all the boxes of a write in one launch: a stencil with its boundary
// lines, say. Each box has a formula of its own, which gpunum/_codegen/boxes.py calls.
#pragma once

#include "operand.cuh"

// In a graph on Hopper or later, this kernel starts while the one before it still runs, and finds
// its elements meanwhile. From here on it may touch memory, though never by the read-only cache.
// So one whose formulas read tables is not started early.
GN_INLINE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Where a thread's BATCH elements lie in a box. They are a block apart.
template <int RANK, int BATCH>
struct BoxBatch {
    int index[BATCH][RANK];
    bool exists[BATCH];

    template <class Strides>
    GN_INLINE int offset(int i, const Strides &strides) const {
        int sum = 0;
#pragma unroll
        for (int axis = 0; axis < RANK; axis++) {
            sum += index[i][axis] * strides.stride[axis];
        }
        return sum;
    }

    // Operands with equal strides name the same one for `strides`, and so share the arithmetic.
    template <gn_dtype DTYPE, class Input>
    GN_INLINE Pack<DTYPE, BATCH> load(const Input &input, const Input &strides) const {
        using Element = typename Storage<DTYPE>::Type;
        Pack<DTYPE, BATCH> pack = {};
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            pack.element[i] = *reinterpret_cast<const Element *>(input.base + offset(i, strides));
        }
        return pack;
    }

    template <gn_dtype DTYPE, class Output>
    GN_INLINE void store(const Output &output, const Output &strides,
                         const Pack<DTYPE, BATCH> &pack) const {
        using Element = typename Storage<DTYPE>::Type;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            if (exists[i]) {
                __stcg(reinterpret_cast<Element *>(output.base + offset(i, strides)),
                       pack.element[i]);
            }
        }
    }
};

// csrc/cuda/boxes.c fills this in. Elements and offsets fit an int.
template <int RANK, int OPERANDS>
struct Box {
    gn_box_axis axis[RANK];
    struct {
        char *base;
        int32_t stride[RANK];
    } operand[OPERANDS];

    template <int BATCH>
    GN_INLINE BoxBatch<RANK, BATCH> batch(int tile, int elements) const {
        BoxBatch<RANK, BATCH> found;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            uint32_t left = (tile * BATCH + i) * GN_BLOCK + threadIdx.x;
            found.exists[i] = left < static_cast<uint32_t>(elements);
            left = found.exists[i] ? left : 0; // so that loads need no branch, and go out together
#pragma unroll
            for (int a = RANK - 1; a > 0; a--) {
                const uint32_t rows = (__umulhi(left, axis[a].multiplier) + left) >> axis[a].shift;
                found.index[i][a] = static_cast<int>(left - rows * axis[a].length);
                left = rows;
            }
            found.index[i][0] = static_cast<int>(left);
        }
        return found;
    }
};

// Two boxes that read the same array take turns, so that one finds it in the cache. This turns a
// place in that sequence into a tile.
GN_INLINE int taking_turns(int place, int first_end, int second_end) {
    const int pairs = static_cast<int>(gn_min(first_end, second_end - first_end));
    if (place < 2 * pairs) {
        return place / 2 + place % 2 * first_end;
    }
    return first_end > pairs ? place - pairs : place;
}

template <class Boxes, class NoOutputs>
GN_INLINE void map_boxes(const gn_tiling &tiling, const Boxes &boxes, const NoOutputs & /*none*/) {
    const int first = static_cast<int>(tiling.first_tile);
    const int end = static_cast<int>(tiling.tiles);
#pragma unroll 1
    for (int next = first + static_cast<int>(blockIdx.x); next < end;
         next += static_cast<int>(gridDim.x)) {
        boxes(tiling.backwards ? first + end - 1 - next : next);
    }
}
