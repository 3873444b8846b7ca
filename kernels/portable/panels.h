// An integral's list of panels: how it starts, and how a panel is split.
#pragma once

#include "portable/kronrod.h"

enum {
    GN_FIRST_PANELS = 48,   // over the finite part of the range
    GN_FAR_PANELS = 64,     // towards each infinity
    GN_RINGS_AT_ONCE = 4,   // that splitting an open panel makes
    GN_MOST_FOUND = 64,     // singular points that become break points
    GN_SPARE_PANELS = 1024, // beyond one for each subdivision: for the first ones, and for rings
    GN_MOST_PARTS = 4,      // real numbers that are integrated on the same points
};

// What a call asks for.
typedef struct {
    double rtol;
    double atol;
    int64_t limit;
    int64_t point_count;
    const double *points; // rising
    int64_t single;       // whether the integrand computes in float32
    int64_t parts;
    int64_t is_complex; // each two parts are one number
    int64_t switches;   // that may be located; 0 if the integrand has no signature
    int64_t has_turns;  // its steepness follows its signature
    int64_t is_blind;   // nothing tells what lies between the samples
    int64_t forgives;   // the integrand marks its overflows
} gn_integration;

// Each part has its own list, with the same edges. A locator is only in the first.
typedef struct {
    gn_panel *panel;
    int32_t *fresh; // the numbers of the panels that wait to be measured
    int capacity;
    int count;
    int fresh_count;
    int parts;
    int switches_left;
    bool is_cramped; // the capacity has kept a panel from being split
    int at_limit[2]; // the open panel at the low one and at the high one; or -1
    int found_count;
    double found[GN_MOST_FOUND];
} gn_panels;

GN_INLINE int64_t gn_integrand_outputs(const gn_integration *how) {
    return how->parts + (how->switches > 0) + how->has_turns;
}

GN_INLINE int64_t gn_panel_capacity(const gn_integration *how) {
    return how->limit + how->switches + 5 * how->point_count + GN_SPARE_PANELS;
}

// The most that a list can start with.
GN_INLINE int64_t gn_least_capacity(const gn_integration *how) {
    return 5 * how->point_count + GN_SPARE_PANELS * 5 / 8;
}

GN_INLINE gn_panel *gn_panels_of(const gn_panels *list, int part) {
    return list->panel + (int64_t)part * list->capacity;
}

GN_INLINE gn_panel gn_new_panel(double low, double high, double reach) {
    const gn_panel panel = {low, high, reach, 0, 0, GN_INFINITY, 0, 0, 0, GN_CLOSED, GN_ROUGH};
    return panel;
}

// No two open panels have the same number.
GN_INLINE void gn_open(gn_panel *panels, int number, gn_opening opening) {
    panels[number].opening = (uint8_t)opening;
    panels[number].end = number + 1;
}

// Equal panels, and two at least, so that none has both edges open.
GN_INLINE void gn_cover(gn_panels *list, bool single, double low, double high, double share) {
    const double most = (high - low) / (256 * gn_resolution(single, low, high));
    const int pieces = (int)fmax(fmin(ceil(GN_FIRST_PANELS * fmin(share, 1)), most), 2);
    // With few bits in the width of the outer panels, the edges of their rings need no rounding.
    const double step = (high - low) / pieces;
    const double outer = gn_double_of(gn_double_bits(step) & ~0ULL << 44);
    gn_panel *panel = &list->panel[list->count];
    double edge = low;
    GN_ROLLED
    for (int i = 0; i < pieces - 1; i++) {
        const double next =
            i == pieces - 2 ? high - outer : low + (i == 0 ? outer : (i + 1) * step);
        panel[i] = gn_new_panel(edge, next, 0);
        edge = next;
    }
    panel[pieces - 1] = gn_new_panel(edge, high, 0);
    list->count += pieces;
}

// From `reach` to infinity, four panels to an octave: a peak is then found if it is wide for its
// distance.
GN_INLINE void gn_cover_far(gn_panels *list, double reach) {
    double octave = 1;
    double high = 1;
    GN_ROLLED
    for (int i = 1; i < GN_FAR_PANELS; i++) {
        const double low = high - octave / 8;
        list->panel[list->count++] = gn_new_panel(low, high, reach);
        high = low;
        octave = i % 4 == 0 ? low : octave;
    }
    list->panel[list->count++] = gn_new_panel(0, high, reach);
    gn_open(list->panel, list->count - 1, GN_OPEN_LOW);
}

// The first break point above `x`, or infinity. `point` keeps the place in the given ones.
GN_INLINE double gn_next_break(const gn_panels *list, const gn_integration *how, double x,
                               int64_t *point) {
    while (*point < how->point_count && how->points[*point] <= x) {
        ++*point;
    }
    double next = *point < how->point_count ? how->points[*point] : GN_INFINITY;
    GN_ROLLED
    for (int i = 0; i < list->found_count; i++) {
        next = list->found[i] > x ? fmin(next, list->found[i]) : next;
    }
    return next;
}

// Where the finite part of the range ends towards an infinite limit: well past all that is known.
GN_INLINE double gn_reach(const gn_panels *list, const gn_integration *how, double infinity,
                          double other_limit) {
    const double side = infinity < 0 ? -1 : 1;
    double farthest = fmax(0.5, side * other_limit);
    GN_ROLLED
    for (int i = 0; i < list->found_count; i++) {
        farthest = fmax(farthest, side * list->found[i]);
    }
    if (how->point_count > 0) {
        farthest = fmax(farthest, side * how->points[side < 0 ? 0 : how->point_count - 1]);
    }
    return 2 * side * farthest;
}

// Starts the first part's list again, for `a` below `b`. Zero is always an edge: much happens
// there, and in a wide range it would be missed.
GN_OUTLINE void gn_lay_panels(gn_panels *list, const gn_integration *how, double a, double b) {
    const double first = gn_is_finite(a) ? a : gn_reach(list, how, a, b);
    const double last = gn_is_finite(b) ? b : gn_reach(list, how, b, a);
    list->count = 0;
    list->at_limit[0] = -1;
    list->at_limit[1] = -1;
    int64_t point = 0;
    bool low_is_open = first == a;
    double low = first;
    while (low < last) {
        const double next_break = gn_next_break(list, how, low, &point);
        const double high = fmin(fmin(next_break, last), low < 0 ? 0 : GN_INFINITY);
        const bool high_is_open = high == next_break || high == b;
        // Between neighbouring numbers there is nothing to sample.
        const bool is_covered = gn_has_middle(how->single, low, high) ||
                                high - low > 2 * gn_resolution(how->single, low, high);
        const int begin = list->count;
        if (is_covered) {
            gn_cover(list, how->single, low, high, (high / 2 - low / 2) / (last / 2 - first / 2));
        }
        if (is_covered && low_is_open) {
            gn_open(list->panel, begin, GN_OPEN_LOW);
            list->at_limit[0] = low == a ? begin : list->at_limit[0];
        }
        if (is_covered && high_is_open) {
            gn_open(list->panel, list->count - 1, GN_OPEN_HIGH);
            list->at_limit[1] = high == b ? list->count - 1 : -1;
        }
        low = high;
        low_is_open = high_is_open || !is_covered;
    }
    if (first != a) {
        gn_cover_far(list, first);
        list->at_limit[0] = list->count - 1;
    }
    if (last != b) {
        gn_cover_far(list, last);
        list->at_limit[1] = list->count - 1;
    }
}

// Returns the half that is further from an open edge, or else the upper one.
GN_INLINE gn_panel gn_cut_off(bool single, gn_panel *kept) {
    const double middle = gn_middle(single, kept->low, kept->high);
    gn_panel cut = *kept;
    cut.opening = GN_CLOSED;
    if (kept->opening == GN_OPEN_HIGH) {
        cut.high = middle;
        kept->low = middle;
    } else {
        cut.low = middle;
        kept->high = middle;
    }
    return cut;
}

// An open panel is halved each time nearer to its open edge.
GN_OUTLINE void gn_halve(gn_panels *list, bool single, int number, int halvings) {
    int made = 0;
    GN_ROLLED
    for (int part = 0; part < list->parts; part++) {
        gn_panel *panels = gn_panels_of(list, part);
        gn_panel kept = panels[number];
        kept.error = kept.opening == GN_CLOSED ? kept.error : GN_INFINITY;
        GN_ROLLED
        for (made = 0; made < halvings && gn_can_split(single, &kept); made++) {
            panels[list->count + made] = gn_cut_off(single, &kept);
            kept.ring = (int16_t)(kept.ring + (kept.opening != GN_CLOSED));
        }
        panels[number] = kept;
    }
    GN_ROLLED
    for (; made > 0; made--) {
        list->fresh[list->fresh_count++] = list->count++;
    }
    list->fresh[list->fresh_count++] = number;
}

GN_INLINE void gn_split(gn_panels *list, bool single, int number) {
    gn_halve(list, single, number, gn_is_open(&list->panel[number]) ? GN_RINGS_AT_ONCE : 1);
}
