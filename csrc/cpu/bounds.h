// Bounds an integrand's outline over a box, and finds how much of it could hide from samples there.
//
// What can hide is made by a step whose argument changes too much across the box: by many units in
// an `exp`, by a large factor in a divisor, or past zero in only a small part, in a comparison.
#pragma once

#include "core/formula.h"
#include "cpu/summit.h"

enum {
    GN_MOST_AXES = 100,
    GN_MOST_FRONTS = 12,
};

typedef enum {
    GN_BOUND_NUMBER,     // its operand counts the shared numbers, and then the member's own
    GN_BOUND_COORDINATE, // its operand is the axis
    GN_BOUND_UNKNOWN,
    GN_BOUND_ADD,
    GN_BOUND_SUBTRACT,
    GN_BOUND_MULTIPLY,
    GN_BOUND_SQUARE,
    GN_BOUND_LARGER, // of two, whose difference is the third
    GN_BOUND_CHOOSE,
    GN_BOUND_IS_NEGATIVE,
    GN_BOUND_IS_ZERO,
    GN_BOUND_FLOOR,
    GN_BOUND_FRACTION,
    GN_BOUND_ABSOLUTE,
    GN_BOUND_INTERPOLATE,
    GN_BOUND_FUNCTION, // a power's second operand is its exponent
    GN_BOUND_OPERATIONS,
} gn_bound_op;

typedef enum {
    GN_GENTLE,
    GN_STEEP,
    GN_POWER,
    GN_WAVE,
    GN_LOGARITHM,
    GN_LINGERING,
    GN_FADING_WAVE,
} gn_growth;

typedef struct {
    gn_bound_op op;
    int operand[3];
    bool varies; // with the point

    // If it is a quadratic, and the argument of what may make a peak: the steps that are its
    // variables, and those that lead from them to it.
    const int64_t *variable;
    const int64_t *term;
    int variables;
    int terms;

    gn_growth growth;
    gn_loop loop;
    void *data;
    bool takes_exponent;
    double low; // of the function's domain
    double high;

    const double *knots;
    const double *values;
    int64_t knot_count;
} gn_bound_step;

typedef struct {
    const gn_bound_step *step;
    int steps;
    int axes;
    double resolution; // the change in the argument of an `exp` that samples resolve along an axis
} gn_outline;

// A plane on which a comparison changes.
typedef struct {
    double offset;
    double normal[GN_MOST_AXES];
    double across[GN_MOST_AXES]; // what is left of the normal beside those of the earlier fronts
} gn_front;

typedef struct {
    const gn_outline *outline;
    gn_range *range;   // for each step
    gn_summit *summit; // for each that is quadratic
    int axes;          // that the models follow now
    int fronts;
    gn_front front[GN_MOST_FRONTS];
} gn_bounds;

// NULL if memory is short. It is one allocation.
gn_bounds *gn_bounds_new(const gn_outline *outline);
// Takes the steps that do not depend on the point.
void gn_bounds_begin(gn_bounds *self, const double *shared, int shared_count, const double *own);
// For bounds on the quadratic steps, until the next beginning. The last box gives their scale.
void gn_find_summits(gn_bounds *self);
// Without `models` it is quicker, and gives only intervals.
void gn_bound(gn_bounds *self, const double *low, const double *high, bool models);
