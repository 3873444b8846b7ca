// Where the integrand's formula switches: a comparison, `abs`, `maximum`, `floor` or the like.
// gpunum/_integrate/switches.py adds an output to the formula, its signature, which changes at
// each. It also changes, by very little, at the turns of gpunum/_integrate/turns.py. Those count as
// switches only where the samples are too far apart to resolve them.
//
// A closed panel whose samples differ in it becomes a locator. That samples a bracket, which it
// keeps in `value` and `noise`, until the bracket's ends are neighbouring numbers. The panel is
// then cut there, and each side's edge has that side's value.
#pragma once

#include "portable/panels.h"

enum {
    GN_FEW_SWITCHES = 4 // towards an infinity, more than these in a panel may never end
};

typedef struct {
    int count;
    int before; // the sample before the change that is nearest to the middle
} gn_changes;

// A sample's signature; and its steepness, if the formula has turns.
typedef struct {
    const double *signatures;
    const double *steepnesses;
    int stride;
    bool has_turns;
} gn_signs;

// A sample that feels a turn is not steep. A locator goes on with the turn that it has.
GN_INLINE bool gn_is_sharp(bool single, const gn_panel *panel, gn_signs signs, int sample) {
    const double *steepness = &signs.steepnesses[(int64_t)sample * signs.stride];
    const double gap =
        gn_sample_point(single, panel, sample + 1) - gn_sample_point(single, panel, sample);
    return panel->opening == GN_LOCATOR ||
           fmin(steepness[0], steepness[signs.stride]) * fabs(gap) > 0.125;
}

// The turns count only if there is no switch, since the next round will find them anyway.
GN_INLINE gn_changes gn_find_changes(bool single, const gn_panel *panel, gn_signs signs) {
    gn_changes switches = {0, -GN_SAMPLES};
    gn_changes turns = switches;
    const int last = GN_SAMPLES - 1 - (panel->opening == GN_OPEN_HIGH);
    for (int sample = panel->opening == GN_OPEN_LOW; sample < last; sample++) {
        const double a = signs.signatures[(int64_t)sample * signs.stride];
        const double b = signs.signatures[(int64_t)(sample + 1) * signs.stride];
        const bool differs = a < b || a > b; // which a NaN does not
        if (!differs) {
            continue;
        }
        const bool is_switch = !signs.has_turns || fabs(a - b) > 0x1p-12;
        if (is_switch || gn_is_sharp(single, panel, signs, sample)) {
            gn_changes *own = is_switch ? &switches : &turns;
            own->count++;
            own->before = sample + own->before < GN_NODES - 1 ? sample : own->before;
        }
    }
    return switches.count ? switches : turns;
}

GN_INLINE void gn_bracket(bool single, gn_panel *panel, int before) {
    const double low = gn_sample_place(single, panel, before);
    panel->noise = gn_sample_place(single, panel, before + 1);
    panel->value = low;
    panel->opening = GN_LOCATOR;
}

// After a panel of any kind has been measured.
GN_OUTLINE void gn_note_switches(bool single, gn_panel *panel, gn_signs signs) {
    const gn_changes changes = gn_find_changes(single, panel, signs);
    const bool are_many = changes.count > GN_FEW_SWITCHES;
    if (panel->opening == GN_LOCATOR) {
        gn_bracket(single, panel, (int)gn_max(changes.before, 0));
        return;
    }
    if (!changes.count || (are_many && (panel->reach != 0 || panel->opening == GN_PROBE))) {
        return;
    }
    if (panel->opening == GN_PROBE) {
        panel->noise = GN_INFINITY;
        panel->ring = (int16_t)(changes.before + 1);
        panel->condition = GN_ROUGH;
    } else if (panel->condition >= GN_SINGULAR || !gn_can_split(single, panel)) {
        return;
    } else if (panel->opening == GN_CLOSED) {
        gn_bracket(single, panel, changes.before);
    } else { // its rings will hold them
        panel->error = GN_INFINITY;
        panel->condition = GN_ROUGH;
    }
}

// A side that would be empty is left out.
GN_INLINE void gn_cut_at_switch(gn_panels *list, int number) {
    const gn_panel found = list->panel[number];
    const bool has_left = found.value > found.low;
    const bool has_right = found.noise < found.high;
    const bool has_room = list->switches_left > 0 && list->count < list->capacity;
    list->switches_left = has_room ? list->switches_left - 1 : 0;
    list->is_cramped |= list->count == list->capacity;
    for (int part = 0; part < list->parts; part++) {
        gn_panel *panels = gn_panels_of(list, part);
        gn_panel *panel = &panels[number];
        panel->opening = GN_CLOSED;
        panel->error = GN_INFINITY;
        if (has_room && has_left && has_right) {
            panels[list->count] = *panel;
            panels[list->count].low = found.noise;
        }
        if (has_room && has_left) {
            panel->high = found.value;
        } else if (has_room && has_right) {
            panel->low = found.noise;
        }
    }
    list->count += has_room && has_left && has_right;
}

// Leaves as fresh the locators that go on, and the panels that others have become. False if none.
GN_OUTLINE bool gn_follow_switches(gn_panels *list) {
    const int measured = list->fresh_count;
    const int count = list->count;
    list->fresh_count = 0;
    for (int i = 0; i < measured; i++) {
        const int number = list->fresh[i];
        const gn_panel *panel = &list->panel[number];
        if (panel->opening == GN_LOCATOR) {
            list->fresh[list->fresh_count++] = number;
            if (!gn_has_middle(false, panel->value, panel->noise) || !list->switches_left) {
                gn_cut_at_switch(list, number);
            }
        }
    }
    for (int number = count; number < list->count; number++) {
        list->fresh[list->fresh_count++] = number;
    }
    return list->fresh_count > 0;
}
