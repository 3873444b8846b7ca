// A team's reductions of a slice, whose elements `term` gives by their numbers. Those fit an int.
#pragma once

#include "loop/team.cuh"
#include "portable/order.h"
#include "portable/statistics.h"

#define GN_LAMBDA __attribute__((always_inline))

// For those whose order is free. Every thread takes a short slice by itself.
template <int THREADS, class State, class Term, class Merge>
GN_INLINE State fold(Team<THREADS> &team, long count, State nothing, const Term &term,
                     const Merge &merge) {
    const bool is_short = THREADS == 1 || count <= GN_SHORT_SEQUENCE;
    State own = nothing;
    team.note_width(count);
    const int stride = is_short ? 1 : team.size();
    for (int i = is_short ? 0 : team.rank(); i < static_cast<int>(count); i += stride) {
        own = merge(own, term(i));
    }
    return is_short ? own : team.merged(own, nothing, merge);
}

template <int THREADS, class T, class Term>
GN_INLINE T gn_whole_sum(Team<THREADS> &team, long count, T zero, const Term &term) {
    return fold(team, count, zero, term, [](T a, T b) { return T(wrapping(a) + wrapping(b)); });
}

template <bool IS_LEAST, int THREADS, class T, class Term>
GN_INLINE T gn_extreme(Team<THREADS> &team, long count, T worst, const Term &term) {
    return fold(team, count, worst, term,
                [](T a, T b) { return (IS_LEAST ? b < a : b > a) ? b : a; });
}

template <class T, class Number = int>
struct Found {
    T value;
    Number index;
};

// A NaN beats all others, and the first of equals wins.
template <bool IS_LEAST, class T, class Number>
GN_INLINE Found<T, Number> better(Found<T, Number> a, Found<T, Number> b, bool is_later) {
    const auto beats = [](T x, T y) {
        return !(IS_LEAST ? x >= y : x <= y) && y == y; // NOLINT(misc-redundant-expression)
    };
    return beats(b.value, a.value) || (!is_later && b.index < a.index && !beats(a.value, b.value))
               ? b
               : a;
}

template <bool IS_LEAST, int THREADS, class T, class Term>
GN_INLINE long gn_search(Team<THREADS> &team, long count, T worst, const Term &term) {
    const auto found = [&](int i) GN_LAMBDA {
        return Found<T>{term(i), i};
    };
    const auto merge = [](Found<T> a, Found<T> b) {
        return better<IS_LEAST>(a, b, THREADS == 1);
    };
    return fold(team, count, Found<T>{worst, 0}, found, merge).index;
}

constexpr int MOST_LEVELS = 32;

// Merges states that come one after another, as order.h's tree does.
template <class State>
struct Tree {
    State *waiting; // apart, so that the rest can stay in registers
    int depth = 0;

    template <class Merge>
    GN_INLINE void push(State state, long number, const Merge &merge) {
        for (; number & 1; number >>= 1) {
            state = merge(waiting[--depth], state);
        }
        waiting[depth++] = state;
    }

    template <class Merge>
    GN_INLINE State total(State state, const Merge &merge) {
        while (depth > 0) {
            state = merge(waiting[--depth], state);
        }
        return state;
    }
};

// A thread takes so many lanes at once, which keeps more loads in flight.
template <int THREADS, class State>
constexpr int LANES_A_THREAD =
    THREADS == WARP && sizeof(State) == sizeof(double) ? GN_MAX_LANES / WARP : 1;

// The total of the subtree that starts at that lane. A leaf has `lanes`, and the slice `all_lanes`.
template <int THREADS, class State, class Add, class Merge>
GN_INLINE State subtree_from(Team<THREADS> &team, int first_lane, int lanes, int all_lanes,
                             int count, State nothing, const Add &add, const Merge &merge) {
    constexpr int OWN = LANES_A_THREAD<THREADS, State>;
    State state[OWN];
    int first[OWN];
    GN_UNROLL
    for (int k = 0; k < OWN; k++) {
        const int lane = first_lane + k * THREADS + static_cast<int>(team.rank());
        first[k] =
            lane < all_lanes ? (lane & -lanes) * GN_LANE_DEPTH + (lane & (lanes - 1)) : count;
        state[k] = nothing;
    }
    const int end = gn_min(lanes * GN_LANE_DEPTH, count - first[0]);
#pragma unroll(THREADS <= WARP ? 1 : 4)
    for (int offset = 0; offset < end; offset += lanes) {
        GN_UNROLL
        for (int k = 0; k < OWN; k++) {
            state[k] =
                k == 0 || first[k] + offset < count ? add(state[k], first[k] + offset) : state[k];
        }
    }
    GN_UNROLL
    for (int k = 0; k < OWN; k++) {
        if (k == 0 || first_lane + k * THREADS < all_lanes) {
            state[k] = team.merged(state[k], nothing, merge);
        }
    }
    if constexpr (OWN > 1) {
        return merge(merge(state[0], state[1]), merge(state[2], state[3]));
    } else {
        return state[0];
    }
}

// In the order of portable/order.h. The lanes that a warp or a block takes at once are a subtree,
// and so are all those of one block of the grid.
template <int THREADS, class State, class Add, class Merge>
GN_INLINE State in_order(Team<THREADS> &team, long length, long inner, State nothing,
                         const Add &add, const Merge &merge) {
    constexpr int PART = THREADS < GN_BLOCK ? THREADS : GN_BLOCK;
    constexpr int WIDTH = PART * LANES_A_THREAD<PART, State>;
    const int count = static_cast<int>(length);
    State state = nothing;
    if (count <= GN_SHORT_SEQUENCE) {
        for (int i = 0; i < count; i++) {
            state = add(state, i);
        }
        return state;
    }
    const int lanes = static_cast<int>(gn_lanes(count, inner));
    const int all_lanes = (((count - 1) >> (__ffs(lanes) - 1)) / GN_LANE_DEPTH + 1) * lanes;
    const int subtrees = (all_lanes + WIDTH - 1) / WIDTH;
    const bool is_spread = THREADS == GN_GRID && subtrees > 1;
    int own = is_spread ? 1 : subtrees;
    while (is_spread && own * gridDim.x < subtrees) {
        own *= 2;
    }
    const int first = is_spread ? own * blockIdx.x : 0;
    const int end = min(first + own, subtrees);
    Team<PART> part(team.batch);
    State waiting[MOST_LEVELS];
    Tree<State> tree = {waiting};
    team.note_width(all_lanes);
    for (int subtree = first; subtree < end; subtree++) {
        state = subtree_from(part, subtree * WIDTH, lanes, all_lanes, count, nothing, add, merge);
        if (subtree + 1 < end) {
            tree.push(state, subtree - first, merge);
        }
    }
    state = tree.total(state, merge);
    if constexpr (THREADS == GN_GRID) {
        state = is_spread ? team.merge_blocks(state, nothing, merge) : state;
    }
    return state;
}

template <int THREADS, class Term>
GN_INLINE auto gn_float_sum(Team<THREADS> &team, long count, long inner, const Term &term) {
    using T = decltype(term(0));
    const auto add = [&](T total, int i) GN_LAMBDA {
        return total + term(i);
    };
    return in_order(team, count, inner, T(0), add, [](T a, T b) { return a + b; });
}

template <int THREADS, class Term>
GN_INLINE double gn_spread(Team<THREADS> &team, long count, double ddof, const Term &term) {
    const auto add = [&](gn_moments moments, int i) GN_LAMBDA {
        return gn_moments_add(moments, term(i), false);
    };
    gn_state state;
    state.moments = in_order(team, count, 1, gn_moments{0, 0, 0, 0}, add,
                             [](gn_moments a, gn_moments b) { return gn_moments_merge(a, b); });
    return gn_variance(GN_MOMENTS, state, count, ddof);
}

struct Share {
    long before;
    long total;
};

// Of the counts of a block's warps, or of the grid's.
template <int THREADS>
GN_INLINE Share share_of_warp(Team<THREADS> &team, long count) {
    Share share = {0, 0};
    __syncthreads();
    if (threadIdx.x % WARP == 0) {
        *words_of_warp(threadIdx.x / WARP) = count;
    }
    __syncthreads();
    for (unsigned other = 0; other < GN_WARPS; other++) {
        share.before += other < threadIdx.x / WARP ? *words_of_warp(other) : 0;
        share.total += *words_of_warp(other);
    }
    if (THREADS < GN_GRID || gridDim.x == 1) {
        return share;
    }
    auto *const partials = team.batch.memory->partials[team.batch.barriers & 1];
    if (threadIdx.x == 0) {
        *partials[blockIdx.x] = share.total;
    }
    team.batch.meet_other_blocks(false);
    Share others = {0, 0};
    for (unsigned other = threadIdx.x; other < gridDim.x; other += GN_BLOCK) {
        others.before += other < blockIdx.x ? *partials[other] : 0;
        others.total += *partials[other];
    }
    Team<GN_BLOCK> block(team.batch);
    return {share.before + block.sum(others.before), block.sum(others.total)};
}

// Puts the numbers of the terms that are true in order, and returns how many there are. Each warp
// counts a piece, and then goes over it again.
template <int THREADS, class Term>
GN_INLINE long gn_compact(Team<THREADS> &team, long count, char *numbers, const Term &term) {
    long *found = reinterpret_cast<long *>(numbers);
    Share share = {0, 0};
    if constexpr (THREADS == 1) {
        for (int i = 0; i < count; i++) {
            found[share.total] = i;
            share.total += term(i);
        }
        return share.total;
    }
    const unsigned lane = threadIdx.x % WARP;
    const long warp =
        (THREADS == GN_GRID ? blockIdx.x * GN_BLOCK + threadIdx.x : team.rank()) / WARP;
    const long piece = gn_ceil_div(count, team.size()) * WARP;
    const long end = gn_min(count, (warp + 1) * piece);
    team.note_width(count);
    for (int turn = THREADS == WARP; turn < 2; turn++) {
        for (long i = warp * piece + lane; i - lane < end; i += WARP) {
            const unsigned votes = __ballot_sync(GN_ALL_LANES, i < end && term(i));
            if (turn && votes >> lane & 1) {
                found[share.before + __popc(votes & ((1U << lane) - 1))] = i;
            }
            share.before += __popc(votes);
        }
        share = turn ? share : share_of_warp(team, share.before);
    }
    return THREADS == WARP ? share.before : share.total;
}
