// Adaptive integration over the unit cube: what is done to one region, and to one tile of them.
// csrc/core/cubature.c decides which tiles there are, and gpunum/_integrate/rules.py makes the
// rule.
//
// A region is its centre, its half-widths and a gn_share for each part. In each round a tile's
// regions are copied to their next place. One that is halved leaves its lower half there, and its
// upper half after the last of the copies.
#pragma once

#include "portable/integral.h"

enum {
    GN_MOST_DIMENSIONS = 10,
    GN_LARGEST_TILE = 128,
    GN_COLUMNS_AT_ONCE = 8, // the table's rows are padded to a multiple
    // The rule's columns: the integral, two null rules, and then two null rules for each axis.
    GN_AXIS_COLUMNS = 3,
};

typedef struct {
    // The nodes in [-1, 1], axis by axis; their weights, node by node; and the first regions.
    const double *table;
    int64_t dimensions;
    int64_t nodes;
    int64_t inner_nodes; // the rest lie on the faces, and serve only the null rules
    int64_t first_regions;
} gn_rule;

typedef struct {
    double value;
    double error;
    double magnitude;
    double axis; // along which halving would help; or -1
} gn_share;

typedef struct {
    int64_t source; // where its regions are; or, for the rule's first ones, -1 less their place
    int64_t target;
    int32_t count;
    int32_t member;                  // of the batch's group
    double threshold[GN_MOST_PARTS]; // the error from which a region is halved; NaN for never
} gn_tile_order;

// One for each part.
typedef struct {
    double value;
    double error;
    double magnitude;
    double rough_error; // of the regions that can be halved
    double worst;       // of those errors; -1 if there are none
    int64_t count;
} gn_tile_tally;

GN_INLINE int64_t gn_rule_columns(int64_t dimensions) {
    return gn_ceil_div(GN_AXIS_COLUMNS + 2 * dimensions, GN_COLUMNS_AT_ONCE) * GN_COLUMNS_AT_ONCE;
}

GN_INLINE const double *gn_rule_weights(const gn_rule *rule) {
    return rule->table + rule->nodes * rule->dimensions;
}

GN_INLINE int64_t gn_rule_length(const gn_rule *rule) {
    return rule->nodes * (rule->dimensions + gn_rule_columns(rule->dimensions)) +
           rule->first_regions * 2 * rule->dimensions;
}

// In doubles.
GN_INLINE int64_t gn_region_length(int64_t dimensions, int64_t parts) {
    return 2 * dimensions + parts * (int64_t)(sizeof(gn_share) / sizeof(double));
}

GN_INLINE void gn_first_region(const gn_rule *rule, int64_t number, double *region) {
    const int64_t length = 2 * rule->dimensions;
    const double *first = rule->table + gn_rule_length(rule) - rule->first_regions * length;
    for (int64_t i = 0; i < length; i++) {
        region[i] = first[number * length + i];
    }
}

// The axis of the part that most exceeds its threshold; or -1.
GN_INLINE int gn_axis_to_halve(const double *region, int dimensions, int parts,
                               const double *threshold) {
    const gn_share *share = (const gn_share *)(region + 2L * dimensions);
    int chosen = -1;
    for (int part = 0; part < parts; part++) {
        const bool exceeds = share[part].axis >= 0 && share[part].error >= threshold[part];
        if (exceeds && (chosen < 0 || share[part].error * threshold[chosen] >
                                          share[chosen].error * threshold[part])) {
            chosen = part;
        }
    }
    return chosen < 0 ? -1 : (int)share[chosen].axis;
}

GN_INLINE void gn_halve_region(double *lower, double *upper, int dimensions, int axis) {
    const double half = lower[dimensions + axis] / 2;
    lower[dimensions + axis] = half;
    for (int i = 0; i < 2 * dimensions; i++) {
        upper[i] = lower[i];
    }
    lower[axis] -= half;
    upper[axis] += half;
}

// A face may lie on a singularity, or so far out that the integrand overflows.
GN_INLINE double gn_node_value(const gn_rule *rule, int64_t node, double f) {
    return node < rule->inner_nodes || gn_is_finite(f) ? f : 0;
}

// `sums` has each column's weighted sum, and `magnitude` that of the first with all signs dropped.
GN_INLINE gn_share gn_judge_region(const double *region, int dimensions, const double *sums,
                                   double magnitude) {
    const double *half = region + dimensions;
    const double rounding = 0x1p-47 * magnitude;
    double volume = 1;
    double error = fabs(sums[1]) + fabs(sums[2]);
    // If no axis accounts for the error, the widest is halved.
    const double telling = fmax(rounding, error / 64);
    double worst = -1;
    double widest = 0;
    int chosen = 0;
    GN_UNROLL
    for (int axis = 0; axis < dimensions; axis++) {
        const double *own = &sums[GN_AXIS_COLUMNS + 2 * axis];
        const double along = fabs(own[0]) + fabs(own[1]);
        const double rank = along > telling ? along : 0;
        if (rank > worst || (rank == worst && half[axis] > widest)) {
            worst = rank;
            widest = half[axis];
            chosen = axis;
        }
        error += along;
        volume *= 2 * half[axis];
    }
    const bool is_narrow = widest < fmax(0x1p-46 * fabs(region[chosen]), 0x1p-200);
    const bool is_settled = is_narrow || error < rounding;
    const gn_share share = {sums[0] * volume, (error + 0x1p-51 * magnitude) * volume,
                            magnitude * volume, is_settled ? -1.0 : chosen};
    return share;
}

GN_INLINE void gn_add_tally(gn_tile_tally *total, const gn_tile_tally *more) {
    total->value += more->value;
    total->error += more->error;
    total->magnitude += more->magnitude;
    total->rough_error += more->rough_error;
    total->worst = more->worst > total->worst ? more->worst : total->worst;
    total->count += more->count;
}

GN_INLINE gn_tile_tally gn_tally_regions(const double *regions, int count, int dimensions,
                                         int parts, int part) {
    gn_tile_tally total = {0, 0, 0, 0, -1, 0};
    for (int i = 0; i < count; i++) {
        const double *region = regions + i * gn_region_length(dimensions, parts);
        const gn_share share = ((const gn_share *)(region + 2L * dimensions))[part];
        const bool is_rough = share.axis >= 0;
        const gn_tile_tally one = {share.value,
                                   share.error,
                                   share.magnitude,
                                   is_rough ? share.error : 0,
                                   is_rough ? share.error : -1,
                                   1};
        gn_add_tally(&total, &one);
    }
    return total;
}
