// From the integrand's samples on one panel to what the panel holds for each part.
#pragma once

#include "portable/probes.h"
#include "portable/switches.h"

// What an integrand gives in place of a NaN or an infinity that came of an overflow, if the call
// `forgives`.
#define GN_OVERFLOWED (-0x1.fffffffffffffp1023)

// Puts the samples in the panel's own variable, with `missing` for those that overflowed. Returns
// the size of the largest of the others if any did, and else a negative number.
GN_INLINE double gn_prepare_samples(const gn_integration *how, const gn_panel *panel,
                                    double *values, int stride, double missing) {
    double largest = 0;
    bool overflows = false;
    for (int sample = 0; sample < GN_SAMPLES; sample++) {
        double *value = &values[(int64_t)sample * stride];
        const bool is_missing = how->forgives && *value == GN_OVERFLOWED;
        *value = is_missing ? missing : gn_sample_value(how->single, panel, sample, *value);
        largest = fmax(largest, fabs(*value));
        overflows |= is_missing;
    }
    return overflows ? largest : -1;
}

// What overflowed counts as zero, with an error as if the samples beside it went on for octaves. So
// it is forgiven only where the integrand has died away.
GN_INLINE void gn_forgive(bool single, gn_panel *panel, double largest) {
    const double farthest = fmax(fabs(panel->low), fabs(panel->high));
    const bool is_wide = panel->high - panel->low > farthest / 4 && gn_can_split(single, panel);
    if (panel->condition < GN_SINGULAR) {
        panel->error += 64 * largest * farthest;
        panel->condition = is_wide && largest > 0 ? GN_ROUGH : GN_OVERFLOWS;
    }
}

// A part's samples lie `stride` apart, and start `spacing` after the part's before. The signatures
// and the steepnesses follow the last part.
GN_INLINE void gn_take_samples(const gn_integration *how, const gn_panels *list, int number,
                               double *samples, int stride, int spacing) {
    const bool locates = list->panel[number].opening == GN_LOCATOR;
    for (int part = 0; part < (locates ? 1 : list->parts); part++) {
        gn_panel *stored = &gn_panels_of(list, part)[number];
        gn_panel panel = *stored;
        double *values = samples + (int64_t)part * spacing;
        const bool probes = panel.opening == GN_PROBE;
        const double largest =
            !locates && (how->forgives || panel.reach != 0)
                ? gn_prepare_samples(how, &panel, values, stride, probes ? GN_NAN : 0)
                : -1;
        if (probes) {
            gn_measure_probe(how->single, &panel, values, stride);
        } else if (!locates) {
            gn_measure(how->single, &panel, values, stride);
        }
        if (largest >= 0 && !probes) {
            gn_forgive(how->single, &panel, largest);
        }
        *stored = panel;
    }
    if (locates || list->switches_left > 0) {
        const double *signatures = samples + (int64_t)list->parts * spacing;
        const gn_signs signs = {signatures, signatures + spacing, stride, how->has_turns != 0};
        gn_note_switches(how->single, &list->panel[number], signs);
    }
}
