// What lies beyond the last panel at an open edge.
//
// An open panel is halved again and again, and each halving leaves a ring behind. At a singularity
// like a power or a logarithm, the rings' integrals are sums of geometric series, whose limit Wynn's
// epsilon algorithm finds. Early rings give the best limit, because rounding of the points spoils
// the late ones; but it is believed only if the late ones agree. So 1/sqrt(1 + 1e-10 - x) is not
// taken for 1/sqrt(1 - x).
#pragma once

#include "portable/kronrod.h"

enum {
    GN_RINGS = 64, // the last ones are used
    GN_TAIL_ORDERS = 5, // series that the algorithm removes
};

// Two neighbouring columns of the epsilon table.
typedef struct {
    double older[GN_RINGS];
    double newer[GN_RINGS];
} gn_epsilon_table;

typedef struct {
    int rings;
    double value[GN_RINGS];
    double magnitude[GN_RINGS];
    double noise[GN_RINGS]; // the errors of its settled panels
    double rough_error;     // those of all the others
    double plain_value;     // of the rings and the open panel
    double plain_error;
    gn_epsilon_table table;
    gn_epsilon_table shaken; // for rings that are off by their noise
} gn_tail;

typedef struct {
    double value;
    double error;
} gn_estimate;

GN_INLINE void gn_collect_tail(gn_tail *tail, const gn_panel *open, const gn_panel *panels,
                               int count) {
    tail->rings = (int)gn_min(open->ring, GN_RINGS);
    tail->rough_error = 0;
    tail->plain_value = open->value;
    tail->plain_error = open->error;
    for (int j = 0; j < tail->rings; j++) {
        tail->value[j] = 0;
        tail->magnitude[j] = 0;
        tail->noise[j] = 0;
    }
    for (const gn_panel *panel = panels; panel < panels + count; panel++) {
        const int j = panel->ring - (open->ring - tail->rings);
        if (panel->end == open->end && panel != open && j >= 0) {
            tail->value[j] += panel->value;
            tail->magnitude[j] += panel->magnitude;
            tail->noise[j] += panel->condition == GN_ROUGH ? panel->noise : panel->error;
            tail->rough_error += panel->condition == GN_ROUGH ? panel->error : 0;
            tail->plain_value += panel->value;
            tail->plain_error += panel->error;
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
// x**9 / (1 + x**10) does.
GN_INLINE bool gn_tail_breaks_off(const gn_tail *tail, double negligible) {
    int zero = tail->rings;
    while (zero > 0 && tail->magnitude[zero - 1] == 0) {
        zero--;
    }
    return zero > 8 && tail->magnitude[zero - 2] > negligible;
}

// Columns 0 and 1: the partial sums, and the reciprocals of their steps.
GN_INLINE void gn_start_table(gn_epsilon_table *table, const gn_tail *tail, double shake) {
    double sum = 0;
    for (int j = 0; j + 1 < tail->rings; j++) {
        sum += tail->value[j];
        table->older[j] = sum;
        table->newer[j] = 1 / (tail->value[j + 1] + (j % 2 ? shake : -shake) * tail->noise[j + 1]);
    }
}

GN_INLINE void gn_next_column(gn_epsilon_table *table, int length) {
    for (int j = 0; j < length; j++) {
        const double entry = table->older[j + 1] + 1 / (table->newer[j + 1] - table->newer[j]);
        table->older[j] = table->newer[j];
        table->newer[j] = entry;
    }
}

// The error of entry `j` of the newest column, which uses the rings up to `j + reach`.
GN_INLINE double gn_entry_error(const gn_tail *tail, int j, int length, int reach) {
    const double *limit = tail->table.newer;
    double rings_noise = 0;
    for (int k = 0; k < j + reach; k++) {
        rings_noise += tail->noise[k];
    }
    double own = 0;
    double drift = 0;
    for (int k = j; k < length; k++) {
        rings_noise += tail->noise[k + reach];
        const double noise = rings_noise + fabs(tail->shaken.newer[k] - limit[k]);
        own = k == j ? noise : own;
        drift = fmax(drift, fabs(limit[k] - limit[j]) - 2 * noise);
    }
    // Limits that creep, as those of 1 / (x log(x)**2) do, have far to go yet.
    return own + fabs(limit[j + 1] - limit[j]) + 16 * drift;
}

// The better of the plain sum and the extrapolated one.
GN_INLINE gn_estimate gn_extrapolate(gn_tail *tail) {
    gn_estimate best = {tail->plain_value, tail->plain_error};
    gn_start_table(&tail->table, tail, 0);
    gn_start_table(&tail->shaken, tail, 1);
    for (int column = 2; column <= 2 * GN_TAIL_ORDERS; column++) {
        const int length = tail->rings - column;
        gn_next_column(&tail->table, length);
        gn_next_column(&tail->shaken, length);
        const int witnesses = (int)gn_max(length / 3, 3);
        for (int j = 0; column % 2 == 0 && j < length - witnesses; j++) {
            const double error = gn_entry_error(tail, j, length, column) + tail->rough_error;
            if (error < best.error) {
                best.value = tail->table.newer[j];
                best.error = error;
            }
        }
    }
    return best;
}
