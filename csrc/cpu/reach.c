#include "cpu/reach.h"

enum {
    FARTHEST_OCTAVE = 500 // as far as a square stays a number
};

// Which of a sum's terms is the larger, or whether an argument is past one or past its table. Zero
// if that cannot be told, as it cannot near an overflow.
static uint8_t leader_of(const gn_bounds *bounds, const gn_bound_step *step) {
    if (!step->varies || step->op <= GN_BOUND_UNKNOWN) {
        return 0;
    }
    const double size = gn_range_size(&bounds->range[step->operand[0]]);
    double other = size;
    if (step->op == GN_BOUND_ADD || step->op == GN_BOUND_SUBTRACT) {
        other = gn_range_size(&bounds->range[step->operand[1]]);
    } else if (step->op == GN_BOUND_INTERPOLATE) {
        other = gn_larger(-step->knots[0], step->knots[step->knot_count - 1]);
    } else if (step->op == GN_BOUND_FUNCTION &&
               (step->growth == GN_STEEP || step->growth >= GN_LINGERING)) {
        other = 1;
    }
    const double larger = gn_larger(size, other);
    const double smaller = gn_smaller(size, other);
    const bool is_clear = larger > 1.5 * smaller && larger > 1e-200 && smaller < 1e200;
    return is_clear && smaller > 0 ? 1 + (size > other) : 0;
}

static bool leaders_change(const gn_bounds *bounds, uint8_t *leader, bool keeps) {
    bool changes = false;
    for (int i = 0; i < bounds->outline->steps; i++) {
        const uint8_t now = leader_of(bounds, &bounds->outline->step[i]);
        changes |= now && leader[i] && now != leader[i];
        leader[i] = keeps && now ? now : leader[i];
    }
    return changes;
}

double gn_reach_along(gn_bounds *bounds, uint8_t *leader, int axis, double side) {
    double low[GN_MOST_AXES] = {0};
    double high[GN_MOST_AXES];
    for (int i = 0; i < bounds->outline->axes; i++) {
        high[i] = 1;
    }
    memset(leader, 0, (size_t)bounds->outline->steps);
    double reach = GN_NEAREST_REACH;
    for (int octave = -2, stride = 2; octave < FARTHEST_OCTAVE;) {
        const int next = (int)gn_min(octave + stride, FARTHEST_OCTAVE);
        const double near = ldexp(side, next);
        low[axis] = gn_smaller(near, 2 * near);
        high[axis] = gn_larger(near, 2 * near);
        gn_bound(bounds, low, high, false);
        const bool changes = leaders_change(bounds, leader, false);
        if (!changes || stride == 2) {
            leaders_change(bounds, leader, true);
            reach = changes ? gn_larger(reach, 8 * fabs(near)) : reach;
            octave = next;
        }
        stride = changes ? 2 : 2 * stride;
    }
    return reach;
}
