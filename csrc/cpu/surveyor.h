// One thread's state in cpu/survey.h, which survey.c fills and findings.c reads.
#pragma once

#include "cpu/survey.h"

// Masses, for one part in one box.
typedef struct {
    double doubt;
    double shown;
    double plain; // that is there without what may hide
    int32_t axis;
    bool has_pole;
} figures;

// The boxes form trees. Each has its edges, its figures, and the number of its first child or zero.
typedef struct {
    const gn_survey *job;
    struct shared_state *all;
    gn_bounds *bounds;
    int axes;
    int64_t length; // of a box, in doubles
    double *boxes;
    int64_t count;
    int64_t capacity;
    int64_t *open; // the leaves with any doubt
    int64_t open_count;
    int64_t member;
    bool has_pole; // in any box so far
    bool is_stopped;
    gn_status status;
    double reach[GN_MOST_AXES];
    double *closed;     // for each part: the plain mass of the other leaves,
    double *negligible; // the mass that may hide,
    double *threshold;  // and the doubt from which a box is halved
    uint8_t *leader;    // for each step
} surveyor;

static inline double *box_at(const surveyor *self, int64_t number) {
    return self->boxes + number * self->length;
}

static inline figures *figures_of(const surveyor *self, int64_t number) {
    return (figures *)(box_at(self, number) + 2L * self->axes);
}

static inline double *child_of(const surveyor *self, int64_t number) {
    return box_at(self, number + 1) - 1;
}

static inline const double *whole_edges(const gn_survey *job, bool high) {
    const int64_t axes = job->outline.axes;
    return job->first + (high ? (2L * job->first_count - 1) * axes : 0);
}

static inline bool is_infinite(const surveyor *self, int axis) {
    return isinf(whole_edges(self->job, true)[axis]);
}

// Only what is within reach is looked at.
static inline void clip(const surveyor *self, const double *box, double *low, double *high) {
    for (int i = 0; i < self->axes; i++) {
        low[i] = gn_larger(box[i], -self->reach[i]);
        high[i] = gn_smaller(box[self->axes + i], self->reach[i]);
    }
}

// Roughly, for a lattice, whose map of an infinite axis has the scale of one.
static inline double share_of_cube(const surveyor *self, const double *low, const double *high) {
    double share = 1;
    for (int i = 0; i < self->axes; i++) {
        const double near = gn_larger(gn_larger(low[i], -high[i]), 0);
        const double far = gn_larger(-low[i], high[i]);
        const double sides = isinf(whole_edges(self->job, false)[i]) ? 2 : 1;
        share *= (high[i] - low[i]) / (is_infinite(self, i) ? sides * (1 + near) * (1 + far) : 1);
    }
    return share;
}

// For each axis, how far from zero the boxes reach that hold anything of weight.
void gn_find_farthest(const surveyor *self, double *farthest);
// Writes the member's findings. It uses the boxes up.
gn_status gn_report_findings(surveyor *self);
