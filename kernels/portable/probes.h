// What lies between an open edge and the nearest node. A probe samples that gap at ever smaller
// distances. If they show something, the open panel is halved until its nodes reach it: a dive.
//
// A probe is a panel with no value. Its `low` is the edge, its `high` the distance of its first
// sample, and its `end` minus that of its open panel. Measuring it leaves the largest hidden mass
// in `noise`, and that sample's number in `ring`.
#pragma once

#include "portable/panels.h"

enum {
    GN_PROBE_OCTAVES = GN_PROBE_STEP * (GN_SAMPLES - 2), // neighbouring probes share two samples
    GN_MOST_PROBES = 16,                                 // for one edge
    GN_NOISY_RINGS = 4,
    GN_UNSEEN = 512,   // the first node is a 460th of a panel from its edge
    GN_MOST_BEND = 64, // as that of a wave with two periods in the panel
};

GN_INLINE double gn_unseen(const gn_panel *open) {
    return (open->high - open->low) * (1.125 / GN_UNSEEN); // so nothing lies between the two
}

// It takes three samples to tell anything.
GN_INLINE double gn_shortest_probe(bool single, double edge) {
    return gn_nearest(single, edge) * (1 << 2 * GN_PROBE_STEP);
}

GN_INLINE void gn_lay_probes(gn_panels *list, bool single, int number) {
    const gn_panel open = list->panel[number];
    const bool is_low = open.opening == GN_OPEN_LOW;
    gn_panel probe = {is_low ? open.low : open.high,
                      0,
                      open.reach,
                      0,
                      0,
                      0,
                      0,
                      -open.end,
                      0,
                      GN_PROBE,
                      GN_SETTLED};
    const double nearest = gn_shortest_probe(single, probe.low);
    double distance = gn_unseen(&open);
    gn_panel *probes = &list->panel[list->count];
    int laid = 0;
    GN_ROLLED
    for (; laid < GN_MOST_PROBES && distance > nearest; laid++) {
        probe.high = is_low ? distance : -distance;
        probes[laid] = probe;
        distance *= gn_power_of_half(GN_PROBE_OCTAVES);
    }
    list->count += laid;
}

// What the open panel can resolve is almost a straight line at these distances, so what bends more
// may be hidden mass. The probe is GN_ROUGH if the mass then falls off; at a pole, or where the
// integrand has overflowed to zero, it does not.
GN_INLINE void gn_measure_probe(bool single, gn_panel *probe, const double *values, int stride) {
    const double ratio = 1 << GN_PROBE_STEP;
    double distance = fabs(probe->high);
    double share = 1.0 / GN_UNSEEN; // of the open panel's width
    double outer = values[0];
    double own = values[stride];
    probe->noise = 0;
    probe->condition = GN_SETTLED;
    const double last = gn_shortest_probe(single, probe->low);
    for (int sample = 1; sample < GN_SAMPLES - 1 && distance >= last; sample++) {
        const double inner = values[(int64_t)(sample + 1) * stride];
        distance *= 1 / ratio;
        share *= 1 / ratio;
        const double bend = fabs(own - fma(outer - inner, 1 / (ratio + 1), inner));
        const double resolved =
            GN_MOST_BEND * share * fma(fabs(own), ratio * share, fabs(outer - own));
        const double hidden = (bend - resolved) * distance;
        if (hidden > probe->noise && gn_is_finite(hidden)) {
            probe->noise = hidden;
            probe->ring = (int16_t)sample;
            probe->condition = GN_SETTLED;
        }
        const bool falls = (inner != 0 && fabs(inner) < fabs(own) * (ratio / 4)) ||
                           (own != 0 && fabs(own) < fabs(outer) * (ratio / 4));
        probe->condition = falls ? (uint8_t)GN_ROUGH : probe->condition;
        outer = own;
        own = inner;
    }
}

GN_INLINE double gn_probed_distance(const gn_panel *probe) {
    return fabs(probe->high) * gn_power_of_half(GN_PROBE_STEP * probe->ring);
}

// An open panel that matters and has stopped is left to portable/tail.h, unless its law ends.
GN_INLINE bool gn_probe_matters(const gn_panel *panels, const gn_panel *probe, double negligible) {
    return probe->opening == GN_PROBE && probe->noise > negligible &&
           (probe->condition == GN_ROUGH || panels[-probe->end - 1].error <= negligible);
}

// Halves the open panel until it is about that wide. The rings are then numbered anew, so that the
// limit on them starts again.
GN_OUTLINE void gn_dive(gn_panels *list, bool single, int number, double width) {
    int halvings = 0;
    gn_panel open = list->panel[number];
    for (open.ring = 0; open.high - open.low > width && gn_can_split(single, &open); halvings++) {
        gn_cut_off(single, &open);
    }
    halvings = (int)gn_min(halvings, list->capacity - list->count);
    const int shift = list->panel[number].ring + halvings - gn_most_rings(single, &open) * 3 / 4;
    for (int part = 0; shift > 0 && part < list->parts; part++) {
        gn_panel *panels = gn_panels_of(list, part);
        for (gn_panel *panel = panels; panel < panels + list->count; panel++) {
            panel->ring = (int16_t)(panel->ring - (panel->end == open.end ? shift : 0));
        }
    }
    // A panel that the limit had stopped goes on, even if it is narrow enough already.
    if (halvings > 0 || shift > 0) {
        gn_halve(list, single, number, (int)gn_max(halvings, 1));
    }
}

// Takes up what a probe has found, and has it look again further in.
GN_OUTLINE void gn_follow_probe(gn_panels *list, bool single, int number, double distance) {
    const gn_panel *open = &list->panel[-list->panel[number].end - 1];
    gn_dive(list, single, open->end - 1, distance * gn_power_of_half(GN_PROBE_STEP));
    const double next = fmin(gn_unseen(open), distance);
    const bool goes_on = next > gn_shortest_probe(single, list->panel[number].low);
    for (int part = 0; part < list->parts; part++) {
        gn_panel *probe = &gn_panels_of(list, part)[number];
        probe->high = copysign(next, probe->high);
        probe->noise = 0;
    }
    if (goes_on) {
        list->fresh[list->fresh_count++] = number;
    }
}

// A formula that cancels at a limit, as (1 - cos(x)) / x**2 does, ends in rounding errors. They
// show as a run of rough rings over which the integrand itself hardly changes.
GN_OUTLINE bool gn_rings_are_noise(const gn_panel *first, int count) {
    int run = 0;
    for (const gn_panel *ring = first; ring < first + count && run < GN_NOISY_RINGS; ring++) {
        if (ring->condition >= GN_SINGULAR) {
            return true;
        }
        const double before = ring > first ? ring[-1].magnitude : ring->magnitude;
        const bool is_steady = ring->magnitude < 4 * before && 64 * ring->magnitude > before;
        const bool is_rough = ring->error > fmax(1e-9 * ring->magnitude, 40 * ring->noise);
        run = is_steady && is_rough ? run + 1 : 0;
    }
    return run == GN_NOISY_RINGS;
}
