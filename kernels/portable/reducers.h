// The reducers: how each starts, takes one element, and merges with its right-hand neighbour.
// Merging with a fresh state must not change the result: the GPU pads its trees that way.
#pragma once

#include "portable/keys.h"
#include "portable/moments.h"
#include "portable/scaled.h"

typedef enum {
    // These round, so they follow order.h.
    GN_FLOAT_SUM,
    GN_NAN_SUM,
    GN_FLOAT_PRODUCT,
    GN_MOMENTS,
    GN_NAN_MOMENTS,
    // These are exact, so any order will do.
    GN_INTEGER_SUM,
    GN_INTEGER_PRODUCT,
    GN_INTEGER_MOMENTS,
    GN_NONZERO_COUNT,
    GN_RANGE,
    GN_NAN_RANGE,
    GN_ARGMIN,
    GN_ARGMAX,
    GN_NAN_ARGMIN,
    GN_NAN_ARGMAX,
} gn_reducer;

enum {
    GN_REDUCERS = GN_NAN_ARGMAX + 1,
    GN_STATE_WORDS = 4
};

// Code that only stores or moves a state copies its first gn_state_words() words.
typedef union {
    uint64_t words[GN_STATE_WORDS];
    uint64_t integer;
    struct {
        double sum;
        double count; // GN_NAN_SUM only
    } total;
    gn_scaled product;
    gn_moments moments;
    gn_powers powers;
    struct {
        int64_t low;
        int64_t high;
    } range;
    struct {
        int64_t key;
        int64_t position; // INT64_MAX until an element beats the highest key
        int64_t numbers;  // nonzero once something other than NaN was seen
    } best;
} gn_state;

GN_INLINE bool gn_is_exact(gn_reducer reducer) {
    return reducer >= GN_INTEGER_SUM;
}

GN_INLINE bool gn_is_search(gn_reducer reducer) {
    return reducer >= GN_ARGMIN;
}

GN_INLINE bool gn_skips_nan(gn_reducer reducer) {
    return reducer == GN_NAN_SUM || reducer == GN_NAN_MOMENTS || reducer == GN_NAN_RANGE ||
           reducer == GN_NAN_ARGMIN || reducer == GN_NAN_ARGMAX;
}

GN_INLINE int gn_state_words(gn_reducer reducer) {
    switch (reducer) {
    case GN_FLOAT_SUM:
    case GN_INTEGER_SUM:
    case GN_INTEGER_PRODUCT:
    case GN_NONZERO_COUNT:
        return 1;
    case GN_NAN_ARGMIN:
    case GN_NAN_ARGMAX:
        return 3;
    case GN_MOMENTS:
    case GN_NAN_MOMENTS:
        return 4;
    default:
        return 2;
    }
}

GN_INLINE gn_state gn_start(gn_reducer reducer, gn_dtype dtype) {
    gn_state state = {{0, 0, 0, 0}};
    if (reducer == GN_FLOAT_PRODUCT) {
        state.product.mantissa = 1;
    } else if (reducer == GN_INTEGER_PRODUCT) {
        state.integer = 1;
    } else if (reducer == GN_RANGE || reducer == GN_NAN_RANGE) {
        state.range.low = gn_key_highest(dtype);
        state.range.high = ~gn_key_highest(dtype);
    } else if (gn_is_search(reducer)) {
        state.best.key = gn_key_highest(dtype);
        state.best.position = INT64_MAX;
    }
    return state;
}

GN_INLINE int64_t gn_reducer_key(gn_reducer reducer, gn_dtype dtype, gn_bits element) {
    if (!gn_is_search(reducer)) {
        return gn_key(dtype, element);
    }
    const bool largest = reducer == GN_ARGMAX || reducer == GN_NAN_ARGMAX;
    return gn_search_key(dtype, element, largest, gn_skips_nan(reducer));
}

// Positions must rise from one call to the next; only searches use them.
GN_INLINE gn_state gn_add(gn_reducer reducer, gn_dtype dtype, gn_state state, gn_bits element,
                          int64_t position) {
    const bool skip = gn_skips_nan(reducer) && gn_is_nan(dtype, element);
    const double real = gn_to_double(dtype, element);
    const int64_t key = gn_reducer_key(reducer, dtype, element);
    switch (reducer) {
    case GN_FLOAT_SUM:
        state.total.sum += real;
        break;
    case GN_NAN_SUM:
        state.total.sum += skip ? 0 : real;
        state.total.count += skip ? 0 : 1;
        break;
    case GN_FLOAT_PRODUCT:
        state.product = gn_scaled_times(state.product, real);
        break;
    case GN_MOMENTS:
    case GN_NAN_MOMENTS:
        state.moments = gn_moments_add(state.moments, real, skip);
        break;
    case GN_INTEGER_SUM:
        state.integer += element;
        break;
    case GN_INTEGER_MOMENTS:
        state.powers = gn_powers_add(state.powers, (int32_t)element);
        break;
    case GN_INTEGER_PRODUCT:
        state.integer *= element;
        break;
    case GN_NONZERO_COUNT:
        state.integer += gn_is_nonzero(dtype, element);
        break;
    case GN_RANGE:
    case GN_NAN_RANGE: {
        const int64_t low = gn_key_select(dtype, skip, gn_key_highest(dtype), key);
        const int64_t high = gn_key_select(dtype, skip, ~gn_key_highest(dtype), key);
        const bool lower = gn_key_less(dtype, low, state.range.low);
        const bool higher = gn_key_less(dtype, state.range.high, high);
        state.range.low = gn_key_select(dtype, lower, low, state.range.low);
        state.range.high = gn_key_select(dtype, higher, high, state.range.high);
        break;
    }
    default: {
        const bool better = gn_key_less(dtype, key, state.best.key);
        state.best.key = gn_key_select(dtype, better, key, state.best.key);
        state.best.position = better ? position : state.best.position;
        state.best.numbers |= !skip;
    }
    }
    return state;
}

GN_INLINE gn_state gn_merge(gn_reducer reducer, gn_state left, gn_state right) {
    switch (reducer) {
    case GN_FLOAT_SUM:
    case GN_NAN_SUM:
        left.total.sum += right.total.sum;
        left.total.count += right.total.count;
        break;
    case GN_FLOAT_PRODUCT:
        left.product = gn_scaled_merge(left.product, right.product);
        break;
    case GN_MOMENTS:
    case GN_NAN_MOMENTS:
        left.moments = gn_moments_merge(left.moments, right.moments);
        break;
    case GN_INTEGER_SUM:
    case GN_NONZERO_COUNT:
        left.integer += right.integer;
        break;
    case GN_INTEGER_MOMENTS:
        left.powers.sum += right.powers.sum;
        left.powers.squares += right.powers.squares;
        break;
    case GN_INTEGER_PRODUCT:
        left.integer *= right.integer;
        break;
    case GN_RANGE:
    case GN_NAN_RANGE:
        left.range.low = gn_min(left.range.low, right.range.low);
        left.range.high = gn_max(left.range.high, right.range.high);
        break;
    default: {
        const int64_t first = gn_min(left.best.position, right.best.position);
        const int64_t winner =
            right.best.key < left.best.key ? right.best.position : left.best.position;
        left.best.position = right.best.key == left.best.key ? first : winner;
        left.best.key = gn_min(left.best.key, right.best.key);
        left.best.numbers |= right.best.numbers;
    }
    }
    return left;
}
