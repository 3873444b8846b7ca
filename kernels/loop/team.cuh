// The threads that run a piece of a compiled loop together: one, a warp, a block or the grid. All
// of them work out its numbers and take its branches alike. They divide the elements of a step, and
// the rounds of an independent loop, among smaller teams.
#pragma once

#include "loop/numbers.cuh"
#include "operand.cuh"
#include "portable/batch.h"

constexpr int GN_WARPS = GN_BLOCK / WARP;
constexpr unsigned GN_ALL_LANES = ~0U;

struct gn_owner;

// These two order a block's accesses with those of the others.
GN_INLINE void arrive(unsigned long long *arrivals, unsigned long long count) {
#if __CUDA_ARCH__ >= 700 && !defined(GN_EMULATED)
    asm volatile("red.release.gpu.add.u64 [%0], %1;" ::"l"(arrivals), "l"(count) : "memory");
#else
    __threadfence();
    atomicAdd(arrivals, count);
#endif
}

GN_INLINE unsigned long long look_at(const unsigned long long *arrivals) {
    unsigned long long seen = 0;
#if __CUDA_ARCH__ >= 700 && !defined(GN_EMULATED)
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(seen) : "l"(arrivals) : "memory");
#else
    seen = *static_cast<const volatile unsigned long long *>(arrivals);
    __threadfence();
#endif
    return seen;
}

// Each thread has its own.
struct Batch : gn_kernel_batch {
    long barriers = 0; // of the grid
    long appended = 0;
    long widest = 0;
    bool failed = false; // in a smaller team, and the larger one has yet to hear of it

    GN_INLINE explicit Batch(const gn_kernel_batch &given) : gn_kernel_batch(given) {
    }

    // All blocks are resident, since the launch is cooperative. A block may be a barrier ahead of
    // another, but not two.
    GN_INLINE bool meet_other_blocks(bool has_news) {
        constexpr int NEWS_SHIFT = 52;
        has_news = __syncthreads_or(has_news);
        if (gridDim.x > 1 && threadIdx.x == 0) {
            unsigned long long *arrivals = &memory->outcome.arrivals[barriers & 1];
            const unsigned long long all = (barriers / 2 + 1) * gridDim.x;
            arrive(arrivals, 1 + (static_cast<unsigned long long>(has_news) << NEWS_SHIFT));
            unsigned long long seen = 0;
            do {
                seen = look_at(arrivals);
            } while ((seen & ((1ULL << NEWS_SHIFT) - 1)) < all);
            has_news = seen >> NEWS_SHIFT != 0;
        }
        barriers++;
        return gridDim.x > 1 ? __syncthreads_or(has_news) : has_news;
    }
};

template <class State>
struct Words {
    static constexpr int COUNT = (sizeof(State) + sizeof(long) - 1) / sizeof(long);
    static_assert(COUNT <= GN_PARTIAL_WORDS);
    long word[COUNT] = {};

    Words() = default;
    GN_INLINE explicit Words(const State &state) {
        memcpy(word, &state, sizeof state);
    }
    GN_INLINE explicit Words(const long *stored) {
        GN_UNROLL
        for (int i = 0; i < COUNT; i++) {
            word[i] = stored[i];
        }
    }
    GN_INLINE void store(long *to) const {
        GN_UNROLL
        for (int i = 0; i < COUNT; i++) {
            to[i] = word[i];
        }
    }
    GN_INLINE State state() const {
        State made;
        memcpy(&made, word, sizeof made);
        return made;
    }
};

// These merge by a binary tree of neighbours, and give every thread the result.
template <int LANES, class State, class Merge>
GN_INLINE State merge_lanes(State own, const Merge &merge) {
    GN_UNROLL
    for (int distance = 1; distance < LANES; distance *= 2) {
        Words<State> other(own);
        GN_UNROLL
        for (long &word : other.word) {
            word = __shfl_xor_sync(GN_ALL_LANES, word, distance);
        }
        const bool is_right = threadIdx.x & distance;
        own = merge(is_right ? other.state() : own, is_right ? own : other.state());
    }
    return own;
}

GN_INLINE long *words_of_warp(unsigned warp) {
    __shared__ long words[GN_WARPS][GN_PARTIAL_WORDS];
    return words[warp];
}

template <class State, class Merge>
GN_INLINE State merge_block(State own, const Merge &merge) {
    own = merge_lanes<WARP>(own, merge);
    __syncthreads();
    if (threadIdx.x % WARP == 0) {
        Words<State>(own).store(words_of_warp(threadIdx.x / WARP));
    }
    __syncthreads();
    return merge_lanes<GN_WARPS>(Words<State>(words_of_warp(threadIdx.x % GN_WARPS)).state(),
                                 merge);
}

template <int THREADS>
struct Team {
    Batch &batch;
    // Since the last barrier. A bit stands for a kind of access to some of the arrays.
    unsigned long read = 0;
    unsigned long written = 0;
    int fuel = GN_FUEL;
    int polls = 0;

    GN_INLINE explicit Team(Batch &of) : batch(of) {
    }

    // Neighbouring warps are in different blocks, so that a little work still has many
    // multiprocessors.
    template <int PART = 1>
    GN_INLINE static long rank() {
        if constexpr (PART == THREADS) {
            return 0;
        } else if constexpr (THREADS < GN_GRID) {
            return threadIdx.x % THREADS / PART;
        } else if constexpr (PART == GN_BLOCK) {
            return blockIdx.x;
        } else {
            return ((threadIdx.x / WARP * gridDim.x + blockIdx.x) * WARP + threadIdx.x % WARP) /
                   PART;
        }
    }

    template <int PART = 1>
    GN_INLINE static long size() {
        return (THREADS == GN_GRID && PART < GN_GRID ? gridDim.x * GN_BLOCK : THREADS) / PART;
    }

    GN_INLINE static bool leads() {
        return rank() == 0;
    }

    // A barrier. It says whether any thread has news, after which there must be a refusal.
    GN_INLINE bool meet(bool has_news = false) {
        read = written = 0;
        if constexpr (THREADS == 1) {
            return has_news;
        } else if constexpr (THREADS == WARP) {
            __syncwarp();
            return __any_sync(GN_ALL_LANES, has_news);
        } else if constexpr (THREADS == GN_BLOCK) {
            return __syncthreads_or(has_news);
        } else {
            return batch.meet_other_blocks(has_news);
        }
    }

    // Before accesses, which must wait if some of the others have been made since the last barrier.
    GN_INLINE void before(unsigned long reads, unsigned long writes, unsigned long other_writes,
                          unsigned long other_reads) {
        if constexpr (THREADS > 1) {
            if ((written & other_writes) | (read & other_reads)) {
                meet();
            }
            read |= reads;
            written |= writes;
        }
    }

    // A round that Python would never have reached may be endless, so a failure stops it too. The
    // thread that would fail may be waiting for this one, so seconds of work also end in a refusal.
    GN_INLINE bool goes_on(long operations) {
        fuel -= static_cast<int>(gn_min(operations, GN_FUEL));
        if (__builtin_expect(fuel >= 0, 1)) {
            return true;
        }
        constexpr int MOST_POLLS = 256;
        fuel = GN_FUEL;
        const bool is_stuck = THREADS == 1 && ++polls > MOST_POLLS;
        gn_batch_outcome &outcome = batch.memory->outcome;
        if (leads()) {
            outcome.has_polled = true;
        }
        return !meet(leads() && (is_stuck || !batch.is_cancelled || *batch.is_cancelled ||
                                 outcome.has_failed));
    }

    GN_INLINE void burn(long elements) {
        constexpr int A_BARRIER = 64;
        const long operations = THREADS == 1 ? elements : A_BARRIER + elements / WARP;
        fuel = static_cast<int>(gn_max(fuel - operations, -1));
    }

    GN_INLINE void note_width(long threads) {
        if constexpr (THREADS == GN_GRID) {
            batch.widest = gn_max(batch.widest, threads);
        }
    }

    // Of each block's own.
    template <class State, class Merge>
    GN_INLINE State merge_blocks(State own, State nothing, const Merge &merge) {
        if (gridDim.x == 1) {
            return own;
        }
        auto *const partials = batch.memory->partials[batch.barriers & 1];
        if (threadIdx.x == 0) {
            Words<State>(own).store(partials[blockIdx.x]);
        }
        meet();
        static_assert(GN_MOST_BATCH_BLOCKS == 4 * GN_BLOCK);
        const auto of = [&](unsigned offset) {
            const unsigned block = 4 * threadIdx.x + offset;
            return block < gridDim.x ? Words<State>(partials[block]).state() : nothing;
        };
        return merge_block(merge(merge(of(0), of(1)), merge(of(2), of(3))), merge);
    }

    template <class State, class Merge>
    GN_INLINE State merged(State own, State nothing, const Merge &merge) {
        if constexpr (THREADS <= WARP) {
            return merge_lanes<THREADS>(own, merge);
        } else if constexpr (THREADS == GN_BLOCK) {
            return merge_block(own, merge);
        } else {
            return merge_blocks(merge_block(own, merge), nothing, merge);
        }
    }

    GN_INLINE long sum(long own) {
        return merged(own, 0L, [](long a, long b) { return long(wrapping(a) + wrapping(b)); });
    }

    // That of the one thread which offers it.
    template <class T>
    GN_INLINE T picked(bool offers, T own) {
        return merged(offers ? Words<T>(own) : Words<T>(), Words<T>(),
                      [](Words<T> a, const Words<T> &b) {
                          GN_UNROLL
                          for (int i = 0; i < Words<T>::COUNT; i++) {
                              a.word[i] |= b.word[i];
                          }
                          return a;
                      })
            .state();
    }
};

template <int WANTED, int THREADS>
GN_INLINE auto gn_part(const Team<THREADS> &team) {
    return Team<(WANTED < THREADS ? WANTED : THREADS)>(team.batch);
}

template <int THREADS, int PART>
GN_INLINE long gn_number(const Team<THREADS> & /*team*/, const Team<PART> & /*part*/) {
    return Team<THREADS>::template rank<PART>();
}

template <int THREADS, int PART>
GN_INLINE long gn_parts(const Team<THREADS> & /*team*/, const Team<PART> & /*part*/) {
    return Team<THREADS>::template size<PART>();
}
