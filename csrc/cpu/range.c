#include "cpu/range.h"

static double total_spread(const gn_range *range, int axes) {
    double total = 0;
    for (int i = 0; i < axes; i++) {
        total += gn_spread(&range->along[i]);
    }
    return total;
}

// Gives the model up, and shares the interval out among the axes as they varied in it.
static void flatten(gn_range *range, int axes) {
    double total = 0;
    for (int i = 0; i < axes; i++) {
        const double spread = gn_spread(&range->along[i]);
        range->along[i].slope = spread < GN_BOUNDLESS ? spread : GN_BOUNDLESS;
        total += range->along[i].slope;
    }
    for (int i = 0; i < axes; i++) {
        const double share = total > 0 ? range->along[i].slope / total : 0;
        range->along[i] = (gn_along){0, share * (range->low - range->centre),
                                     share * (range->high - range->centre)};
    }
}

// The slack keeps rounding from lifting an interval off a zero that it touches.
static void tighten(gn_range *range, int axes) {
    double linear = 0;
    double down = 0;
    double up = 0;
    for (int i = 0; i < axes; i++) {
        linear += fabs(range->along[i].slope);
        down += range->along[i].down;
        up += range->along[i].up;
    }
    range->low = gn_bounded(range->low);
    range->high = gn_bounded(range->high);
    range->centre = gn_larger(gn_smaller(gn_bounded(range->centre), range->high), range->low);
    const double reach = linear + (up - down);
    const bool holds = reach < GN_BOUNDLESS && fabs(range->centre) < GN_BOUNDLESS;
    if (axes && holds && !range->is_unknown) {
        const double slack = 0x1p-48 * (fabs(range->centre) + reach);
        range->low = gn_larger(range->low, range->centre - (linear - down + slack));
        range->high = gn_smaller(range->high, range->centre + (linear + up + slack));
    }
    const double width = range->high - range->low;
    if (!holds || up - down > 2 * width) {
        flatten(range, axes);
    }
    range->hidden = gn_smaller(range->hidden, width);
    range->shown = gn_smaller(range->shown, width);
}

// Takes over an operand's features, magnified by so much.
static void inherit(gn_range *made, const gn_range *from, double gain) {
    const double hidden = gn_bounded(from->hidden * gain);
    const bool is_alike = 4 * hidden > made->hidden;
    if (hidden > 4 * made->hidden || (is_alike && from->urgency > made->urgency)) {
        made->axis = from->axis;
        made->urgency = from->urgency;
    }
    made->hidden += hidden;
    made->shown += gn_bounded(from->shown * gain);
    made->has_pole |= from->has_pole;
    made->is_rapid |= from->is_rapid;
    made->rapid_axis = from->is_rapid ? from->rapid_axis : made->rapid_axis;
    made->is_unknown |= from->is_unknown && gain > 0;
}

static void begin(gn_range *made, double low, double high, double centre) {
    *made = (gn_range){.low = low, .high = high, .centre = centre, .along = made->along};
}

void gn_range_set(gn_range *made, int axes, double low, double high, double centre) {
    begin(made, gn_bounded(low), gn_bounded(high), gn_bounded(centre));
    memset(made->along, 0, (size_t)axes * sizeof(gn_along));
}

void gn_range_copy(gn_range *made, int axes, const gn_range *a) {
    gn_along *own = made->along;
    *made = *a;
    made->along = memcpy(own, a->along, (size_t)axes * sizeof(gn_along));
}

static gn_along scaled(const gn_along *along, double factor) {
    const double down = factor * along->down;
    const double up = factor * along->up;
    return (gn_along){factor * along->slope, gn_smaller(down, up), gn_larger(down, up)};
}

static gn_along added(gn_along a, gn_along b) {
    return (gn_along){a.slope + b.slope, a.down + b.down, a.up + b.up};
}

void gn_range_add(gn_range *made, int axes, const gn_range *a, double sign, const gn_range *b) {
    begin(made, a->low + (sign > 0 ? b->low : -b->high), a->high + (sign > 0 ? b->high : -b->low),
          a->centre + sign * b->centre);
    // The centres' rounding may be all that is left when they cancel.
    const double noise = 0x1p-52 * gn_smaller(fabs(a->centre), fabs(b->centre));
    for (int i = 0; i < axes; i++) {
        const gn_along sum = added(a->along[i], scaled(&b->along[i], sign));
        made->along[i] = sum.slope == 0 ? sum : added(sum, (gn_along){0, -noise, noise});
    }
    inherit(made, a, 1);
    inherit(made, b, 1);
    tighten(made, axes);
}

// Where both factors are nearly linear along an axis, their product bends only one way along it.
void gn_range_multiply(gn_range *made, int axes, const gn_range *a, const gn_range *b) {
    const double ends[] = {a->low * b->low, a->low * b->high, a->high * b->low, a->high * b->high};
    begin(made, gn_smaller(gn_smaller(ends[0], ends[1]), gn_smaller(ends[2], ends[3])),
          gn_larger(gn_larger(ends[0], ends[1]), gn_larger(ends[2], ends[3])),
          a->centre * b->centre);
    const double all_of_a = total_spread(a, axes);
    const double all_of_b = total_spread(b, axes);
    for (int i = 0; i < axes; i++) {
        const gn_along *x = &a->along[i];
        const gn_along *y = &b->along[i];
        const double bend = x->slope * y->slope;
        const double rest =
            gn_larger((gn_spread(x) * all_of_b + gn_spread(y) * all_of_a) / 2 - fabs(bend), 0);
        const gn_along second = {0, gn_smaller(bend, 0) - rest, gn_larger(bend, 0) + rest};
        made->along[i] = added(added(scaled(x, b->centre), scaled(y, a->centre)), second);
    }
    inherit(made, a, gn_range_size(b));
    inherit(made, b, gn_range_size(a));
    if (made->hidden == 0 && ((a->has_pole && b->is_rapid) || (b->has_pole && a->is_rapid))) {
        made->hidden = GN_BOUNDLESS; // as in sin(k * x) / x, whose peak is one period wide
        made->axis = made->rapid_axis;
        made->urgency = 2;
    }
    tighten(made, axes);
}

void gn_range_square(gn_range *made, int axes, const gn_range *a) {
    const double nearest = gn_larger(gn_larger(a->low, -a->high), 0);
    const double size = gn_range_size(a);
    begin(made, nearest * nearest, size * size, a->centre * a->centre);
    const double all = total_spread(a, axes);
    for (int i = 0; i < axes; i++) {
        made->along[i] = scaled(&a->along[i], 2 * a->centre);
        made->along[i].up += gn_spread(&a->along[i]) * all;
    }
    inherit(made, a, 2 * size);
    tighten(made, axes);
}

void gn_range_follow(gn_range *made, int axes, const gn_range *a, gn_along line, double gain) {
    begin(made, made->low, made->high, made->centre);
    const double all = total_spread(a, axes);
    for (int i = 0; i < axes; i++) {
        const double share = all > 0 ? gn_spread(&a->along[i]) / all : 0;
        made->along[i] = added(scaled(&a->along[i], line.slope),
                               (gn_along){0, share * line.down, share * line.up});
    }
    inherit(made, a, gain);
    tighten(made, axes);
}

void gn_range_merge(gn_range *made, int axes, const gn_range *choice, const gn_range *a,
                    const gn_range *b) {
    begin(made, made->low, made->high, made->centre);
    const double all = total_spread(choice, axes);
    const double gap = gn_bounded(fabs(a->centre - b->centre) + 0x1p-20 * (made->high - made->low));
    for (int i = 0; i < axes; i++) {
        const double share = all > 0 ? gn_spread(&choice->along[i]) / all : 0;
        const double own = gn_larger(gn_spread(&a->along[i]), gn_spread(&b->along[i]));
        made->along[i] = (gn_along){own + share * gap, 0, 0};
    }
    flatten(made, axes);
    inherit(made, a, 1);
    inherit(made, b, 1);
    inherit(made, choice, gn_larger(a->high - b->low, b->high - a->low));
    tighten(made, axes);
}

int gn_steepest_axis(const gn_range *range, int axes, double *variation) {
    int steepest = 0;
    double most = 0;
    for (int i = 0; i < axes; i++) {
        const gn_along *along = &range->along[i];
        const double own = 2 * fabs(along->slope) + (along->up - along->down);
        steepest = own > most ? i : steepest;
        most = gn_larger(own, most);
    }
    *variation = gn_smaller(most, range->high - range->low);
    return steepest;
}

bool gn_is_nearly_linear(const gn_range *range, int axes) {
    double excess = 0;
    for (int i = 0; i < axes; i++) {
        excess += range->along[i].up - range->along[i].down - fabs(range->along[i].slope);
    }
    return excess < 0;
}
