// The skeleton for resident arrays that do not load well in packs: narrow dtypes, odd widths and
// misaligned starts. A block copies a box to shared memory in whole aligned chunks, and its threads
// then read that in any pattern. csrc/cuda/dense.c chooses the boxes.
#pragma once

#include "reduce/shared_tile.cuh"
#include "reduce/strand.cuh"

template <class Map>
struct Dense {
    gn_dense_tiling dense;
    Map map;
};

// The aligned LANES lanes of portable/order.h around `lane`, merged. The lanes of an exact reducer
// are as deep as the box.
template <class R, int LANES, int MOST, class Map, class... Tiles>
GN_INLINE gn_state reduce_shared(const Map &map, int lane, int shift, int length, int64_t position,
                                 const Tiles &...shared) {
    if constexpr (LANES > 1) {
        const gn_state left =
            reduce_shared<R, LANES / 2, MOST>(map, lane, shift, length, position, shared...);
        return R::merge(left, reduce_shared<R, LANES / 2, MOST>(map, lane ^ (LANES / 2), shift,
                                                                length, position, shared...));
    } else {
        const int first = R::EXACT ? lane : lane + ((lane >> shift) * (GN_LANE_DEPTH - 1) << shift);
        const int left = ((length - 1 - first) >> shift) + 1;
        const int count = R::EXACT ? left : max(min(left, static_cast<int>(GN_LANE_DEPTH)), 0);
        const auto reduce_from = [&](auto... place) {
            auto next = [=]() mutable {
                return map(place.take(shift)...).template get<R::ELEMENT>(0);
            };
            return reduce_strand<R>(Strand<MOST, decltype(next)>{count, next}, position + first,
                                    shift);
        };
        return reduce_from(shared.from(0, first, 0).reader()...);
    }
}

// Thread `result` ends up with the merge of all the states of that result. Each level of the tree
// takes half as many threads, so most warps soon have nothing to do.
template <class R>
GN_INLINE gn_state merge_strands(const gn_dense_tiling &dense, gn_state state, int strand,
                                 int result) {
    const int thread = static_cast<int>(threadIdx.x);
    const int results = dense.results.value;
    const int pair = thread + divide(thread, dense.results) * results;
    auto *level = reinterpret_cast<uint64_t *>(shared_at(0));
    int place = strand * results + result;
    for (int count = results << dense.strand_shift; count > results; count /= 2) {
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

GN_INLINE Box box_of(const gn_tiling &tiling, const gn_dense_tiling &dense, const Index &place,
                     int turn) {
    Box box = {place, {}};
    box.origin.at[GN_REDUCED] = place.at[GN_REDUCED] * dense.turns + turn;
#pragma unroll
    for (int group = 0; group < GN_GROUPS; group++) {
        box.origin.at[group] *= dense.extent[group];
        box.count[group] = static_cast<int>(
            gn_min(tiling.count[group] - box.origin.at[group], dense.extent[group]));
    }
    return box;
}

// One of a box's sequences.
struct Sequence {
    int outer;
    int inner;

    static GN_INLINE Sequence numbered(int result, const gn_dense_tiling &dense) {
        const int outer = divide(result, dense.columns);
        return {outer, result - outer * dense.columns.value};
    }

    GN_INLINE bool is_in(const Box &box) const {
        return outer < box.count[GN_OUTER] && inner < box.count[GN_INNER];
    }

    GN_INLINE Index index(const Box &box, int64_t subtree) const {
        return {{box.origin.at[GN_OUTER] + outer, subtree, box.origin.at[GN_INNER] + inner}};
    }
};

// The most elements in a lane, if the compiler can know that; or zero.
template <int LANES, int LENGTH>
constexpr int DEEPEST =
    LENGTH > 0 ? (LENGTH + LANES - 1) / LANES : (LANES > 2 ? GN_STRAND / LANES : 0);

GN_INLINE uint32_t add_byte_products(uint32_t a, uint32_t b, uint32_t sum) {
#if __CUDA_ARCH__ >= 610
    return __dp4a(a, b, sum);
#else
#pragma unroll
    for (int shift = 0; shift < 32; shift += 8) {
        sum += (a >> shift & 0xff) * (b >> shift & 0xff);
    }
    return sum;
#endif
}

// A matvec's terms, four at a time. Signs do not matter to a result of one byte.
template <int LENGTH, class Reader>
GN_INLINE uint32_t dot_of_bytes(const Reader &a, const Reader &b) {
    uint32_t sum = 0;
#pragma unroll
    for (int i = 0; i < LENGTH / 4; i++) {
        sum = add_byte_products(a.word(i), b.word(i), sum);
    }
    return sum;
}

// The same for the sums of uint8's variance, which would otherwise run out of registers.
template <class R, int LENGTH, class Reader>
GN_INLINE gn_state moments_of_bytes(const Reader &bytes) {
    uint32_t sum = 0;
#pragma unroll
    for (int i = 0; i < LENGTH / 4; i++) {
        sum = add_byte_products(bytes.word(i), 0x01010101U, sum);
    }
    gn_state state = R::start();
    state.powers.sum = sum;
    state.powers.squares = dot_of_bytes<LENGTH>(bytes, bytes);
    return state;
}

// The box holds whole sequences, and a thread takes several, one after another. Those lie a
// constant step apart, since finding a result's place can cost more than its few elements.
template <class R, int LANES, int SHARING, int LENGTH, class Map, class Outputs, class... Inputs>
GN_INLINE void reduce_whole(Box box, const gn_ending &ending, const Dense<Map> &job,
                            const Outputs &outputs, const Inputs &...inputs) {
    constexpr int UNROLLED = LENGTH > 0 && LENGTH <= 4 ? 4 : 1;
    box.origin = settled(box.origin);
    const int length = LENGTH > 0 ? LENGTH : box.count[GN_REDUCED];
    const int thread = static_cast<int>(threadIdx.x);
    const auto reduce_all = [&](const auto &...shared) {
        const auto reduce = [&](const Sequence &mine, const Index &index) {
            gn_state state = R::start();
            if constexpr (sizeof...(inputs) == 2 && Storage<R::RESULT>::ONE &&
                          ((Inputs::PACKED && Inputs::DTYPE == R::RESULT) && ...)) {
                state.integer =
                    dot_of_bytes<LENGTH>(shared.from(mine.outer, 0, mine.inner).reader()...);
            } else if constexpr (R::KIND == GN_INTEGER_MOMENTS && R::ELEMENT == GN_UINT8 &&
                                 ((Inputs::PACKED && Inputs::DTYPE == GN_UINT8) && ...)) {
                state =
                    moments_of_bytes<R, LENGTH>(shared.from(mine.outer, 0, mine.inner).reader()...);
            } else {
                state = reduce_shared<R, LANES, DEEPEST<LANES, LENGTH>>(
                    job.map, 0, 31 - __clz(LANES), length, 0,
                    shared.from(mine.outer, 0, mine.inner)...);
            }
            R::finish(ending, outputs, index, state);
        };
        if constexpr (SHARING == GN_DOWN_A_COLUMN) {
            // A power of two, so that a warp's results fill whole sectors.
            const int rows = 1 << (31 - __clz(divide(GN_BLOCK, job.dense.columns)));
            Sequence mine = Sequence::numbered(thread, job.dense);
            const bool busy = mine.outer < rows && mine.is_in(box);
            Index index = mine.index(box, 0);
#pragma unroll 1
            for (; busy && mine.outer < box.count[GN_OUTER]; mine.outer += rows) {
                reduce(mine, index);
                index.at[GN_OUTER] += rows;
            }
        } else {
#pragma unroll 1
            for (int outer = 0; outer < box.count[GN_OUTER]; outer++) {
                Sequence mine = {outer, thread};
                Index index = mine.index(box, 0);
#pragma unroll UNROLLED
                for (; mine.inner < box.count[GN_INNER]; mine.inner += GN_BLOCK) {
                    reduce(mine, index);
                    index.at[GN_INNER] += GN_BLOCK;
                }
            }
        }
    };
    with_box(job.dense, box, reduce_all, inputs...);
}

// A thread has one strand of one sequence, in each of the tile's boxes. Exact states are merged
// across threads once, at the end.
template <class R, int LANES, class Map, class Outputs, class... Inputs>
GN_INLINE void reduce_split(const gn_tiling &tiling, const Index &place, const gn_ending &ending,
                            int64_t first_position, const Dense<Map> &job, const Outputs &outputs,
                            const Inputs &...inputs) {
    const gn_dense_tiling &dense = job.dense;
    const int thread = static_cast<int>(threadIdx.x);
    const int shift = R::EXACT ? dense.strand_shift : tiling.lane_shift;
    Sequence mine = Sequence::numbered(thread, dense);
    const int strand = mine.outer & ((1 << dense.strand_shift) - 1);
    mine.outer >>= dense.strand_shift;
    const int result = mine.outer * dense.columns.value + mine.inner;
    // Threads that began with their first lanes would meet in the banks of shared memory. Any lane
    // will do for a sum, since that only swaps the two sides of its additions.
    constexpr int PER_BANK_ROW = 128 / Storage<R::RESULT>::SIZE;
    const int twist = R::KIND == GN_FLOAT_SUM ? thread * LANES / PER_BANK_ROW % LANES : 0;

    gn_state state = R::start();
    Subtrees<R> subtrees;
    Box box = box_of(tiling, dense, place, 0);
    for (int turn = 0; turn < dense.turns && box.count[GN_REDUCED] > 0;
         box = box_of(tiling, dense, place, ++turn)) {
        const auto reduce_mine = [&](const auto &...shared) {
            gn_state own = R::start();
            if (mine.is_in(box)) {
                own = reduce_shared<R, LANES, DEEPEST<LANES, 0>>(
                    job.map, strand * LANES + twist, shift, box.count[GN_REDUCED],
                    first_position + box.origin.at[GN_REDUCED],
                    shared.from(mine.outer, 0, mine.inner)...);
            }
            state = R::EXACT ? R::merge(state, own) : own;
        };
        with_box(dense, box, reduce_mine, inputs...);
        if constexpr (!R::EXACT) {
            state = merge_strands<R>(dense, state, strand, result);
            if (thread < dense.results.value) {
                subtrees.push(state, turn);
            }
        }
    }
    if constexpr (R::EXACT) {
        state = merge_strands<R>(dense, state, strand, result);
    }
    const Sequence merged = Sequence::numbered(thread, dense);
    if (merged.is_in(box)) {
        end_subtree<R>(ending, outputs, merged.index(box, place.at[GN_REDUCED]),
                       R::EXACT ? state : subtrees.root());
    }
}

// A thread reduces LANES lanes. LENGTH is that of short whole sequences, or else zero.
template <class R, int LANES, int SHARING, int LENGTH, class Positions, class Map, class Outputs,
          class... Inputs>
GN_INLINE void reduce_dense(const gn_tiling &tiling, const gn_ending &ending,
                            const Positions &positions, const Dense<Map> &job,
                            const Outputs &outputs, const Inputs &...inputs) {
    prepare_copies();
    for (int64_t tile = tiling.first_tile + blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
        const Index place = settled(place_of_tile(tiling, tile));
        if constexpr (SHARING != GN_STRANDS) {
            reduce_whole<R, LANES, SHARING, LENGTH>(box_of(tiling, job.dense, place, 0), ending,
                                                    job, outputs, inputs...);
        } else {
            reduce_split<R, LANES>(tiling, place, ending, positions.begin, job, outputs, inputs...);
        }
    }
}
