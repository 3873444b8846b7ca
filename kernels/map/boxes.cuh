// The skeleton that takes all the boxes of a write in one launch: a stencil with its boundary
// lines, say. Each box has a formula of its own, which gpunum/_codegen/boxes.py calls.
#pragma once

#include "operand.cuh"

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
            sum += index[i][axis] * static_cast<int>(strides.stride[axis]);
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
            if (exists[i]) {
                pack.element[i] =
                    __ldg(reinterpret_cast<const Element *>(input.base + offset(i, strides)));
            }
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
    gn_box_tiles tiles;
    gn_box_axis axis[RANK];
    struct {
        char *base;
        int64_t stride[RANK];
    } operand[OPERANDS];

    template <int BATCH>
    GN_INLINE BoxBatch<RANK, BATCH> batch(int tile) const {
        BoxBatch<RANK, BATCH> found;
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            uint32_t left = ((tile - tiles.first) * BATCH + i) * GN_BLOCK + threadIdx.x;
            found.exists[i] = left < tiles.elements;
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

template <class Boxes, class NoOutputs>
GN_INLINE void map_boxes(const gn_tiling &tiling, const Boxes &boxes, const NoOutputs &) {
    const int first = static_cast<int>(tiling.first_tile);
    const int end = static_cast<int>(tiling.tiles);
#pragma unroll 1
    for (int next = first + static_cast<int>(blockIdx.x); next < end;
         next += static_cast<int>(gridDim.x)) {
        boxes(tiling.backwards ? first + end - 1 - next : next);
    }
}
