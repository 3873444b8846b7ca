// A team's reductions of a slice, whose elements `term` gives by their numbers.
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
    for (long i = is_short ? 0 : team.rank(); i < count; i += is_short ? 1 : team.size()) {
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

template <class T>
struct Found {
    T value;
    long index;
};

// A NaN beats all others, and the first of equals wins.
template <bool IS_LEAST, class T>
GN_INLINE Found<T> better(Found<T> a, Found<T> b, bool is_later) {
    const auto beats = [](T x, T y) {
        return !(IS_LEAST ? x >= y : x <= y) && y == y;
    };
    return beats(b.value, a.value) || (!is_later && b.index < a.index && !beats(a.value, b.value))
               ? b
               : a;
}

template <bool IS_LEAST, int THREADS, class T, class Term>
GN_INLINE long gn_search(Team<THREADS> &team, long count, T worst, const Term &term) {
    const auto found = [&](long i) GN_LAMBDA {
        return Found<T>{term(i), i};
    };
    const auto merge = [](Found<T> a, Found<T> b) {
        return better<IS_LEAST>(a, b, THREADS == 1);
    };
    return fold(team, count, Found<T>{worst, 0}, found, merge).index;
}

// Merges states that come one after another, as order.h's tree does.
template <class State>
struct Tree {
    State waiting[40];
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

// In the order of portable/order.h. A thread takes a lane, and the lanes that a warp or a block
// takes at once are a subtree. So are all those of one block of the grid.
template <int THREADS, class State, class Add, class Merge>
GN_INLINE State in_order(Team<THREADS> &team, long count, long inner, State nothing, const Add &add,
                         const Merge &merge) {
    constexpr int WIDTH = THREADS < GN_BLOCK ? THREADS : GN_BLOCK;
    State state = nothing;
    if (count <= GN_SHORT_SEQUENCE) {
        for (long i = 0; i < count; i++) {
            state = add(state, i);
        }
        return state;
    }
    const long lanes = gn_lanes(count, inner);
    const int shift = __ffs(static_cast<int>(lanes)) - 1;
    const long all_lanes = (((count - 1) >> shift) / GN_LANE_DEPTH + 1) << shift;
    const long subtrees = gn_ceil_div(all_lanes, WIDTH);
    const bool is_spread = THREADS == GN_GRID && subtrees > 1;
    long own = is_spread ? 1 : subtrees;
    while (is_spread && own * gridDim.x < subtrees) {
        own *= 2;
    }
    const long first = is_spread ? own * blockIdx.x : 0;
    const long end = gn_min(first + own, subtrees);
    Team<WIDTH> part(team.batch);
    Tree<State> tree;
    team.note_width(all_lanes);
    for (long subtree = first; subtree < end; subtree++) {
        const long lane = subtree * WIDTH + part.rank();
        const long leaf = (lane >> shift << shift) * GN_LANE_DEPTH;
        const long stop = gn_min(leaf + lanes * GN_LANE_DEPTH, count);
        state = nothing;
        for (long i = leaf + (lane & (lanes - 1)); i < stop; i += lanes) {
            state = add(state, i);
        }
        state = part.merged(state, nothing, merge);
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
    const auto add = [&](T total, long i) GN_LAMBDA {
        return total + term(i);
    };
    return in_order(team, count, inner, T(0), add, [](T a, T b) { return a + b; });
}

template <int THREADS, class Term>
GN_INLINE double gn_spread(Team<THREADS> &team, long count, double ddof, const Term &term) {
    const auto add = [&](gn_moments moments, long i) GN_LAMBDA {
        return gn_moments_add(moments, term(i), false);
    };
    gn_state state;
    state.moments = in_order(team, count, 1, gn_moments{0, 0, 0, 0}, add,
                             [](gn_moments a, gn_moments b) { return gn_moments_merge(a, b); });
    return gn_variance(GN_MOMENTS, state, count, ddof);
}

// Puts the numbers of the terms that are true in order, and returns how many there are. Each warp
// counts a piece, and then goes over it again.
template <int THREADS, class Term>
GN_INLINE long gn_compact(Team<THREADS> &team, long count, char *numbers, const Term &term) {
    long *found = reinterpret_cast<long *>(numbers);
    long total = 0;
    if constexpr (THREADS == 1) {
        for (long i = 0; i < count; i++) {
            found[total] = i;
            total += term(i);
        }
    } else {
        const unsigned lane = threadIdx.x % WARP;
        const long warp =
            (THREADS == GN_GRID ? blockIdx.x * GN_BLOCK + threadIdx.x : team.rank()) / WARP;
        const long piece = gn_ceil_div(count, team.size()) * WARP;
        const long end = gn_min(count, (warp + 1) * piece);
        long place = 0;
        team.note_width(count);
        for (int turn = THREADS == WARP; turn < 2; turn++) {
            for (long i = warp * piece + lane; i - lane < end; i += WARP) {
                const unsigned votes = __ballot_sync(GN_ALL_LANES, i < end && term(i));
                if (turn && votes >> lane & 1) {
                    found[place + __popc(votes & ((1U << lane) - 1))] = i;
                }
                place += __popc(votes);
            }
            if (turn) {
                return THREADS == WARP ? place : total;
            }
            __syncthreads();
            if (lane == 0) {
                *words_of_warp(threadIdx.x / WARP) = place;
            }
            __syncthreads();
            place = 0;
            for (unsigned other = 0; other < GN_WARPS; other++) {
                place += other < threadIdx.x / WARP ? *words_of_warp(other) : 0;
                total += *words_of_warp(other);
            }
            if (THREADS == GN_GRID && gridDim.x > 1) {
                const auto partials = team.batch.memory->partials[team.batch.barriers & 1];
                if (threadIdx.x == 0) {
                    *partials[blockIdx.x] = total;
                }
                team.batch.meet_other_blocks(false);
                long before = 0;
                total = 0;
                for (unsigned other = threadIdx.x; other < gridDim.x; other += GN_BLOCK) {
                    before += other < blockIdx.x ? *partials[other] : 0;
                    total += *partials[other];
                }
                Team<GN_BLOCK> block(team.batch);
                place += block.sum(before);
                total = block.sum(total);
            }
        }
    }
    return total;
}
