// A correlated Gaussian's exponent is a sum of products that nearly cancel, which intervals bound
// poorly. But it is a quadratic, so its summit and its widths can be worked out.
#pragma once

#include "cpu/range.h"

typedef struct {
    double sign; // 1 for a maximum, -1 for a minimum, and 0 if it has neither
    double height;
    double *place;
    double *
        steepness; // at a distance from there along an axis, it has fallen by this times the square
    double *gradients; // room for those at the origin, and then a step along each axis
} gn_summit;

// Of all three arrays.
static inline int64_t gn_summit_doubles(int64_t axes) {
    return axes * (axes + 3);
}

// From the gradients, which it uses up, and from the value at the origin in `height`.
void gn_find_summit(gn_summit *summit, int axes, const double *steps);
// Tightens the quadratic's range, for those intervals of its variables. If they are the box's own
// coordinates, `axes` says how many its model has, and else it is zero.
void gn_heed_summit(const gn_summit *summit, gn_range *range, int axes, int variables,
                    const double *low, const double *high);
