// What lies beyond the last panel at an open edge.
//
// An open panel is halved again and again, and each halving leaves a ring behind. At a singularity
// like a power or a logarithm, the rings' integrals are sums of geometric series, whose limit
// Wynn's epsilon algorithm finds. Early rings give the best limit, because rounding of the points
// spoils the late ones; but it is believed only if the late ones agree. So 1/sqrt(1 + 1e-10 - x) is
// not taken for 1/sqrt(1 - x).
#pragma once

#include "portable/kronrod.h"

enum {
    GN_RINGS = 64,      // the last ones are used
    GN_TAIL_ORDERS = 5, // series that the algorithm removes
};

typedef struct {
    double value;
    double error;
} gn_estimate;

// Two neighbouring columns of the epsilon table.
typedef struct {
    double older[GN_RINGS];
    double newer[GN_RINGS];
} gn_epsilon_table;

typedef struct {
    int rings;
    double value[GN_RINGS];
    double magnitude[GN_RINGS];
    double noise[GN_RINGS]; // with the errors of settled panels
    double rough_error;     // those of the others
    gn_estimate plain;      // the sum of the rings and the open panel
    double noise_so_far[GN_RINGS];
    gn_epsilon_table table;
    gn_epsilon_table shaken;        // for rings that are off by their noise
    gn_estimate simplest[GN_RINGS]; // column 2, with its noise
} gn_tail;

GN_INLINE void gn_collect_tail(gn_tail *tail, bool single, const gn_panel *open,
                               const gn_panel *panels, int count) {
    tail->rings = (int)gn_min(open->ring, GN_RINGS);
    tail->rough_error = 0;
    tail->plain.value = open->value;
    tail->plain.error = open->error;
    GN_ROLLED
    for (int j = 0; j < tail->rings; j++) {
        tail->value[j] = 0;
        tail->magnitude[j] = 0;
        tail->noise[j] = 0;
    }
    GN_ROLLED
    for (const gn_panel *panel = panels; panel < panels + count; panel++) {
        const int j = panel->ring - (open->ring - tail->rings);
        if (panel->end == open->end && panel != open && j >= 0) {
            tail->value[j] += panel->value;
            tail->magnitude[j] += panel->magnitude;
            tail->noise[j] += fmax(panel->noise, panel->condition == GN_ROUGH ? 0 : panel->error);
            // A ring's edges are rounded too.
            tail->noise[j] += panel->magnitude * (gn_resolution(single, panel->low, panel->high) /
                                                  (panel->high - panel->low) / 2);
            tail->rough_error += panel->condition == GN_ROUGH ? panel->error : 0;
            tail->plain.value += panel->value;
            tail->plain.error += panel->error;
        }
    }
}

// Whether the last rings are clearly smaller than those a little before.
GN_INLINE bool gn_tail_decays(const gn_tail *tail) {
    const int last = tail->rings - 1;
    const int earlier = (int)gn_max(last - 8, 0);
    return tail->magnitude[last] + tail->noise[last] < 0.99 * tail->magnitude[earlier];
}

// An integrand that matters far out and then is suddenly zero has most likely overflowed inside, as
// x**6 / sqrt(1 + x**14) does. A far peak falls away on its near side too.
GN_INLINE bool gn_tail_breaks_off(const gn_tail *tail, double negligible) {
    int zero = tail->rings;
    while (zero > 0 && tail->magnitude[zero - 1] == 0) {
        zero--;
    }
    return zero > 8 && tail->magnitude[zero - 2] > negligible &&
           tail->magnitude[zero - 5] > 0x1p-16 * tail->magnitude[zero - 2];
}

// Columns 0 and 1: the partial sums, and the reciprocals of their steps.
GN_INLINE void gn_start_table(gn_epsilon_table *table, const gn_tail *tail, double shake) {
    double sum = 0;
    GN_ROLLED
    for (int j = 0; j + 1 < tail->rings; j++) {
        sum += tail->value[j];
        table->older[j] = sum;
        table->newer[j] = 1 / (tail->value[j + 1] + (j % 2 ? shake : -shake) * tail->noise[j + 1]);
    }
}

GN_INLINE void gn_next_column(gn_epsilon_table *table, int length) {
    GN_ROLLED
    for (int j = 0; j < length; j++) {
        const double entry = table->older[j + 1] + 1 / (table->newer[j + 1] - table->newer[j]);
        table->older[j] = table->newer[j];
        table->newer[j] = entry;
    }
}

// Entry `j` of the newest column, which uses the rings up to `j + column`, and its noise.
GN_INLINE gn_estimate gn_entry(const gn_tail *tail, int j, int column) {
    const double limit = tail->table.newer[j];
    const gn_estimate entry = {limit, tail->noise_so_far[j + column] +
                                          fabs(tail->shaken.newer[j] - limit)};
    return entry;
}

// How far from `limit` the entry certainly is.
GN_INLINE double gn_distance(gn_estimate entry, double limit) {
    return fabs(entry.value - limit) - 2 * entry.error;
}

// A law that ends just beyond the rings adds a series that grows. The higher columns remove it like
// any other, but the simplest turns away from their limit.
GN_INLINE double gn_late_departure(const gn_tail *tail, double limit) {
    const int length = tail->rings - 2;
    double middle = 0;
    double late = 0;
    GN_ROLLED
    for (int k = length / 3; k < length; k++) {
        if (k <= 2 * length / 3) {
            middle = fmax(middle, fabs(tail->simplest[k].value - limit));
        } else {
            late = fmax(late, gn_distance(tail->simplest[k], limit));
        }
    }
    return late > middle ? late : 0;
}

GN_INLINE gn_estimate gn_judge_entry(const gn_tail *tail, int j, int column) {
    gn_estimate entry = gn_entry(tail, j, column);
    entry.error = entry.error < tail->simplest[j].error ? tail->simplest[j].error : entry.error;
    double drift = gn_late_departure(tail, entry.value);
    double noise = 0;
    GN_ROLLED
    for (int k = j + 1; k < tail->rings - column; k++) {
        // Once noise has swamped a column, it repeats the one before, and only looks steady.
        gn_estimate witness = gn_entry(tail, k, column);
        noise = fmax(noise, fmax(witness.error, tail->simplest[k + column - 2].error));
        witness.error = noise;
        drift = fmax(drift, gn_distance(witness, entry.value));
    }
    // Limits that creep, as those of 1 / (x log(x)**2) do, have far to go yet.
    entry.error += fabs(tail->table.newer[j + 1] - entry.value) + 16 * drift + tail->rough_error;
    return entry;
}

// The better of the plain sum and the extrapolated one.
GN_INLINE gn_estimate gn_extrapolate(gn_tail *tail) {
    gn_estimate best = tail->plain;
    GN_ROLLED
    for (int j = 0; j < tail->rings; j++) {
        tail->noise_so_far[j] = tail->noise[j] + (j > 0 ? tail->noise_so_far[j - 1] : 0);
        if (tail->noise[j] > tail->magnitude[j] / 4) {
            return best; // a ring that is all noise would agree with anything
        }
    }
    gn_start_table(&tail->table, tail, 0);
    gn_start_table(&tail->shaken, tail, 1);
    GN_ROLLED
    for (int column = 2; column <= 2 * GN_TAIL_ORDERS; column++) {
        const int length = tail->rings - column;
        gn_next_column(&tail->table, length);
        gn_next_column(&tail->shaken, length);
        GN_ROLLED
        for (int j = 0; column == 2 && j < length; j++) {
            tail->simplest[j] = gn_entry(tail, j, column);
        }
        const int witnesses = (int)gn_max(length / 3, 3);
        GN_ROLLED
        for (int j = 0; column % 2 == 0 && j < length - witnesses; j++) {
            const gn_estimate entry = gn_judge_entry(tail, j, column);
            best = entry.error < best.error ? entry : best;
        }
    }
    return best;
}
