// Adaptive integration. This decides which panels to measure, and a back end measures them:
//
//     gn_integral_begin(integral, ...);
//     while (integral->list.fresh_count > 0) {
//         gn_take_samples of each fresh panel, in any order or all at once;
//         gn_integral_advance(integral, how);
//     }
#pragma once

#include "portable/integral.h"

typedef struct {
    double value;
    double error;
    double magnitude;
    double rough_error;
    double worst_rough_error;
    int rough_count;
    int worst_condition;
    double hidden; // the most that a probe has found
    // Of the complex number, if it is a part of one.
    double whole_size;
    double whole_magnitude;
} gn_tally;

GN_INLINE gn_tally gn_tally_panels(const gn_panel *panels, int count) {
    gn_tally tally = {0, 0, 0, 0, 0, 0, GN_ROUGH, 0, 0, 0};
    double lost = 0; // Kahan's compensation
    for (int i = 0; i < count; i++) {
        const gn_panel *panel = &panels[i];
        const double noise = panel->noise;
        const bool probes = panel->opening == GN_PROBE; // its other figures are zero
        tally.hidden = probes && noise > tally.hidden ? noise : tally.hidden;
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
        tally.rough_count += panel->condition == GN_ROUGH && !probes;
        tally.worst_condition = (int)gn_max(tally.worst_condition, panel->condition);
    }
    return tally;
}

// Makes a break point of each singular one, and starts again. False if there are too many.
GN_OUTLINE bool gn_break_at_singularities(gn_integral *integral, const gn_integration *how,
                                          int part) {
    gn_panels *list = &integral->list;
    const int known = list->found_count;
    const gn_panel *panels = gn_panels_of(list, part);
    for (const gn_panel *panel = panels; panel < panels + list->count; panel++) {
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
        gn_start_again(integral, how);
    }
    return list->fresh_count > 0;
}

GN_INLINE bool gn_may_subdivide(gn_integral *integral, const gn_integration *how) {
    gn_panels *list = &integral->list;
    const bool has_room = list->count + GN_RINGS_AT_ONCE <= list->capacity;
    list->is_cramped |= !has_room;
    return has_room && integral->subdivisions < how->limit;
}

// Splits the panels that are rough for a part, with an error of at least its threshold.
GN_OUTLINE void gn_subdivide(gn_integral *integral, const gn_integration *how,
                             const double *thresholds) {
    gn_panels *list = &integral->list;
    const int count = list->count;
    const int parts = list->parts;
    const int64_t capacity = list->capacity;
    const gn_panel *panels = list->panel;
    for (int i = 0; i < count; i++) {
        bool is_wanted = false;
        GN_ROLLED
        for (int part = 0; part < parts; part++) {
            const gn_panel *panel = &panels[part * capacity + i];
            is_wanted |= (panel->opening != GN_PROBE) & (panel->condition == GN_ROUGH) &
                         (panel->error >= thresholds[part]);
        }
        if (!is_wanted) {
            continue;
        }
        if (!gn_may_subdivide(integral, how)) {
            return;
        }
        gn_split(list, how->single, i);
        integral->subdivisions++;
    }
}

// For when every sample is zero: splits all panels, a few times, and then only those that lead to a
// finite open edge, for as long as they can be split. False if that was cut short.
GN_OUTLINE bool gn_search(gn_integral *integral, const gn_integration *how) {
    gn_panels *list = &integral->list;
    const int count = list->count;
    const bool everywhere = integral->searches++ == 0 || count < GN_SEARCHED_PANELS;
    for (int i = 0; i < count; i++) {
        const gn_panel *panel = &list->panel[i];
        const bool wanted = everywhere || (gn_is_open(panel) && panel->reach == 0);
        if (!wanted || panel->opening == GN_PROBE || !gn_can_split(how->single, panel)) {
            continue;
        }
        if (!gn_may_subdivide(integral, how)) {
            return false;
        }
        gn_split(list, how->single, i);
        integral->subdivisions++;
    }
    return true;
}

// Follows the probes that matter to a part, until that gives something to measure. False if it was
// cut short.
GN_OUTLINE bool gn_follow_probes(gn_integral *integral, const gn_integration *how, int part,
                                 double negligible) {
    gn_panels *list = &integral->list;
    const gn_panel *panels = gn_panels_of(list, part);
    for (int i = 0; i < list->count && !list->fresh_count; i++) {
        if (!gn_probe_matters(panels, &panels[i], negligible)) {
            continue;
        }
        if (!gn_may_subdivide(integral, how)) {
            return false;
        }
        integral->subdivisions++;
        integral->dive_limit = gn_edge_bit(list, -panels[i].end - 1);
        integral->dive_begin = list->count;
        gn_follow_probe(list, how->single, i, gn_probed_distance(&panels[i]));
        integral->dive_end = list->count;
        list->is_cramped |= list->count == list->capacity;
    }
    return true;
}

// After a dive's rings have been measured. If they are noise, starts again without its probes.
GN_OUTLINE bool gn_undo_dive(gn_integral *integral, const gn_integration *how) {
    bool is_noise = false;
    for (int part = 0; part < how->parts; part++) {
        is_noise |= gn_rings_are_noise(gn_panels_of(&integral->list, part) + integral->dive_begin,
                                       integral->dive_end - integral->dive_begin);
    }
    if (is_noise) {
        integral->noisy_limits |= integral->dive_limit;
        gn_start_again(integral, how);
    }
    integral->dive_limit = 0;
    return is_noise;
}

// Improves `total` by extrapolating at each open edge. False if the integral diverges at one.
GN_OUTLINE bool gn_add_tails(gn_integral *integral, const gn_integration *how, int part,
                             double tolerance, gn_estimate *total) {
    const gn_panel *panels = gn_panels_of(&integral->list, part);
    const int count = integral->list.count;
    gn_tail *tail = &integral->tail;
    const bool needs_help = total->error > tolerance;
    for (const gn_panel *open = panels; open < panels + count; open++) {
        if (!gn_is_open(open) || open->ring < GN_RINGS_AT_ONCE) {
            continue;
        }
        gn_collect_tail(tail, how->single, open, panels, count);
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

GN_INLINE bool gn_is_spoilt(const gn_tally *tally) {
    return tally->worst_condition >= GN_SINGULAR || !gn_is_finite(tally->magnitude);
}

// Says what has become of a part that will be split no further.
GN_OUTLINE void gn_conclude(gn_integral *integral, const gn_integration *how, int part,
                            const gn_tally *tally, bool cut_short) {
    gn_estimate total = {tally->value, tally->error};
    const bool overflows = tally->worst_condition == GN_OVERFLOWS;
    if (gn_is_spoilt(tally) || (overflows && tally->whole_magnitude == 0)) {
        gn_stop(integral, part, GN_NON_FINITE, GN_NAN, GN_INFINITY);
        return;
    }
    // The formula's switches and turns have all been sampled, unless there was no room for them.
    const bool is_blind = how->is_blind || (how->switches && !integral->list.switches_left);
    if (is_blind && tally->whole_magnitude == 0 && tally->error == 0) {
        gn_stop(integral, part, GN_UNRESOLVED, 0, GN_INFINITY);
        return;
    }
    const bool diverges =
        integral->subdivisions > 0 &&
        !gn_add_tails(integral, how, part, gn_tolerance(how, tally->whole_size), &total);
    // No relative tolerance can be met by zero.
    const double round_off = (how->single ? 0x1p-15 : 0x1p-35) * tally->whole_magnitude;
    const bool cancels =
        !cut_short && fabs(total.value) <= 4 * total.error && total.error <= round_off;
    const double size = how->is_complex ? fmax(fabs(total.value), tally->whole_size) : total.value;
    const bool met = !diverges && (total.error <= gn_tolerance(how, size) || cancels);
    if (overflows && !met) {
        gn_stop(integral, part, GN_NON_FINITE, GN_NAN, GN_INFINITY);
    } else if (diverges) {
        gn_stop(integral, part, GN_DIVERGENT, tally->value, GN_INFINITY);
    } else {
        const gn_outcome failure = cut_short ? GN_SUBDIVISION_LIMIT : GN_ROUND_OFF;
        gn_stop(integral, part, met ? GN_CONVERGED : failure, total.value, total.error);
    }
}

// A lone sample from the foot of a peak is within any `atol`, but says nothing of the peak.
GN_INLINE double gn_strict_tolerance(const gn_integration *how, const gn_tally *tally) {
    return fmin(gn_tolerance(how, tally->whole_size), tally->whole_magnitude / 64);
}

// What is left of the tolerance is for rounding and extrapolation.
GN_INLINE double gn_goal(const gn_integration *how, const gn_tally *tally) {
    return fmax(gn_strict_tolerance(how, tally) / 8,
                gn_epsilon(how->single) * tally->whole_magnitude);
}

// The error from which a part's panels are split; or NaN if it needs none to be.
GN_INLINE double gn_threshold(const gn_integration *how, const gn_tally *tally) {
    const double goal = gn_goal(how, tally);
    if (gn_is_spoilt(tally) || tally->error <= gn_strict_tolerance(how, tally) ||
        tally->rough_error <= goal) {
        return GN_NAN;
    }
    const double worst = tally->worst_rough_error;
    return fmin(fmax(goal / tally->rough_count, worst / 16), worst);
}

GN_INLINE void gn_tally_parts(const gn_panels *list, bool is_complex, gn_tally *tallies) {
    for (int part = 0; part < list->parts; part++) {
        tallies[part] = gn_tally_panels(gn_panels_of(list, part), list->count);
    }
    for (int part = 0; part < list->parts; part++) {
        const gn_tally *other = &tallies[part ^ is_complex];
        tallies[part].whole_size = fmax(fabs(tallies[part].value), fabs(other->value));
        tallies[part].whole_magnitude = fmax(tallies[part].magnitude, other->magnitude);
    }
}

// For a part whose panels are good enough: looks for what they may have missed. False if that was
// cut short.
GN_INLINE bool gn_look_further(gn_integral *integral, const gn_integration *how, int part,
                               const gn_tally *tally) {
    const double negligible = gn_goal(how, tally);
    if (tally->hidden > negligible && !gn_follow_probes(integral, how, part, negligible)) {
        return false;
    }
    const bool is_zero = tally->whole_magnitude == 0 && tally->error == 0;
    return !is_zero || integral->list.fresh_count || gn_search(integral, how);
}

// Takes in the fresh panels' measurements. Either the integral ends, or there are new fresh panels.
GN_INLINE void gn_integral_advance(gn_integral *integral, const gn_integration *how) {
    gn_panels *list = &integral->list;
    integral->evaluations += (int64_t)GN_SAMPLES * list->fresh_count;
    if (how->switches && gn_follow_switches(list)) {
        return;
    }
    list->fresh_count = 0;
    if (integral->dive_limit && gn_undo_dive(integral, how)) {
        return;
    }
    gn_tally tallies[GN_MOST_PARTS];
    gn_tally_parts(list, how->is_complex, tallies);
    double thresholds[GN_MOST_PARTS];
    bool is_rough = false;
    for (int part = 0; part < list->parts; part++) {
        if (tallies[part].worst_condition == GN_SINGULAR &&
            gn_break_at_singularities(integral, how, part)) {
            return;
        }
        thresholds[part] = gn_threshold(how, &tallies[part]);
        is_rough |= thresholds[part] >= 0;
    }
    if (is_rough) {
        gn_subdivide(integral, how, thresholds);
    }
    for (int part = 0; part < list->parts && !list->fresh_count; part++) {
        const gn_tally *tally = &tallies[part];
        const bool cut_short = thresholds[part] >= 0;
        if (!cut_short && !gn_is_spoilt(tally) && !gn_look_further(integral, how, part, tally)) {
            gn_stop(integral, part, GN_SUBDIVISION_LIMIT, tally->value, GN_INFINITY);
        } else if (!list->fresh_count) {
            gn_conclude(integral, how, part, tally, cut_short);
        }
    }
}
