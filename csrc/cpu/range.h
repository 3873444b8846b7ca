// What a value can be over a box of points: an interval, and a linear model with a remainder for
// each axis. Each tightens the other, so `x*x - 2*c*x + c*c` is bounded almost as `(x - c)**2` is.
#pragma once

#include "portable/prelude.h"

// All figures stop here, so that zero times the largest is zero.
#define GN_BOUNDLESS 1e300

// From the box's centre to its face, the value moves by `slope`, and by `down` to `up` more.
typedef struct {
    double slope;
    double down;
    double up;
} gn_along;

typedef struct {
    double low;
    double high;
    double centre;
    gn_along *along;

    // How much of the value's variation comes of features that samples would not resolve, and how
    // much of those that they would.
    double hidden;
    double shown;
    int axis;        // along which halving would help with the hidden ones
    double urgency;  // how many times too wide the box is along it
    bool is_unknown; // so no feature can be told from it
    bool has_pole;   // so its centre says little
    bool is_rapid;   // it has a wave with many periods along that axis
    int rapid_axis;
} gn_range;

// Unlike fmax and fmin, these need no call.
static inline double gn_larger(double a, double b) {
    return a > b ? a : b;
}

static inline double gn_smaller(double a, double b) {
    return a < b ? a : b;
}

// A NaN becomes zero.
static inline double gn_bounded(double x) {
    return x == x ? gn_larger(gn_smaller(x, GN_BOUNDLESS), -GN_BOUNDLESS) : 0;
}

static inline double gn_range_size(const gn_range *range) {
    return gn_larger(-range->low, range->high);
}

static inline double gn_spread(const gn_along *along) {
    return fabs(along->slope) + gn_larger(-along->down, along->up);
}

// Each of these writes all of `made`, which is none of the operands.
void gn_range_set(gn_range *made, int axes, double low, double high, double centre);
void gn_range_copy(gn_range *made, int axes, const gn_range *a);
// a + sign * b
void gn_range_add(gn_range *made, int axes, const gn_range *a, double sign, const gn_range *b);
void gn_range_multiply(gn_range *made, int axes, const gn_range *a, const gn_range *b);
void gn_range_square(gn_range *made, int axes, const gn_range *a);

// For a function of `a`, whose interval and centre are set. It lies from `down` to `up` above the
// line with that slope through its centre, and nowhere grows more than `gain` times as fast as `a`.
void gn_range_follow(gn_range *made, int axes, const gn_range *a, gn_along line, double gain);
// For one whose interval and centre are set, and which is `a` at some points and `b` at others.
// `choice` varies along the axes that decide.
void gn_range_merge(gn_range *made, int axes, const gn_range *choice, const gn_range *a,
                    const gn_range *b);

// The axis along which it varies most, and by how much.
int gn_steepest_axis(const gn_range *range, int axes, double *variation);
bool gn_is_nearly_linear(const gn_range *range, int axes);
