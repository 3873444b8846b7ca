// What a scan accumulates. order.h gives the order.
#pragma once

#include "portable/dtype.h"
#include "portable/order.h"
#include "portable/scaled.h"

typedef enum {
    GN_SCAN_SUM,
    GN_SCAN_PRODUCT,
    GN_SCAN_MAXIMUM,
    GN_SCAN_MINIMUM,
} gn_scan_op;

// An integer, or a double. Only a product of floats has an exponent apart.
typedef struct {
    gn_bits value;
    int64_t exponent;
} gn_running;

// Of one sequence: the totals of its chunks so far, and of the leaves so far in the next.
typedef struct {
    gn_running chunks;
    gn_running leaves;
} gn_scan_carry;

// What one chunk tells the later ones; see scan/chain.cuh.
typedef struct {
    uint64_t words[4];
} gn_scan_link;

typedef struct {
    gn_scan_link *links; // a counter, and then each sequence's chunks; or NULL
    gn_running *carries; // for sequences that come in several pieces; or NULL
    int64_t all_inner;   // the inner indices of all pieces
    int64_t chunks;      // in this piece
    int64_t goes_on;     // it is not the first of its sequences
} gn_scan_pass;

GN_INLINE bool gn_can_scan(gn_dtype dtype) {
    return gn_is_float(dtype) || dtype == GN_INT32 || dtype == GN_INT64;
}

GN_INLINE gn_running gn_scan_of(gn_dtype dtype, gn_bits element) {
    const gn_running running = {
        gn_is_float(dtype) ? gn_cast(dtype, GN_FLOAT64, element) : gn_wrap(dtype, element), 0};
    return running;
}

// It changes nothing that it is joined with, not even the sign of a zero.
GN_INLINE gn_running gn_scan_start(gn_scan_op op, gn_dtype dtype) {
    const bool is_float = gn_is_float(dtype);
    gn_running start = {is_float ? 1ULL << 63 : 0, 0};
    if (op == GN_SCAN_PRODUCT) {
        start.value = is_float ? gn_double_bits(1) : 1;
    } else if (op == GN_SCAN_MAXIMUM) {
        start.value = is_float ? gn_double_bits(-GN_INFINITY) : 1ULL << 63;
    } else if (op == GN_SCAN_MINIMUM) {
        start.value = is_float ? gn_double_bits(GN_INFINITY) : INT64_MAX;
    }
    return start;
}

GN_INLINE gn_running gn_scan_join_floats(gn_scan_op op, gn_running a, gn_running b) {
    const double x = gn_double_of(a.value);
    const double y = gn_double_of(b.value);
    gn_running joined = {gn_double_bits(x + y), 0};
    if (op == GN_SCAN_PRODUCT) {
        const gn_scaled left = {x, a.exponent};
        const gn_scaled right = gn_scaled_split(y);
        const gn_scaled product = gn_scaled_merge(left, right);
        joined.value = gn_double_bits(product.mantissa);
        joined.exponent = product.exponent + b.exponent;
    } else if (op != GN_SCAN_SUM) {
        joined.value = (op == GN_SCAN_MAXIMUM ? x > y : x < y) || x != x ? a.value : b.value;
    }
    return joined;
}

// `a` comes first, and begins with gn_scan_start.
GN_INLINE gn_running gn_scan_join(gn_scan_op op, gn_dtype dtype, gn_running a, gn_running b) {
    if (gn_is_float(dtype)) {
        return gn_scan_join_floats(op, a, b);
    }
    gn_running joined = {op == GN_SCAN_SUM ? a.value + b.value : a.value * b.value, 0};
    if (op == GN_SCAN_MAXIMUM || op == GN_SCAN_MINIMUM) {
        joined.value =
            ((int64_t)a.value > (int64_t)b.value) == (op == GN_SCAN_MAXIMUM) ? a.value : b.value;
    }
    return joined;
}

// `runs` and `elements` are the totals so far within the leaf and within the run.
GN_INLINE gn_bits gn_scan_result(gn_scan_op op, gn_dtype dtype, gn_scan_carry carry,
                                 gn_running runs, gn_running elements) {
    const gn_running in_leaf = gn_scan_join(op, dtype, runs, elements);
    const gn_running all =
        gn_scan_join(op, dtype, carry.chunks, gn_scan_join(op, dtype, carry.leaves, in_leaf));
    if (!gn_is_float(dtype)) {
        return all.value;
    }
    const gn_scaled scaled = {gn_double_of(all.value), all.exponent};
    return gn_cast(GN_FLOAT64, dtype,
                   op == GN_SCAN_PRODUCT ? gn_double_bits(gn_scaled_value(scaled)) : all.value);
}
