// A chain's loop. It is included by a file for each SIMD level, which first defines `vector`,
// TARGET, and the functions that need that level's own instructions.
#pragma once

#include "core/formula.h"

enum {
    BLOCK_VECTORS = 8, // enough work to hide the choice of the next link
    SHORT_BLOCK_VECTORS = 2,
};

typedef float floats __attribute__((vector_size(sizeof(vector))));
typedef double doubles __attribute__((vector_size(sizeof(vector))));

// Where a chain is in its strip.
typedef struct {
    gn_dtype dtype;
    char *const *place;
    uint64_t repeated;
    int64_t offset; // bytes
    int64_t left;
    int vectors;
    bool is_partial;
} block;

TARGET GN_INLINE vector spread(gn_dtype dtype, const char *value) {
    return dtype == GN_FLOAT32 ? spread_float(gn_float_of(gn_load(dtype, value)))
                               : spread_double(gn_double_of(gn_load(dtype, value)));
}

TARGET GN_INLINE vector combine(gn_dtype dtype, gn_link_op op, vector a, vector b) {
    const bool is_float32 = dtype == GN_FLOAT32;
    const vector sign = is_float32 ? spread_float(-0.0F) : spread_double(-0.0);
    switch (op) {
    case GN_LINK_ADD:
        return is_float32 ? (vector)((floats)a + (floats)b) : (vector)((doubles)a + (doubles)b);
    case GN_LINK_SUBTRACT:
        return is_float32 ? (vector)((floats)a - (floats)b) : (vector)((doubles)a - (doubles)b);
    case GN_LINK_SUBTRACT_FROM:
        return is_float32 ? (vector)((floats)b - (floats)a) : (vector)((doubles)b - (doubles)a);
    case GN_LINK_MULTIPLY:
        return is_float32 ? (vector)((floats)a * (floats)b) : (vector)((doubles)a * (doubles)b);
    case GN_LINK_DIVIDE:
        return is_float32 ? (vector)((floats)a / (floats)b) : (vector)((doubles)a / (doubles)b);
    case GN_LINK_DIVIDE_INTO:
        return is_float32 ? (vector)((floats)b / (floats)a) : (vector)((doubles)b / (doubles)a);
    case GN_LINK_SQUARE:
        return is_float32 ? (vector)((floats)a * (floats)a) : (vector)((doubles)a * (doubles)a);
    case GN_LINK_ROOT:
        return square_root(dtype, a);
    case GN_LINK_NEGATE:
        return a ^ sign;
    case GN_LINK_ABSOLUTE:
        return a & ~sign;
    default:
        return b;
    }
}

TARGET GN_INLINE void apply_alone(gn_link_op op, const block *at, vector *accumulator) {
#pragma GCC unroll BLOCK_VECTORS
    for (int i = 0; i < at->vectors; i++) {
        accumulator[i] = combine(at->dtype, op, accumulator[i], accumulator[i]);
    }
}

TARGET GN_INLINE void apply(gn_link_op op, const gn_link *link, const block *at,
                            vector *accumulator) {
    const char *operand = at->place[link->place];
    if (link->is_uniform || link->input & at->repeated) {
        const vector same = spread(at->dtype, operand);
#pragma GCC unroll BLOCK_VECTORS
        for (int i = 0; i < at->vectors; i++) {
            accumulator[i] = combine(at->dtype, op, accumulator[i], same);
        }
        return;
    }
#pragma GCC unroll BLOCK_VECTORS
    for (int i = 0; i < at->vectors; i++) {
        const int64_t skipped = i * (int64_t)sizeof(vector);
        const char *address = operand + at->offset + skipped;
        const vector next = at->is_partial ? load_part(address, at->left - skipped) : load(address);
        accumulator[i] = combine(at->dtype, op, accumulator[i], next);
    }
}

// The product is rounded before it is added.
TARGET GN_INLINE void apply_product(gn_link_op op, const gn_link *factors, const block *at,
                                    vector *accumulator) {
    vector product[BLOCK_VECTORS] = {{0}};
    apply(GN_LINK_LOAD, &factors[0], at, product);
    apply(GN_LINK_MULTIPLY, &factors[1], at, product);
#pragma GCC unroll BLOCK_VECTORS
    for (int i = 0; i < at->vectors; i++) {
        accumulator[i] = combine(at->dtype, op, accumulator[i], product[i]);
    }
}

TARGET GN_INLINE void store_block(const gn_link *link, const block *at, const vector *accumulator) {
    char *result = at->place[link->place] + at->offset;
#pragma GCC unroll BLOCK_VECTORS
    for (int i = 0; i < at->vectors; i++) {
        const int64_t skipped = i * (int64_t)sizeof(vector);
        if (at->is_partial) {
            store_part(result + skipped, at->left - skipped, accumulator[i]);
        } else {
            store(result + skipped, accumulator[i]);
        }
    }
}

// Each case names its operation as a constant, so that the choice is made once for the whole block.
TARGET GN_INLINE void run_block(const gn_link *link, const gn_link *end, const block *at) {
    vector accumulator[BLOCK_VECTORS] = {{0}};
    for (; link < end; link++) {
        switch (link->op) {
        case GN_LINK_LOAD:
            apply(GN_LINK_LOAD, link, at, accumulator);
            break;
        case GN_LINK_ADD:
            apply(GN_LINK_ADD, link, at, accumulator);
            break;
        case GN_LINK_SUBTRACT:
            apply(GN_LINK_SUBTRACT, link, at, accumulator);
            break;
        case GN_LINK_SUBTRACT_FROM:
            apply(GN_LINK_SUBTRACT_FROM, link, at, accumulator);
            break;
        case GN_LINK_MULTIPLY:
            apply(GN_LINK_MULTIPLY, link, at, accumulator);
            break;
        case GN_LINK_DIVIDE:
            apply(GN_LINK_DIVIDE, link, at, accumulator);
            break;
        case GN_LINK_DIVIDE_INTO:
            apply(GN_LINK_DIVIDE_INTO, link, at, accumulator);
            break;
        case GN_LINK_SQUARE:
            apply_alone(GN_LINK_SQUARE, at, accumulator);
            break;
        case GN_LINK_ROOT:
            apply_alone(GN_LINK_ROOT, at, accumulator);
            break;
        case GN_LINK_NEGATE:
            apply_alone(GN_LINK_NEGATE, at, accumulator);
            break;
        case GN_LINK_ABSOLUTE:
            apply_alone(GN_LINK_ABSOLUTE, at, accumulator);
            break;
        case GN_LINK_ADD_PRODUCT:
            apply_product(GN_LINK_ADD, link++, at, accumulator);
            break;
        case GN_LINK_SUBTRACT_PRODUCT:
            apply_product(GN_LINK_SUBTRACT, link++, at, accumulator);
            break;
        default:
            store_block(link, at, accumulator);
        }
    }
}

TARGET GN_INLINE void run_typed(gn_dtype dtype, const gn_tape_entry *entry, char *const *place,
                                uint64_t repeated, int64_t count) {
    const gn_link *first = entry->link;
    const gn_link *end = first + entry->links;
    const int64_t bytes = count * gn_dtype_size(dtype);
    const int64_t size = sizeof(vector);
    block at = {dtype, place, repeated, 0, bytes, BLOCK_VECTORS, false};
    for (; at.left >= BLOCK_VECTORS * size; at.left -= BLOCK_VECTORS * size) {
        run_block(first, end, &at);
        at.offset += BLOCK_VECTORS * size;
    }
    at.is_partial = true;
    if (at.left > SHORT_BLOCK_VECTORS * size) {
        run_block(first, end, &at);
    } else if (at.left > 0) {
        at.vectors = SHORT_BLOCK_VECTORS;
        run_block(first, end, &at);
    }
}

TARGET GN_INLINE void run_chain(const gn_tape_entry *entry, char *const *place, uint64_t repeated,
                                int64_t count) {
    if (entry->dtype[0] == GN_FLOAT32) {
        run_typed(GN_FLOAT32, entry, place, repeated, count);
    } else {
        run_typed(GN_FLOAT64, entry, place, repeated, count);
    }
}
