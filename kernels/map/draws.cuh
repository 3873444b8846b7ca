// The maps of csrc/cuda/draws.c.
#pragma once

#include "map/tiles.cuh"
#include "portable/draws.h"

// One block makes all the words. A new word needs only old ones and the new one a third of the key
// before it, so a thread makes three, and a twist has one barrier.
struct Twist {
    gn_draw draw;

    GN_INLINE void run(int64_t /*tile*/) const {
        constexpr unsigned SPAN = GN_TWISTER_WORDS - GN_TWISTER_REACH;
        __shared__ uint32_t keys[2][GN_TWISTER_WORDS];
        for (unsigned i = threadIdx.x; i < GN_TWISTER_WORDS; i += GN_BLOCK) {
            draw.words[i] = keys[0][i] = static_cast<const gn_twister_table *>(draw.table)->key[i];
        }
        const unsigned i = threadIdx.x % SPAN;
        constexpr unsigned END = GN_TWISTER_WORDS - 1;
        const unsigned last = i + 2 * SPAN < END ? i + 2 * SPAN : END;
        uint32_t *words = draw.words;
        for (int64_t twist = 0; twist < draw.twists; twist++) {
            __syncthreads();
            const uint32_t *old = keys[twist & 1];
            uint32_t *made = keys[~twist & 1];
            words += GN_TWISTER_WORDS;
            const uint32_t front = gn_twisted(old[0], old[1], old[GN_TWISTER_REACH]);
            const uint32_t after = old[last < END ? last + 1 : END];
            const uint32_t first = gn_twisted(old[i], old[i + 1], old[i + GN_TWISTER_REACH]);
            const uint32_t second = gn_twisted(old[i + SPAN], old[i + SPAN + 1], first);
            const uint32_t third =
                gn_twisted(old[last], last + 1 < GN_TWISTER_WORDS ? after : front, second);
            if (threadIdx.x < SPAN) {
                words[i] = made[i] = first;
                words[i + SPAN] = made[i + SPAN] = second;
            }
            if (threadIdx.x + 2 * SPAN < GN_TWISTER_WORDS) {
                words[last] = made[last] = third;
            }
        }
    }
};

// A source gives a thread's uniform numbers, or the normal ones of a run; and writes the ending.
struct Pcg : gn_draw {
    static constexpr int NUMBERS = 1; // of an attempt

    GN_INLINE void fill(int64_t first) const {
        const auto *start = static_cast<const gn_pcg_table *>(table);
        const gn_leap leap = gn_pcg_steps(start->increment, GN_BLOCK);
        gn_uint128 state = gn_pcg_at(start, first + 1).state;
        for (int turn = 0; turn < GN_UNIFORM_RUN && first < count; turn++, first += GN_BLOCK) {
            numbers[first] = gn_unit_of(gn_pcg_word(state));
            state = gn_leapt(state, leap);
        }
    }

    GN_INLINE gn_attempts take(int64_t begin, double *to, int64_t room) const {
        return gn_take_normals(static_cast<const gn_pcg_table *>(table), begin, begin + run, to,
                               room);
    }

    GN_INLINE void end_after(int64_t attempts) const {
        numbers[count + GN_END_POSITION] = static_cast<double>(attempts);
    }
};

struct Twister : gn_draw {
    static constexpr int NUMBERS = 2;

    GN_INLINE int64_t start() const {
        return gn_min(static_cast<int64_t>(static_cast<const gn_twister_table *>(table)->position &
                                           INT32_MAX),
                      GN_TWISTER_WORDS);
    }

    GN_INLINE double unit(int64_t number) const {
        const uint32_t *pair = words + start() + 2 * number;
        return gn_twister_unit(pair[0], pair[1]);
    }

    GN_INLINE void fill(int64_t first) const {
#pragma unroll 4
        for (int turn = 0; turn < GN_UNIFORM_RUN && first < count; turn++, first += GN_BLOCK) {
            numbers[first] = unit(first);
        }
    }

    GN_INLINE gn_attempts take(int64_t begin, double *to, int64_t room) const {
        gn_attempts made = {0, begin, begin, false};
        for (; made.exit < begin + run && made.count < room; made.exit++) {
            const double x = 2 * unit(2 * made.exit) - 1;
            const double y = 2 * unit(2 * made.exit + 1) - 1;
            if (gn_is_in_disc(x, y) && to) {
                const double factor = gn_polar_factor(x, y);
                to[made.count] = factor * y;
                to[made.count + 1] = factor * x;
            }
            made.count += 2L * gn_is_in_disc(x, y);
        }
        return made;
    }

    // After so many uniform numbers.
    GN_INLINE void end_after(int64_t units) const {
        const int64_t end = start() + 2 * units;
        const int64_t key = (end - 1) / GN_TWISTER_WORDS * GN_TWISTER_WORDS;
        const uint32_t *__restrict__ from = words + key;
        double *__restrict__ ending = numbers + count;
        ending[GN_END_POSITION] = static_cast<double>(end - key);
#pragma unroll 16
        for (int i = 0; i < GN_TWISTER_WORDS; i++) {
            ending[GN_END_KEY + i] = from[i];
        }
    }
};

template <class Source>
struct Uniform {
    Source source;

    GN_INLINE void run(int64_t tile) const {
        if (tile == 0 && threadIdx.x == 0) {
            source.numbers[source.count + GN_END_IS_UNSURE] = 0;
            source.end_after(source.count);
        }
        source.fill(tile * GN_BLOCK * GN_UNIFORM_RUN + threadIdx.x);
    }
};

// Of this thread's and of those before it in the block.
GN_INLINE int64_t running_total(int64_t own, int64_t *of_all) {
    __shared__ int64_t totals[GN_BLOCK / WARP];
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        const int64_t earlier = __shfl_up_sync(~0U, own, distance);
        own += threadIdx.x % WARP >= distance ? earlier : 0;
    }
    __syncthreads();
    if (threadIdx.x % WARP == WARP - 1) {
        totals[threadIdx.x / WARP] = own;
    }
    __syncthreads();
    *of_all = 0;
    for (unsigned warp = 0; warp < GN_BLOCK / WARP; warp++) {
        own += warp < threadIdx.x / WARP ? totals[warp] : 0;
        *of_all += totals[warp];
    }
    return own;
}

// Normal numbers take two passes, since a thread's place depends on how many were rejected before.
template <class Source>
struct Count {
    Source source;

    GN_INLINE void run(int64_t tile) const {
        const int64_t thread = tile * GN_BLOCK + threadIdx.x;
        const gn_attempts made = source.take(thread * source.run, nullptr, INT64_MAX);
        source.threads[2 * thread] = static_cast<int32_t>(made.count);
        source.threads[2 * thread + 1] =
            static_cast<int32_t>(made.exit - (thread + 1) * source.run);
        int64_t total = 0;
        running_total(made.count, &total);
        if (threadIdx.x == 0) {
            source.tiles[tile] = total;
        }
        if (thread == 0) {
            source.numbers[source.count + GN_END_POSITION] = -1;
            source.numbers[source.count + GN_END_IS_UNSURE] = 0;
        }
    }
};

template <class Source>
struct Normal {
    Source source;

    GN_INLINE void run(int64_t tile) const {
        const int64_t thread = tile * GN_BLOCK + threadIdx.x;
        int64_t first = 0;
        for (int64_t other = threadIdx.x; other < tile; other += GN_BLOCK) {
            first += source.tiles[other];
        }
        running_total(first, &first);
        int64_t total = 0;
        first += running_total(source.threads[2 * thread], &total) - source.threads[2 * thread];
        if (first >= source.count) {
            return;
        }
        const int64_t begin = thread * source.run;
        const gn_attempts made = source.take(begin, source.numbers + first, source.count - first);
        if (made.is_unsure || made.entry - begin != (thread ? source.threads[2 * thread - 1] : 0)) {
            source.numbers[source.count + GN_END_IS_UNSURE] = 1;
        }
        if (first + made.count == source.count) {
            source.end_after(made.exit * Source::NUMBERS);
        }
    }
};
