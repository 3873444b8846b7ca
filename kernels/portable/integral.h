// One adaptive integral's state: how it starts, and its results.
#pragma once

#include "portable/measure.h"
#include "portable/tail.h"

typedef enum {
    GN_CONVERGED,
    GN_SUBDIVISION_LIMIT,
    GN_ROUND_OFF,
    GN_DIVERGENT,
    GN_NON_FINITE,
    GN_FIXED_RULE,
    GN_UNRESOLVED,
} gn_outcome;

// The operands of a batch. The integrand's own arguments follow the limits, and each part has
// four results.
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

typedef struct {
    gn_outcome outcome;
    gn_estimate estimate;
} gn_verdict;

// Its panels follow it in memory.
typedef struct {
    gn_panels list;
    double low;
    double high;
    double sign;
    int64_t subdivisions;
    int searches;
    int noisy_limits; // the bits of the edges whose probes have been given up
    int dive_limit;   // the bit of the dive that is being measured; or 0
    int dive_begin;   // its rings
    int dive_end;
    int64_t evaluations;
    gn_verdict verdict[GN_MOST_PARTS];
    gn_tail tail;
} gn_integral;

GN_INLINE int64_t gn_panel_bytes(const gn_integration *how) {
    return how->parts * (int64_t)sizeof(gn_panel) + (int64_t)sizeof(int32_t);
}

GN_INLINE int64_t gn_integral_bytes(const gn_integration *how, int64_t capacity) {
    return gn_ceil_div((int64_t)sizeof(gn_integral) + capacity * gn_panel_bytes(how), 128) * 128;
}

// The two parts of a complex number have one error and one outcome.
GN_INLINE gn_bits gn_verdict_result(const gn_verdict *verdicts, bool is_complex, int output) {
    const int part = output / GN_INTEGRAL_RESULTS;
    const gn_verdict *own = &verdicts[part];
    const gn_verdict *other = &verdicts[part ^ is_complex];
    switch (output % GN_INTEGRAL_RESULTS) {
    case GN_VALUE:
        return gn_double_bits(own->estimate.value);
    case GN_ERROR:
        return gn_double_bits(own->estimate.error + (is_complex ? other->estimate.error : 0));
    default:
        return (gn_bits)gn_max(own->outcome, other->outcome);
    }
}

GN_INLINE gn_bits gn_integral_result(const gn_integral *integral, const gn_integration *how,
                                     int output) {
    return output % GN_INTEGRAL_RESULTS == GN_EVALUATIONS
               ? (gn_bits)integral->evaluations
               : gn_verdict_result(integral->verdict, how->is_complex, output);
}

// Each part of a complex number has half.
GN_INLINE double gn_tolerance(const gn_integration *how, double size) {
    return fmax(how->atol, how->rtol * fabs(size)) * (how->is_complex ? 0.5 : 1);
}

GN_INLINE void gn_stop(gn_integral *integral, int part, gn_outcome outcome, double value,
                       double error) {
    const gn_verdict verdict = {outcome, {integral->sign * value, error}};
    integral->verdict[part] = verdict;
}

// Of an open panel. Each limit has its own, and the break points share one.
GN_INLINE int gn_edge_bit(const gn_panels *list, int number) {
    const int limits = (number == list->at_limit[0]) + 2 * (number == list->at_limit[1]);
    return limits ? limits : 4;
}

GN_OUTLINE void gn_start_again(gn_integral *integral, const gn_integration *how) {
    gn_panels *list = &integral->list;
    gn_lay_panels(list, how, integral->low, integral->high);
    const int edges = how->point_count ? list->count : 2;
    GN_ROLLED
    for (int i = 0; i < edges; i++) {
        const int number = how->point_count ? i : list->at_limit[i];
        if (number >= 0 && gn_is_open(&list->panel[number]) &&
            !(integral->noisy_limits & gn_edge_bit(list, number))) {
            gn_lay_probes(list, how->single, number);
        }
    }
    const int count = list->count;
    int32_t *fresh = list->fresh;
    for (int i = 0; i < count; i++) {
        fresh[i] = i;
    }
    GN_ROLLED
    for (int i = count; i < count * list->parts; i++) {
        gn_panels_of(list, i / count)[i % count] = list->panel[i % count];
    }
    list->fresh_count = count;
    list->switches_left = (int)how->switches;
    integral->dive_limit = 0;
}

// `integral` has gn_integral_bytes for that capacity. Neither limit is NaN.
GN_INLINE void gn_integral_begin(gn_integral *integral, const gn_integration *how, int64_t capacity,
                                 double a, double b) {
    gn_panels *list = &integral->list;
    list->capacity = (int)capacity;
    list->parts = (int)how->parts;
    list->panel = (gn_panel *)(integral + 1);
    list->fresh = (int32_t *)gn_panels_of(list, list->parts);
    list->fresh_count = 0;
    list->found_count = 0;
    list->is_cramped = false;
    integral->low = fmin(a, b);
    integral->high = fmax(a, b);
    integral->sign = b < a ? -1 : 1;
    integral->subdivisions = 0;
    integral->searches = 0;
    integral->noisy_limits = 0;
    integral->evaluations = 0;
    // These stand if no number lies between the limits.
    GN_ROLLED
    for (int part = 0; part < list->parts; part++) {
        gn_stop(integral, part, a == b ? GN_CONVERGED : GN_ROUND_OFF, 0, a == b ? 0 : GN_INFINITY);
    }
    if (a != b) {
        gn_start_again(integral, how);
    }
}
