#include "cpu/summit.h"

// Gauss-Jordan, in place. False unless the matrix is clearly positive definite. An axis with an
// empty row is left out.
static bool invert(double *matrix, int axes, double *diagonal) {
    for (int64_t i = 0; i < axes; i++) {
        diagonal[i] = matrix[i * axes + i];
    }
    for (int64_t i = 0; i < axes; i++) {
        double *row = matrix + i * axes;
        bool is_empty = diagonal[i] == 0;
        for (int k = 0; k < axes; k++) {
            is_empty &= row[k] == 0;
        }
        const double pivot = row[i];
        if (is_empty) {
            continue;
        }
        if (!(pivot > 0x1p-26 * fabs(diagonal[i]))) {
            return false;
        }
        row[i] = 1;
        for (int k = 0; k < axes; k++) {
            row[k] /= pivot;
        }
        for (double *other = matrix; other < matrix + (int64_t)axes * axes; other += axes) {
            const double factor = other == row ? 0 : other[i];
            other[i] -= factor;
            for (int k = 0; k < axes; k++) {
                other[k] -= factor * row[k];
            }
        }
    }
    return true;
}

void gn_find_summit(gn_summit *summit, int axes, const double *steps) {
    const double *gradient = summit->gradients;
    double *matrix = summit->gradients + axes;
    double trace = 0;
    for (int64_t i = 0; i < axes; i++) {
        trace += (matrix[i * axes + i] - gradient[i]) / steps[i];
    }
    const double sign = trace < 0 ? 1 : -1;
    for (int64_t i = 0; i < axes; i++) {
        for (int k = 0; k < axes; k++) {
            matrix[i * axes + k] = sign * (gradient[k] - matrix[i * axes + k]) / steps[i];
        }
    }
    bool is_found = invert(matrix, axes, summit->steepness);
    double climb = 0;
    for (int64_t i = 0; is_found && i < axes; i++) {
        const double variance = matrix[i * axes + i];
        summit->place[i] = 0;
        for (int k = 0; k < axes; k++) {
            summit->place[i] += sign * matrix[i * axes + k] * gradient[k];
        }
        summit->steepness[i] = variance > 0 ? 0.499 / variance : 0;
        climb += gradient[i] * summit->place[i] / 2;
        is_found = variance > 0 || gradient[i] == 0;
    }
    summit->height += climb + sign * 0x1p-40 * (fabs(climb) + fabs(summit->height));
    summit->sign = is_found && fabs(summit->height) < GN_BOUNDLESS ? sign : 0;
}

// It also lies to one side of its tangent plane.
void gn_heed_summit(const gn_summit *summit, gn_range *range, int axes, int variables,
                    const double *low, const double *high) {
    const double sign = summit->sign;
    double fall = 0;
    for (int i = 0; i < variables; i++) {
        const double place = summit->place[i];
        const double distance = gn_larger(gn_larger(low[i] - place, place - high[i]), 0);
        fall = gn_larger(fall, summit->steepness[i] * distance * distance);
    }
    double linear = 0;
    for (int i = 0; i < axes; i++) {
        linear += fabs(range->along[i].slope);
    }
    const double centre = sign * range->centre;
    double most = sign * summit->height - fall;
    if (linear > 0) { // or else the model may have been given up
        most = gn_smaller(most, centre + linear + 0x1p-48 * (fabs(centre) + linear));
    }
    most = gn_larger(most, centre);
    range->high = sign > 0 ? gn_smaller(range->high, most) : range->high;
    range->low = sign < 0 ? gn_larger(range->low, -most) : range->low;
}
