#include "cpu/states.h"

#include "cpu/simd.h"

// Calls `body(reducer, ...)` with a constant that stands for every reducer that merges alike.
#define WITH_CONSTANT_MERGER(reducer, body, ...)                                                   \
    ((reducer) == GN_FLOAT_SUM         ? body(GN_FLOAT_SUM, __VA_ARGS__)                           \
     : (reducer) == GN_NAN_SUM         ? body(GN_NAN_SUM, __VA_ARGS__)                             \
     : (reducer) == GN_FLOAT_PRODUCT   ? body(GN_FLOAT_PRODUCT, __VA_ARGS__)                       \
     : !gn_is_exact(reducer)           ? body(GN_MOMENTS, __VA_ARGS__)                             \
     : (reducer) == GN_INTEGER_PRODUCT ? body(GN_INTEGER_PRODUCT, __VA_ARGS__)                     \
     : (reducer) == GN_INTEGER_MOMENTS ? body(GN_INTEGER_MOMENTS, __VA_ARGS__)                     \
     : gn_state_words(reducer) == 1    ? body(GN_INTEGER_SUM, __VA_ARGS__)                         \
     : !gn_is_search(reducer)          ? body(GN_RANGE, __VA_ARGS__)                               \
     : !gn_skips_nan(reducer)          ? body(GN_ARGMIN, __VA_ARGS__)                              \
                                       : body(GN_NAN_ARGMIN, __VA_ARGS__))

GN_INLINE void merge_slots(gn_reducer reducer, gn_states *restrict left,
                           const gn_states *restrict right, int64_t count) {
    for (int64_t slot = 0; slot < count; slot++) {
        const gn_state merged =
            gn_merge(reducer, gn_state_at(reducer, left, slot), gn_state_at(reducer, right, slot));
        gn_state_put(reducer, left, slot, merged);
    }
}

GN_INLINE void merge_rows(gn_reducer reducer, gn_states *restrict to,
                          const gn_states *restrict from, int64_t pairs, int64_t width) {
    for (int64_t pair = 0; pair < pairs; pair++) {
        for (int64_t i = 0; i < width; i++) {
            const int64_t left = 2 * pair * width + i;
            const gn_state merged = gn_merge(reducer, gn_state_at(reducer, from, left),
                                             gn_state_at(reducer, from, left + width));
            gn_state_put(reducer, to, pair * width + i, merged);
        }
    }
}

GN_INLINE void merge_any_rows(gn_reducer reducer, gn_states *to, const gn_states *from,
                              int64_t pairs, int64_t width) {
    if (width == 1) {
        merge_rows(reducer, to, from, pairs, 1); // vectorises over the pairs
    } else {
        merge_rows(reducer, to, from, pairs, width);
    }
}

GN_PER_SIMD_LEVEL(merge,
                  (gn_reducer reducer, gn_states *left, const gn_states *right, int64_t count),
                  WITH_CONSTANT_MERGER(reducer, merge_slots, left, right, count));

GN_PER_SIMD_LEVEL(merge_neighbours,
                  (gn_reducer reducer, gn_states *to, const gn_states *from, int64_t pairs,
                   int64_t width),
                  WITH_CONSTANT_MERGER(reducer, merge_any_rows, to, from, pairs, width));

void gn_states_merge(gn_reducer reducer, gn_states *left, const gn_states *right, int64_t count) {
    merge[gn_simd_level](reducer, left, right, count);
}

void gn_states_merge_neighbours(gn_reducer reducer, gn_states *to, const gn_states *from,
                                int64_t pairs, int64_t width) {
    merge_neighbours[gn_simd_level](reducer, to, from, pairs, width);
}

void gn_states_finish(const gn_reduction *reduction, gn_statistic statistic,
                      const gn_states *states, int64_t count, int64_t length, char *results) {
    const gn_reduction how = *reduction;
    if (statistic == GN_TOTAL && how.reducer != GN_FLOAT_PRODUCT) {
        memcpy(results, states->word[0], (size_t)count * sizeof(gn_bits)); // it is the first word
        return;
    }
    for (int64_t slot = 0; slot < count; slot++) {
        const gn_state state = gn_state_at(how.reducer, states, slot);
        gn_store(
            GN_UINT64, results + slot * 8,
            gn_finish(how.reducer, statistic, how.element, how.result, state, length, how.ddof));
    }
}

bool gn_states_found_only_nan(gn_reducer reducer, const gn_states *states, int64_t count) {
    bool found = false;
    for (int64_t slot = 0; gn_is_search(reducer) && slot < count; slot++) {
        found = found || gn_found_only_nan(reducer, gn_state_at(reducer, states, slot));
    }
    return found;
}
