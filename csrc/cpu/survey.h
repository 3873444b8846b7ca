// Before an integral in several dimensions is sampled, its formula is surveyed: boxes are halved,
// the most doubtful first, until cpu/bounds.h finds that nothing of weight could hide in them. The
// boxes that lead to real features become the integral's first regions.
//
// A finite axis has the unit cube's coordinate. An infinite one has the variable's own distance
// from its finite limit or from zero.
#pragma once

#include "core/call.h"
#include "cpu/bounds.h"

// What is found for one member. `regions` is the caller's to free.
typedef struct {
    bool is_done;
    bool is_blind;   // some part of the formula, or of the space, could not be looked into
    int64_t count;   // 0 if the first boxes will do, at a scale of one
    double *regions; // each as its centre and its half-widths, in the cubature's coordinates
} gn_finding;

typedef struct {
    gn_outline outline;
    const int64_t *outputs; // the step of each part
    int parts;
    const double *first; // boxes, each as its low edges and then its high ones
    int first_count;
    int64_t most_boxes;     // that one member may look at
    int64_t most_regions;   // that it may start with
    const bool *is_coupled; // for each axis, whether a feature's place along it depends on another
    double rtol;            // against a rough integral of |f|
    bool cuts_tails;        // an infinite axis ends where the integrand has died away, if it has

    const double *shared;
    int shared_count;
    int own_count;

    // A row for each member.
    int64_t members;
    const double *own;
    const double *atol; // for each part
    // For a lattice, the largest share of the cube that its points could miss; or NULL.
    const double *unseen;
    double *doubt;  // for each part, a bound on the mass that could still hide
    double *narrow; // and the mass that was found in boxes that the lattice could miss
    double *scale;  // for each axis
    gn_finding *finding;

    // It leaves members undone once it has looked at so many boxes, or has kept so many.
    int64_t patience;
    int64_t room;
} gn_survey;

gn_status gn_cpu_survey(gn_call *call, void *survey);
