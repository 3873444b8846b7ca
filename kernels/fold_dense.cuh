// The skeleton for resident arrays that do not load well in packs: narrow dtypes, odd widths and
// misaligned starts. A block copies a box to shared memory in whole aligned chunks, and its threads
// then read that in any pattern. csrc/cuda/boxing.c chooses the boxes.
#pragma once

#include "strand.cuh"

extern __shared__ uint4 shelves[];

template <class Map>
struct Boxed {
    gn_boxing boxing;
    Map map;
};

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

// LANES neighbouring lanes of portable/order.h, merged. The lanes of an exact reducer are as deep
// as the box.
template <class R, int LANES, int MOST, class Map, class... Shelves>
GN_INLINE gn_state fold_shelved(const Map &map, int lane, int shift, int length, int64_t position,
                                const Shelves &...shelf) {
    if constexpr (LANES > 1) {
        const gn_state left =
            fold_shelved<R, LANES / 2, MOST>(map, lane, shift, length, position, shelf...);
        return R::merge(left, fold_shelved<R, LANES / 2, MOST>(map, lane + LANES / 2, shift, length,
                                                               position, shelf...));
    } else {
        const int first = R::EXACT ? lane : lane + ((lane >> shift) * (GN_LANE_DEPTH - 1) << shift);
        const int left = ((length - 1 - first) >> shift) + 1;
        const int count = R::EXACT ? left : max(min(left, static_cast<int>(GN_LANE_DEPTH)), 0);
        const auto fold_from = [&](auto... place) {
            auto next = [=]() mutable {
                return map(place.take(shift)...).template get<R::ELEMENT>(0);
            };
            return fold_strand<R>(Strand<MOST, decltype(next)>{count, next}, position + first,
                                  shift);
        };
        return fold_from(shelf.from(0, first, 0)...);
    }
}

// Thread `result` ends up with the merge of all the states of that result. Each level of the tree
// takes half as many threads, so most warps soon have nothing to do.
template <class R>
GN_INLINE gn_state merge_strands(const gn_boxing &boxing, gn_state state, int strand, int result) {
    const int thread = static_cast<int>(threadIdx.x);
    const int results = boxing.results.value;
    const int pair = thread + divide(thread, boxing.results) * results;
    auto *level = reinterpret_cast<uint64_t *>(shelves);
    int place = strand * results + result;
    for (int count = results << boxing.strand_shift; count > results; count /= 2) {
        if (thread < count) {
            R::write(state, level + place, 2 * GN_BLOCK);
        }
        __syncthreads();
        if (thread < count / 2) {
            state = R::merge(R::read(level + pair, 2 * GN_BLOCK),
                             R::read(level + pair + results, 2 * GN_BLOCK));
        }
        level += count;
        place = thread;
    }
    __syncthreads();
    return state;
}

// Merges equal subtrees in the order that they come, as a binary counter would.
template <class R>
struct Subtrees {
    gn_state stack[7];
    int height = 0;
    static_assert(GN_MOST_TURNS <= 1 << 6);

    GN_INLINE void push(gn_state state, int number) {
        for (; number % 2 == 1; number /= 2) {
            state = R::merge(R::read(stack[--height].words), state);
        }
        R::write(state, stack[height++].words);
    }

    GN_INLINE gn_state root() {
        gn_state state = R::read(stack[--height].words);
        while (height > 0) {
            state = R::merge(R::read(stack[--height].words), state);
        }
        return state;
    }
};

// The compiler would otherwise work a tile's place out again for each of its results.
GN_INLINE Index settled(Index index) {
#pragma unroll
    for (int64_t &at : index.at) {
        at = __shfl_sync(~0U, at, 0);
    }
    return index;
}

// With WHOLE, a box holds whole sequences and a thread takes several, one after another. Otherwise
// a thread has one strand of one sequence. LENGTH is that of short whole sequences, or else zero.
template <class R, int LANES, bool WHOLE, int LENGTH, class Positions, class Map, class Outputs,
          class... Inputs>
GN_INLINE void fold_dense(const gn_tiling &tiling, const gn_ending &ending,
                          const Positions &positions, const Boxed<Map> &job, const Outputs &outputs,
                          const Inputs &...inputs) {
    const gn_boxing &boxing = job.boxing;
    constexpr int MOST =
        LENGTH ? (LENGTH + LANES - 1) / LANES : (LANES > 2 ? GN_STRAND / LANES : 0);
    const int strand_shift = R::EXACT ? boxing.strand_shift : tiling.lane_shift;
    const int shift = WHOLE ? 31 - __clz(LANES) : strand_shift;
    const int columns = boxing.columns.value;
    const int thread = static_cast<int>(threadIdx.x);

    for (int64_t tile = tiling.first_tile + blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
        const Index place = settled(place_of_tile(tiling, tile));
        const auto box_at = [&](int turn) {
            Box box = {place, {}};
            box.origin.at[GN_REDUCED] = place.at[GN_REDUCED] * boxing.turns + turn;
#pragma unroll
            for (int group = 0; group < GN_GROUPS; group++) {
                box.origin.at[group] *= boxing.extent[group];
                box.count[group] = static_cast<int>(
                    gn_min(tiling.count[group] - box.origin.at[group], boxing.extent[group]));
            }
            return box;
        };
        Box box = box_at(0);
        const auto exists = [&](int outer, int inner) {
            return outer < box.count[GN_OUTER] && inner < box.count[GN_INNER];
        };
        const auto fold = [&](int outer, int strand, int inner, const auto &...shelf) {
            return fold_shelved<R, LANES, MOST>(
                job.map, strand * LANES, shift, LENGTH ? LENGTH : box.count[GN_REDUCED],
                WHOLE ? 0 : positions.begin + box.origin.at[GN_REDUCED],
                shelf.from(outer, 0, inner)...);
        };
        const auto for_result = [&](int result, const auto &state_of) {
            const int outer = divide(result, boxing.columns);
            const int inner = result - outer * columns;
            if (exists(outer, inner)) {
                const Index index = {{box.origin.at[GN_OUTER] + outer, place.at[GN_REDUCED],
                                      box.origin.at[GN_INNER] + inner}};
                if constexpr (WHOLE) {
                    R::finish(ending, outputs, index.plus<GN_REDUCED>(-place.at[GN_REDUCED]),
                              state_of(outer, inner));
                } else {
                    R::end(ending, outputs, index, state_of(outer, inner));
                }
            }
        };

        if constexpr (WHOLE) {
            box.origin = settled(box.origin);
            const auto fold_all = [&](const auto &...shelf) {
#pragma unroll 1
                for (int result = thread; result < boxing.results.value; result += GN_BLOCK) {
                    for_result(result, [&](int outer, int inner) {
                        return fold(outer, 0, inner, shelf...);
                    });
                }
            };
            with_box(boxing, box, fold_all, inputs...);
        } else {
            const int row = divide(thread, boxing.columns);
            const int inner = thread - row * columns;
            const int outer = row >> boxing.strand_shift;
            const int strand = row - (outer << boxing.strand_shift);
            gn_state state = R::start();
            Subtrees<R> subtrees;
            for (int turn = 0; turn < boxing.turns && box.count[GN_REDUCED] > 0;
                 box = box_at(++turn)) {
                const auto fold_mine = [&](const auto &...shelf) {
                    if constexpr (!R::EXACT && sizeof...(inputs) == 1) {
                        const int rows =
                            turn + 1 < boxing.turns ? box_at(turn + 1).count[GN_REDUCED] : 0;
                        prefetch_next(inputs..., boxing.input[0], box, rows);
                    }
                    const gn_state mine =
                        exists(outer, inner) ? fold(outer, strand, inner, shelf...) : R::start();
                    state = R::EXACT ? R::merge(state, mine) : mine;
                };
                with_box(boxing, box, fold_mine, inputs...);
                if constexpr (!R::EXACT) {
                    state = merge_strands<R>(boxing, state, strand, outer * columns + inner);
                    if (thread < boxing.results.value) {
                        subtrees.push(state, turn);
                    }
                }
            }
            if constexpr (R::EXACT) {
                state = merge_strands<R>(boxing, state, strand, outer * columns + inner);
            }
            for_result(thread, [&](int, int) { return R::EXACT ? state : subtrees.root(); });
        }
    }
}
