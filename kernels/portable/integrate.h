// Adaptive integration. This decides which panels to measure, and a back end measures them:
//
//     gn_integral_begin(integral, ...);
//     while (integral->list.fresh_count > 0) {
//         gn_measure each fresh panel, in any order or all at once;
//         gn_integral_advance(integral, how);
//     }
#pragma once

#include "portable/panels.h"
#include "portable/tail.h"

// gpunum/_integrate/result.py has the same numbers.
typedef enum {
    GN_CONVERGED,
    GN_SUBDIVISION_LIMIT,
    GN_ROUND_OFF,
    GN_DIVERGENT,
    GN_NON_FINITE,
} gn_outcome;

// The operands of a batch. The integrand's own arguments follow the limits.
enum {
    GN_LIMITS = 2
};
enum {
    GN_VALUE,
    GN_ERROR,
    GN_OUTCOME,
    GN_EVALUATIONS,
    GN_INTEGRAL_RESULTS
};

enum {
    GN_SEARCHED_PANELS = 750 // before samples that are all zero are believed
};

// Its panels follow it in memory.
typedef struct {
    gn_panels list;
    double low;
    double high;
    double sign;
    int64_t subdivisions;
    int searches;
    gn_outcome outcome;
    gn_estimate estimate;
    int64_t evaluations;
    gn_tail tail;
} gn_integral;

GN_INLINE int64_t gn_integral_bytes(const gn_integration *how) {
    const int64_t each = sizeof(gn_panel) + sizeof(int32_t);
    return gn_ceil_div((int64_t)sizeof(gn_integral) + gn_panel_capacity(how) * each, 128) * 128;
}

GN_INLINE gn_bits gn_integral_result(const gn_integral *integral, int which) {
    switch (which) {
    case GN_VALUE:
        return gn_double_bits(integral->sign * integral->estimate.value);
    case GN_ERROR:
        return gn_double_bits(integral->estimate.error);
    case GN_OUTCOME:
        return integral->outcome;
    default:
        return (gn_bits)integral->evaluations;
    }
}

GN_INLINE void gn_stop(gn_integral *integral, gn_outcome outcome, double value, double error) {
    integral->outcome = outcome;
    integral->estimate.value = value;
    integral->estimate.error = error;
}

// `integral` has gn_integral_bytes. Neither limit is NaN.
GN_INLINE void gn_integral_begin(gn_integral *integral, const gn_integration *how, double a,
                                 double b) {
    gn_panels *list = &integral->list;
    list->capacity = (int)gn_panel_capacity(how);
    list->panel = (gn_panel *)(integral + 1);
    list->fresh = (int32_t *)(list->panel + list->capacity);
    list->fresh_count = 0;
    list->found_count = 0;
    integral->low = fmin(a, b);
    integral->high = fmax(a, b);
    integral->sign = b < a ? -1 : 1;
    integral->subdivisions = 0;
    integral->searches = 0;
    integral->evaluations = 0;
    if (a == b) {
        gn_stop(integral, GN_CONVERGED, 0, 0);
        return;
    }
    gn_stop(integral, GN_ROUND_OFF, 0, GN_INFINITY); // stands if no number lies between the limits
    gn_lay_panels(list, how, integral->low, integral->high);
}

typedef struct {
    double value;
    double error;
    double magnitude;
    double rough_error;
    double worst_rough_error;
    int rough_count;
    int worst_condition;
} gn_tally;

GN_INLINE gn_tally gn_tally_panels(const gn_panels *list) {
    gn_tally tally = {0, 0, 0, 0, 0, 0, GN_ROUGH};
    double lost = 0; // Kahan's compensation
    const gn_panel *panels = list->panel;
    const int count = list->count;
    for (int i = 0; i < count; i++) {
        const gn_panel *panel = &panels[i];
        const double term = panel->value - lost;
        const double sum = tally.value + term;
        lost = (sum - tally.value) - term;
        tally.value = sum;
        tally.error += panel->error;
        tally.magnitude += panel->magnitude;
        const double rough_error = panel->condition == GN_ROUGH ? panel->error : 0;
        tally.rough_error += rough_error;
        tally.worst_rough_error =
            rough_error > tally.worst_rough_error ? rough_error : tally.worst_rough_error;
        tally.rough_count += panel->condition == GN_ROUGH;
        tally.worst_condition = (int)gn_max(tally.worst_condition, panel->condition);
    }
    return tally;
}

// Makes a break point of each singular one, and starts again. False if there are too many.
GN_OUTLINE bool gn_break_at_singularities(gn_integral *integral, const gn_integration *how) {
    gn_panels *list = &integral->list;
    const int known = list->found_count;
    for (const gn_panel *panel = list->panel; panel < list->panel + list->count; panel++) {
        bool is_new = panel->condition == GN_SINGULAR;
        for (int i = 0; is_new && i < list->found_count; i++) {
            is_new = list->found[i] != panel->value;
        }
        if (is_new && (list->found_count == GN_MOST_FOUND || !gn_is_finite(panel->value))) {
            return false;
        }
        if (is_new) {
            list->found[list->found_count++] = panel->value;
        }
    }
    if (list->found_count > known) {
        gn_lay_panels(list, how, integral->low, integral->high);
    }
    return list->fresh_count > 0;
}

GN_INLINE bool gn_may_subdivide(const gn_integral *integral, const gn_integration *how) {
    return integral->subdivisions < how->limit &&
           integral->list.count + GN_RINGS_AT_ONCE <= integral->list.capacity;
}

// Splits the rough panels whose error is at least `threshold`.
GN_OUTLINE void gn_subdivide(gn_integral *integral, const gn_integration *how, double threshold) {
    gn_panels *list = &integral->list;
    const int count = list->count;
    for (int i = 0; i < count && gn_may_subdivide(integral, how); i++) {
        if (list->panel[i].condition == GN_ROUGH && list->panel[i].error >= threshold) {
            gn_split(list, how->single, i);
            integral->subdivisions++;
        }
    }
}

// For when every sample is zero: splits all panels, a few times, and then only those that lead to a
// finite open edge, for as long as they can be split.
GN_OUTLINE void gn_search(gn_integral *integral, const gn_integration *how) {
    gn_panels *list = &integral->list;
    const int count = list->count;
    const bool everywhere = integral->searches++ == 0 || count < GN_SEARCHED_PANELS;
    gn_stop(integral, GN_CONVERGED, 0, 0);
    for (int i = 0; i < count; i++) {
        const gn_panel *panel = &list->panel[i];
        const bool wanted = everywhere || (panel->opening != GN_CLOSED && panel->reach == 0);
        if (!wanted || !gn_can_split(how->single, panel)) {
            continue;
        }
        if (!gn_may_subdivide(integral, how)) {
            gn_stop(integral, GN_SUBDIVISION_LIMIT, 0, GN_INFINITY);
            return;
        }
        gn_split(list, how->single, i);
        integral->subdivisions++;
    }
}

GN_INLINE double gn_tolerance(const gn_integration *how, double value) {
    return fmax(how->atol, how->rtol * fabs(value));
}

// Improves `total` by extrapolating at each open edge. False if the integral diverges at one.
GN_OUTLINE bool gn_add_tails(gn_integral *integral, const gn_integration *how, gn_estimate *total) {
    const gn_panels *list = &integral->list;
    gn_tail *tail = &integral->tail;
    const double tolerance = gn_tolerance(how, total->value);
    const bool needs_help = total->error > tolerance;
    for (const gn_panel *open = list->panel; open < list->panel + list->count; open++) {
        if (open->opening == GN_CLOSED || open->ring < GN_RINGS_AT_ONCE) {
            continue;
        }
        gn_collect_tail(tail, how->single, open, list->panel, list->count);
        if (open->reach != 0 && open->magnitude == 0 && gn_tail_breaks_off(tail, tolerance)) {
            return false;
        }
        // Until the open panel has settled, the rings may not have reached what matters.
        const bool matters = open->error > tolerance / 8;
        if (!needs_help || (matters && open->condition == GN_ROUGH)) {
            continue;
        }
        if (gn_tail_decays(tail)) {
            const gn_estimate better = gn_extrapolate(tail);
            total->value += better.value - tail->plain.value;
            total->error = fmax(total->error - tail->plain.error, 0) + better.error;
        } else if (matters && open->error > open->noise && tail->rough_error < open->magnitude) {
            return false;
        }
    }
    return true;
}

// Says what has become of an integral that will be split no further.
GN_INLINE void gn_conclude(gn_integral *integral, const gn_integration *how, const gn_tally *tally,
                           bool cut_short) {
    gn_estimate total = {tally->value, tally->error};
    if (integral->subdivisions > 0 && !gn_add_tails(integral, how, &total)) {
        gn_stop(integral, GN_DIVERGENT, tally->value, GN_INFINITY);
        return;
    }
    // No relative tolerance can be met by zero.
    const double round_off = (how->single ? 0x1p-15 : 0x1p-35) * tally->magnitude;
    const bool cancels =
        !cut_short && fabs(total.value) <= 4 * total.error && total.error <= round_off;
    const bool met = total.error <= gn_tolerance(how, total.value) || cancels;
    const gn_outcome failure = cut_short ? GN_SUBDIVISION_LIMIT : GN_ROUND_OFF;
    gn_stop(integral, met ? GN_CONVERGED : failure, total.value, total.error);
}

// Takes in the fresh panels' measurements. Either the integral ends, or there are new fresh panels.
GN_INLINE void gn_integral_advance(gn_integral *integral, const gn_integration *how) {
    gn_panels *list = &integral->list;
    integral->evaluations += (int64_t)GN_SAMPLES * list->fresh_count;
    list->fresh_count = 0;
    const gn_tally tally = gn_tally_panels(list);
    if (tally.worst_condition == GN_SINGULAR && gn_break_at_singularities(integral, how)) {
        return;
    }
    if (tally.worst_condition >= GN_SINGULAR || !gn_is_finite(tally.magnitude)) {
        gn_stop(integral, GN_NON_FINITE, GN_NAN, GN_INFINITY);
        return;
    }
    if (tally.magnitude == 0 && tally.error == 0) {
        gn_search(integral, how);
        return;
    }
    // A lone sample from the foot of a peak is within any `atol`, but says nothing of the peak.
    const double tolerance = fmin(gn_tolerance(how, tally.value), tally.magnitude / 64);
    // What is left of the tolerance is for rounding and extrapolation.
    const double goal = fmax(tolerance / 8, gn_epsilon(how->single) * tally.magnitude);
    if (tally.error <= tolerance || tally.rough_error <= goal) {
        gn_conclude(integral, how, &tally, false);
    } else if (!gn_may_subdivide(integral, how)) {
        gn_conclude(integral, how, &tally, true);
    } else {
        const double worst = tally.worst_rough_error;
        gn_subdivide(integral, how, fmin(fmax(goal / tally.rough_count, worst / 16), worst));
    }
}
