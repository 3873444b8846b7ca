// The 21-point Gauss-Kronrod rule on one panel, and its error estimate.
#pragma once

#include "portable/prelude.h"

enum {
    GN_NODES = 21,
    GN_SAMPLES = GN_NODES + 2, // the low edge, the nodes, and the high edge
    GN_PROBE_STEP = 5,         // octaves from one of a probe's samples to the next
};

// For a panel from 0 to 1. The two null rules give zero for polynomials up to degrees 19 and 18:
// `even` is the Kronrod weight less the Gauss weight, and `odd` is that times the distance from the
// centre, scaled to the same norm. `to_edge` is the node's Lagrange polynomial at 0.
typedef struct {
    double at;
    double weight;
    double even;
    double odd;
    double to_edge;
} gn_node;

GN_CONSTANT gn_node gn_nodes[GN_NODES] = {
    {0.0021714184870959595, 0.005847319433685937, 0.005847319433685937, -0.010060779805712305,
     1.4519157452043354},
    {0.01304673574141414, 0.016279081153982362, -0.017056591000361707, 0.028706121229136225,
     -0.704885368800862},
    {0.034921254322145885, 0.027377948287175997, 0.027377948287175997, -0.04400706338706386,
     0.42270675752632075},
    {0.06746831665550775, 0.03751983740545998, -0.03720583716983032, 0.05561910601285769,
     -0.2973304121440102},
    {0.10959113670679155, 0.0465627272918488, 0.0465627272918488, -0.06282797703076767,
     0.22908207321981036},
    {0.1602952158504878, 0.05469357940114882, -0.0548496018568422, 0.06439766791102702,
     -0.18449348950793468},
    {0.21862143266569767, 0.06174598813103292, 0.06174598813103292, -0.06004747591974712,
     0.15228044438094668},
    {0.2833023029353764, 0.06735460865573667, -0.06727875099926152, 0.050388010803672806,
     -0.1280430297573559},
    {0.3528035686492699, 0.07138796928853004, 0.07138796928853004, -0.036317613852735096,
     0.10909885309779642},
    {0.4255628305091844, 0.07386955245066924, -0.07389255990670719, 0.01901015073066251,
     -0.0936192483448126},
    {0.5, 0.07472277700145845, 0.07472277700145845, 0.0, 0.08057700589485046},
    {0.5744371694908156, 0.07386955245066924, -0.07389255990670719, -0.01901015073066251,
     -0.06935636207363793},
    {0.6471964313507301, 0.07138796928853004, 0.07138796928853004, 0.036317613852735096,
     0.05947261579936957},
    {0.7166976970646236, 0.06735460865573667, -0.06727875099926152, -0.050388010803672806,
     -0.05061392739735705},
    {0.7813785673343023, 0.06174598813103292, 0.06174598813103292, 0.06004747591974712,
     0.04260645263295047},
    {0.8397047841495122, 0.05469357940114882, -0.0548496018568422, -0.06439766791102702,
     -0.035218834383130594},
    {0.8904088632932085, 0.0465627272918488, 0.0465627272918488, 0.06282797703076767,
     0.028195322214622166},
    {0.9325316833444922, 0.03751983740545998, -0.03720583716983032, -0.05561910601285769,
     -0.02151174352157006},
    {0.9650787456778541, 0.027377948287175997, 0.027377948287175997, 0.04400706338706386,
     0.015295591421297048},
    {0.9869532642585859, 0.016279081153982362, -0.017056591000361707, -0.028706121229136225,
     -0.009318022917369455},
    {0.997828581512904, 0.005847319433685937, 0.005847319433685937, 0.010060779805712305,
     0.003159577455741209},
};

typedef enum {
    GN_ROUGH,      // splitting it would help
    GN_SETTLED,    // its error is rounding, or it is too narrow to split
    GN_OVERFLOWS,  // some samples count as zero; see portable/measure.h
    GN_SINGULAR,   // the integrand is not finite at one point, which `value` then holds
    GN_NOT_FINITE, // at several
} gn_condition;

// An open edge is a limit or a break point, and is never sampled.
typedef enum {
    GN_CLOSED,
    GN_OPEN_LOW,
    GN_OPEN_HIGH,
    GN_PROBE,   // see portable/probes.h
    GN_LOCATOR, // see portable/switches.h
} gn_opening;

typedef struct {
    double low;
    double high;
    double reach; // if it is not zero, the edges are values of t, and x is reach / t
    double value;
    double magnitude; // the integral of |f|
    double error;     // until the panel is measured, these two are its parent's
    double noise;     // the most error that rounding alone could cause
    int32_t end;      // for portable/tail.h: the open edge that it was cut from, or 0
    int16_t ring;     // and how many halvings towards that edge lie before it
    uint8_t opening;
    uint8_t condition;
} gn_panel;

// The integrand is given float32 points if `single`.
GN_INLINE double gn_rounded(bool single, double x) {
    return single ? (float)x : x;
}

GN_INLINE double gn_epsilon(bool single) {
    return single ? 0x1p-23 : 0x1p-52;
}

// At least the distance between neighbouring points that the integrand can be given there.
GN_INLINE double gn_resolution(bool single, double low, double high) {
    return gn_epsilon(single) * fmax(fabs(low), fabs(high));
}

GN_INLINE double gn_middle(bool single, double low, double high) {
    return gn_rounded(single, low + (high - low) / 2);
}

GN_INLINE bool gn_has_middle(bool single, double low, double high) {
    const double middle = gn_middle(single, low, high);
    return gn_rounded(single, low) < middle && middle < gn_rounded(single, high);
}

GN_INLINE bool gn_is_open(const gn_panel *panel) {
    return panel->opening == GN_OPEN_LOW || panel->opening == GN_OPEN_HIGH;
}

GN_INLINE int gn_most_rings(bool single, const gn_panel *open) {
    return (single ? 24 : 80) * (open->reach == 0 ? 3 : 1);
}

// An open panel stays wide enough for its nodes to keep off the open edge. At zero, and so at
// infinity, it stops short of where ordinary integrands overflow.
GN_INLINE bool gn_can_split(bool single, const gn_panel *panel) {
    if (panel->opening == GN_CLOSED) {
        return gn_has_middle(single, panel->low, panel->high);
    }
    const double width = panel->high - panel->low;
    const bool at_zero = panel->low == 0 || panel->high == 0;
    const double narrowest = panel->reach == 0 ? 0x1p-1000 : 0x1p-490;
    return width >= 512 * gn_resolution(single, panel->low, panel->high) &&
           width > (single ? 0x1p-110 : narrowest) &&
           (!at_zero || panel->ring < gn_most_rings(single, panel));
}

GN_INLINE double gn_node_place(const gn_panel *panel, int node) {
    return fma(panel->high - panel->low, gn_nodes[node].at, panel->low);
}

GN_INLINE double gn_power_of_half(int exponent) {
    return gn_double_of((gn_bits)(1023 - exponent) << 52);
}

// How near a probe goes to an edge. At zero, that is as far as a square stays a number.
GN_INLINE double gn_nearest(bool single, double edge) {
    return fmax(2 * gn_resolution(single, edge, edge), single ? 0x1p-60 : 0x1p-500);
}

GN_INLINE double gn_probe_place(bool single, const gn_panel *probe, int sample) {
    const double distance = fabs(probe->high) * gn_power_of_half(GN_PROBE_STEP * sample);
    return probe->low + copysign(fmax(distance, gn_nearest(single, probe->low)), probe->high);
}

// Evenly among the numbers that there are, so that a bracket at zero closes as soon as any.
GN_INLINE double gn_locator_place(const gn_panel *locator, int sample) {
    const int64_t first = (int64_t)gn_double_bits(fabs(locator->value));
    const int64_t numbers = (int64_t)gn_double_bits(fabs(locator->noise)) - first;
    const int64_t gaps = GN_SAMPLES - 1;
    const double size =
        gn_double_of((gn_bits)(first + numbers / gaps * sample + numbers % gaps * sample / gaps));
    return locator->low < 0 ? -size : size;
}

// Where a sample lies in the panel. One that would fall on an open edge takes the other edge.
GN_INLINE double gn_sample_place(bool single, const gn_panel *panel, int sample) {
    if (panel->opening >= GN_PROBE) {
        return panel->opening == GN_PROBE ? gn_probe_place(single, panel, sample)
                                          : gn_locator_place(panel, sample);
    }
    double place = sample == 0 ? panel->low : panel->high;
    if (sample > 0 && sample <= GN_NODES) {
        place = gn_node_place(panel, sample - 1);
    }
    if (panel->opening == GN_CLOSED) {
        return place;
    }
    const bool at_low = panel->opening == GN_OPEN_LOW;
    const double open = at_low ? panel->low : panel->high;
    const double closed = at_low ? panel->high : panel->low;
    return gn_rounded(single, place) == gn_rounded(single, open) ? closed : place;
}

GN_INLINE double gn_sample_point(bool single, const gn_panel *panel, int sample) {
    const double place = gn_sample_place(single, panel, sample);
    return panel->reach == 0 ? place : panel->reach / place;
}

// `f` is the integrand at gn_sample_point. This is it in the panel's own variable.
GN_INLINE double gn_sample_value(bool single, const gn_panel *panel, int sample, double f) {
    if (panel->reach == 0) {
        return f;
    }
    const double t = gn_sample_place(single, panel, sample);
    return f * (fabs(panel->reach) / (t * t));
}

// Marks a panel whose samples do not have a finite sum. Two singular edges are found in turn.
GN_OUTLINE void gn_diagnose(bool single, gn_panel *panel, const double *values, int stride) {
    panel->condition = GN_NOT_FINITE;
    for (int sample = 0; sample < GN_SAMPLES; sample++) {
        if (gn_is_finite(values[(int64_t)sample * stride])) {
            continue;
        }
        const double x = gn_rounded(single, gn_sample_point(single, panel, sample));
        if (panel->condition == GN_SINGULAR && x != panel->value && sample <= GN_NODES) {
            panel->condition = GN_NOT_FINITE;
            return;
        }
        panel->condition = GN_SINGULAR;
        panel->value = x;
    }
}

// Sums over a panel's nodes.
typedef struct {
    double value;
    double magnitude;
    double even;
    double odd;
    double variation;
    double at_low; // the polynomial through the nodes, at each edge
    double at_high;
} gn_sums;

GN_INLINE gn_sums gn_sum_nodes(const double *values, int stride) {
    gn_sums sums = {0, 0, 0, 0, 0, 0, 0};
    double before = values[stride];
    for (int i = 0; i < GN_NODES; i++) {
        const double value = values[(int64_t)(i + 1) * stride];
        sums.value = fma(gn_nodes[i].weight, value, sums.value);
        sums.magnitude = fma(gn_nodes[i].weight, fabs(value), sums.magnitude);
        sums.even = fma(gn_nodes[i].even, value, sums.even);
        sums.odd = fma(gn_nodes[i].odd, value, sums.odd);
        sums.variation += fabs(value - before);
        sums.at_low = fma(gn_nodes[i].to_edge, value, sums.at_low);
        sums.at_high = fma(gn_nodes[GN_NODES - 1 - i].to_edge, value, sums.at_high);
        before = value;
    }
    return sums;
}

// Completes a panel from its gn_sample_values, which lie `stride` apart.
//
// QUADPACK has one null rule, which a kink can pass by chance, and scales its result down, which
// hides the foot of a peak. This has two, and scales them up. A jump between an edge and the
// outermost node is seen by neither, but it parts the edge's sample from the nodes' polynomial.
// That mismatch is weighted as two more null rules, which is far more than the gap's share.
GN_INLINE void gn_measure(bool single, gn_panel *panel, const double *values, int stride) {
    const gn_sums sums = gn_sum_nodes(values, stride);
    const double width = panel->high - panel->low;
    const double at_high = values[(int64_t)(GN_SAMPLES - 1) * stride];
    const double mismatch = (panel->opening == GN_OPEN_LOW ? 0 : fabs(sums.at_low - values[0])) +
                            (panel->opening == GN_OPEN_HIGH ? 0 : fabs(sums.at_high - at_high));
    const double roughness = (fabs(sums.even) + fabs(sums.odd) + mismatch / 8) * width;
    const double parent_magnitude = panel->magnitude;
    panel->value = sums.value * width;
    panel->magnitude = sums.magnitude * width;
    // Both the values and the points are rounded.
    panel->noise = 8 * gn_epsilon(single) * panel->magnitude +
                   gn_resolution(single, panel->low, panel->high) * sums.variation / 2;
    if (!gn_is_finite(roughness + panel->magnitude + panel->noise)) {
        gn_diagnose(single, panel, values, stride);
        return;
    }
    const double parent_error = panel->error;
    // A panel that holds a jump or a singularity goes on, even where rounding could explain it.
    const bool tame = roughness <= panel->magnitude / 256;
    const bool quiet = tame && roughness <= panel->noise;
    // Where they see only rounding, the null rules are samples of it. At a singularity, most of the
    // integral can lie between the nodes.
    const double caution = tame ? 10 : 40;
    panel->error = (quiet ? 2 : caution) * roughness + 2 * gn_epsilon(single) * panel->magnitude;
    // The integrand's own arithmetic can be noisier, and then splitting gains nothing.
    const bool stalled = tame && roughness <= 64 * panel->noise && 4 * panel->error > parent_error;
    panel->condition = quiet || stalled || !gn_can_split(single, panel) ? GN_SETTLED : GN_ROUGH;
    // While coming nearer to an open edge finds more, there is no bound on what is left.
    if (panel->condition == GN_ROUGH && panel->opening != GN_CLOSED && !tame &&
        panel->magnitude > parent_magnitude) {
        panel->error = GN_INFINITY;
    }
}
