// Loops over many reducer states at once.
#pragma once

#include "core/jobs.h"
#include "cpu/tile.h"

_Static_assert(sizeof(gn_states) == sizeof(uint64_t[GN_STATE_WORDS][GN_PLANE]), "a plane a word");

GN_INLINE gn_state gn_state_at(gn_reducer reducer, const gn_states *states, int64_t slot) {
    const int words = gn_state_words(reducer);
    gn_state state;
    state.words[0] = states->word[0][slot];
    state.words[1] = words > 1 ? states->word[1][slot] : 0;
    state.words[2] = words > 2 ? states->word[2][slot] : 0;
    state.words[3] = words > 3 ? states->word[3][slot] : 0;
    return state;
}

// Spelled out, like gn_state_at, because a loop would keep the state in memory.
GN_INLINE void gn_state_put(gn_reducer reducer, gn_states *states, int64_t slot, gn_state state) {
    const int words = gn_state_words(reducer);
    states->word[0][slot] = state.words[0];
    if (words > 1) {
        states->word[1][slot] = state.words[1];
    }
    if (words > 2) {
        states->word[2][slot] = state.words[2];
    }
    if (words > 3) {
        states->word[3][slot] = state.words[3];
    }
}

// Merges each of `right` into the same slot of `left`.
void gn_states_merge(gn_reducer reducer, gn_states *left, const gn_states *right, int64_t count);

// `from` holds `2 * pairs` rows of `width` states. Row `i` of `to` becomes the merge of rows `2i`
// and `2i + 1`.
void gn_states_merge_neighbours(gn_reducer reducer, gn_states *to, const gn_states *from,
                                int64_t pairs, int64_t width);

// Writes the statistic of each state, in the dtype that gn_finished_dtype names.
void gn_states_finish(const gn_reduction *reduction, gn_statistic statistic,
                      const gn_states *states, int64_t count, int64_t length, char *results);

bool gn_states_found_only_nan(gn_reducer reducer, const gn_states *states, int64_t count);
