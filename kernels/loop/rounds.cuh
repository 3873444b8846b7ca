// The skeleton that runs a batch of a compiled loop. gpunum/_loops/kernels.py writes its map.
#pragma once

#include "loop/folds.cuh"

GN_INLINE long gn_capacity(const gn_owner *block) {
    const auto bits = reinterpret_cast<long>(block);
    return bits < 0 ? ((bits & INT64_MAX) >> GN_OFFSET_BITS) * GN_ARENA_UNIT : -1;
}

GN_INLINE char *gn_data(const Batch *batch, const gn_owner *block) {
    return batch->arena +
           long(static_cast<unsigned>(reinterpret_cast<long>(block))) * GN_ARENA_UNIT;
}

// The arena takes nothing back, so a block at least doubles. Null if it is full.
template <int THREADS>
GN_INLINE gn_owner *gn_grow(Team<THREADS> &team, const gn_owner *old, long bytes) {
    const long units = gn_ceil_div(gn_max(gn_max(bytes, 2 * gn_capacity(old)), 1), GN_ARENA_UNIT);
    const long offset =
        team.sum(team.leads() ? atomicAdd(&team.batch.memory->outcome.used, units) : 0);
    const long bits = ~INT64_MAX | units << GN_OFFSET_BITS | offset;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return offset + units <= team.batch.arena_units ? reinterpret_cast<gn_owner *>(bits) : nullptr;
}

template <int THREADS, int COUNT>
GN_INLINE bool gn_append(Team<THREADS> &team, long list, long type, const long (&words)[COUNT]) {
    long *item = team.batch.memory->appended + team.batch.appended;
    team.batch.appended += 2 + COUNT;
    const bool fits = team.batch.appended <= GN_APPENDED_WORDS;
    if (fits && team.leads()) {
        item[0] = list;
        item[1] = type;
        memcpy(item + 2, words, sizeof words);
    }
    return fits;
}

// To an element that other rounds add to as well.
template <int THREADS, class T>
GN_INLINE void gn_add_at_once(Team<THREADS> &team, char *address, T addend) {
    if (team.leads() && sizeof(T) == sizeof(unsigned)) {
        atomicAdd(reinterpret_cast<unsigned *>(address), static_cast<unsigned>(addend));
    } else if (team.leads()) {
        atomicAdd(reinterpret_cast<unsigned long long *>(address), wrapping(addend));
    }
}

// To add a negative zero changes no number.
template <int THREADS, class T>
GN_INLINE T *gn_no_addends(const Team<THREADS> &team, T *slots, long count) {
    for (long i = 0; team.leads() && i < count; i++) {
        slots[i] = -T(0);
    }
    return slots;
}

// One after another. The lanes of a warp load them, so that no addition waits for memory.
template <int THREADS, class T>
GN_INLINE T gn_in_turn(Team<THREADS> &team, T total, const T *addends, long count) {
    constexpr int LANES = THREADS < WARP ? THREADS : WARP;
    constexpr int AHEAD = 8;
    team.meet();
    for (long first = 0; team.rank() < LANES && first < count; first += long{AHEAD} * LANES) {
        T own[AHEAD];
        GN_UNROLL
        for (int k = 0; k < AHEAD; k++) {
            const long place = first + long{k} * LANES + team.rank();
            own[k] = place < count ? addends[place] : -T(0);
        }
        GN_UNROLL
        for (const T each : own) {
#pragma unroll 8
            for (int lane = 0; lane < LANES; lane++) {
                total += LANES > 1 ? __shfl_sync(GN_ALL_LANES, each, lane) : each;
            }
        }
    }
    return team.picked(team.leads(), total);
}

// Which thread has the value that a variable is left with: that of the highest key, and among those
// of the earliest round. A thread that has none gives a negative round.
enum {
    GN_NOBODY,
    GN_ANOTHER_THREAD,
    GN_THIS_THREAD
};

template <int THREADS, int PART>
GN_INLINE int gn_winner(Team<THREADS> &team, const Team<PART> &part, long key, long round) {
    constexpr Found<long, long> NOBODY = {~INT64_MAX, INT64_MAX};
    const long best = team.merged(round < 0 ? NOBODY : Found<long, long>{key, round}, NOBODY,
                                  [](Found<long, long> a, Found<long, long> b) {
                                      return better<false>(a, b, false);
                                  })
                          .index;
    if (best == INT64_MAX) {
        return GN_NOBODY;
    }
    return best == round && part.leads() ? GN_THIS_THREAD : GN_ANOTHER_THREAD;
}

// THREADS is the grid or one. ROUND is the team for a round that can use one, if they are
// independent.
template <int THREADS, int ROUND, class Map, class Outputs>
GN_INLINE void take_rounds(const Map &map, const Outputs & /*outputs*/) {
    if (THREADS > 1 || threadIdx.x == 0) {
        Batch batch(map.given);
        Team<THREADS> team(batch);
        gn_batch_outcome &outcome = batch.memory->outcome;
        const int ending = map.template run<ROUND>(team, team.leads() ? outcome.words : nullptr);
        if (team.leads()) {
            outcome.ending = ending;
            outcome.round = batch.round;
            outcome.appended = batch.appended;
            outcome.widest = batch.widest;
        }
    }
}
