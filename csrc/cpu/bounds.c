#include "cpu/bounds.h"

#include "portable/formula.h"

#include <stdlib.h>

enum {
    EVEN_POINTS = 5, // across a function's argument; its centre and the two sides of zero follow
    POINTS = EVEN_POINTS + 3,
};

// A rule's outermost nodes see a corner that a plane cuts off this deeply.
static const double least_cut = 1.0 / 6;

gn_bounds *gn_bounds_new(const gn_outline *outline) {
    const int64_t axes = outline->axes;
    int64_t summits = 0;
    for (int i = 0; i < outline->steps; i++) {
        summits += outline->step[i].variables > 0;
    }
    gn_bounds *self =
        malloc(sizeof *self + outline->steps * (sizeof(gn_range) + axes * sizeof(gn_along)) +
               summits * (sizeof(gn_summit) + gn_summit_doubles(axes) * sizeof(double)));
    if (!self) {
        return NULL;
    }
    self->outline = outline;
    self->range = (gn_range *)(self + 1);
    self->summit = (gn_summit *)(self->range + outline->steps);
    gn_along *along = (gn_along *)(self->summit + summits);
    for (int i = 0; i < outline->steps; i++, along += axes) {
        self->range[i].along = along;
    }
    double *room = (double *)along;
    for (int i = 0; i < summits; i++, room += gn_summit_doubles(axes)) {
        self->summit[i] = (gn_summit){0, 0, room, room + axes, room + 2 * axes};
    }
    return self;
}

// A feature of that height, in a box that is `excess` times too wide for it.
static void note_feature(gn_range *made, double height, double excess, int axis) {
    if (excess <= 1) {
        made->shown = gn_larger(made->shown, height);
        return;
    }
    if (4 * made->hidden < height) { // or else the operand's own features come first
        made->axis = axis;
        made->urgency = excess;
    }
    made->hidden = gn_larger(made->hidden, height);
}

// Whether samples are sure to fall on both sides of where `u` changes sign.
static bool is_plain_front(const gn_range *u, int axes) {
    double linear = 0;
    double lowest = u->centre;
    double highest = u->centre;
    for (const gn_along *along = u->along; along < u->along + axes; along++) {
        linear += fabs(along->slope);
        lowest += along->up - fabs(along->slope);
        highest += along->down + fabs(along->slope);
    }
    return gn_smaller(-lowest, highest) > least_cut * 2 * linear;
}

static double dot(const double *a, const double *b, int axes) {
    double total = 0;
    for (int i = 0; i < axes; i++) {
        total += a[i] * b[i];
    }
    return total;
}

// Planes that are not independent may enclose a thin slab or a small cell. False if they could.
static bool add_front(gn_bounds *self, const gn_range *u) {
    const int axes = self->axes;
    gn_front made;
    for (int i = 0; i < axes; i++) {
        made.normal[i] = u->along[i].slope / (u->high - u->low);
    }
    const double length = sqrt(dot(made.normal, made.normal, axes));
    made.offset = u->centre / (u->high - u->low) / length;
    for (int i = 0; i < axes; i++) {
        made.across[i] = made.normal[i] /= length;
    }
    for (const gn_front *each = self->front; each < self->front + self->fronts; each++) {
        const double cosine = dot(made.normal, each->normal, axes);
        if (fabs(cosine) > 1 - 0x1p-40 && fabs(made.offset - cosine * each->offset) < 0x1p-40) {
            return true;
        }
        const double share = dot(made.across, each->across, axes);
        for (int i = 0; i < axes; i++) {
            made.across[i] -= share * each->across[i];
        }
    }
    const double left = sqrt(dot(made.across, made.across, axes));
    for (int i = 0; i < axes; i++) {
        made.across[i] /= left;
    }
    const bool is_independent = left > 0.3;
    if (is_independent && self->fronts < GN_MOST_FRONTS) {
        self->front[self->fronts++] = made;
    }
    return is_independent;
}

// Of a jump or a kink of that height, where `u` changes sign.
static void note_front(gn_bounds *self, gn_range *made, const gn_range *u, double height) {
    if (self->axes && !u->is_unknown) {
        double variation = 0;
        const bool is_seen = is_plain_front(u, self->axes) && add_front(self, u);
        note_feature(made, height, is_seen ? 1 : 2, gn_steepest_axis(u, self->axes, &variation));
    }
}

// For a value from `low` to `high` that jumps as `u` changes.
static void jump(gn_range *made, int axes, const gn_range *u, double low, double high,
                 double centre) {
    made->low = low;
    made->high = high;
    made->centre = centre;
    gn_range_follow(made, axes, u, (gn_along){0, low - centre, high - centre}, GN_BOUNDLESS);
}

static void compare(gn_bounds *self, gn_range *made, const gn_range *u) {
    const int axes = self->axes;
    if (u->high < 0 || u->low >= 0) {
        gn_range_set(made, axes, u->high < 0, u->high < 0, u->high < 0);
        return;
    }
    jump(made, axes, u, 0, 1, u->centre < 0);
    if (u->high > 0) {
        note_front(self, made, u, 1);
    }
}

// What has a slope is zero on no volume.
static void test_for_zero(gn_range *made, int axes, const gn_range *u) {
    bool has_slope = false;
    for (int i = 0; i < axes; i++) {
        has_slope |= u->along[i].slope != 0;
    }
    if (u->low > 0 || u->high < 0 || has_slope || u->low == u->high) {
        const bool is_zero = u->low == 0 && u->high == 0;
        gn_range_set(made, axes, is_zero, is_zero, is_zero);
    } else {
        jump(made, axes, u, 0, 1, u->centre == 0);
    }
}

// The overestimate of a curved difference can be on either side.
static double kink_height(const gn_range *made, const gn_range *gap, int axes) {
    return gn_is_nearly_linear(gap, axes) ? gn_smaller(gap->high, -gap->low)
                                          : made->high - made->low;
}

static void take_larger(gn_bounds *self, gn_range *made, const gn_range *a, const gn_range *b,
                        const gn_range *gap) {
    const int axes = self->axes;
    if (gap->low >= 0 || gap->high <= 0) {
        gn_range_copy(made, axes, gap->low >= 0 ? a : b);
        return;
    }
    gn_range choice = *gap;
    choice.hidden = choice.shown = 0; // those of both are counted anyway
    made->low = gn_larger(a->low, b->low);
    made->high = gn_larger(a->high, b->high);
    made->centre = gn_larger(a->centre, b->centre);
    gn_range_merge(made, axes, &choice, a, b);
    note_front(self, made, gap, kink_height(made, gap, axes));
}

static void take_absolute(gn_bounds *self, gn_range *made, const gn_range *u) {
    const double slope = u->low >= 0 ? 1 : -1;
    const bool has_kink = u->low < 0 && u->high > 0;
    made->low = gn_larger(gn_larger(u->low, -u->high), 0);
    made->high = gn_range_size(u);
    made->centre = fabs(u->centre);
    const gn_along bent = {0, -made->centre, made->high - made->centre};
    gn_range_follow(made, self->axes, u, has_kink ? bent : (gn_along){slope, 0, 0}, 1);
    if (has_kink) {
        note_front(self, made, u, kink_height(made, u, self->axes));
    }
}

static void choose(gn_range *made, int axes, const gn_range *test, const gn_range *a,
                   const gn_range *b) {
    if (test->low > 0.5 || test->high < 0.5) {
        gn_range_copy(made, axes, test->low > 0.5 ? a : b);
        return;
    }
    made->low = gn_smaller(a->low, b->low);
    made->high = gn_larger(a->high, b->high);
    made->centre = test->centre > 0.5 ? a->centre : b->centre;
    gn_range_merge(made, axes, test, a, b);
}

static void cut_at_integers(gn_bounds *self, gn_range *made, const gn_range *u, bool is_fraction) {
    const int axes = self->axes;
    const double first = floor(u->low);
    const double middle = floor(u->centre);
    const double last = floor(u->high);
    if (first < last) {
        jump(made, axes, u, is_fraction ? 0 : first, is_fraction ? 1 : last,
             is_fraction ? u->centre - middle : middle);
        gn_range gap = *u; // from the last jump; with several, it has no plain front
        gap.centre = u->high - u->low > 1 ? GN_BOUNDLESS : u->centre - last;
        if (u->high > first + 1) {
            note_front(self, made, &gap, made->high - made->low);
        }
    } else if (is_fraction) {
        gn_range_copy(made, axes, u);
        made->low -= first;
        made->high -= first;
        made->centre -= first;
    } else {
        gn_range_set(made, axes, first, first, first);
    }
}

typedef struct {
    double at[POINTS];
    double value[POINTS];
} samples;

// An end at zero gets the sign of the side that the interval lies on.
static void place_points(samples *taken, double low, double high, double centre) {
    double *at = taken->at;
    for (int i = 0; i < EVEN_POINTS; i++) {
        at[i] = low + (high - low) * (i / (EVEN_POINTS - 1.0));
    }
    at[0] = low == 0 ? 0.0 : low;
    at[EVEN_POINTS - 1] = high == 0 && low < 0 ? -0.0 : high;
    at[EVEN_POINTS] = gn_larger(gn_smaller(centre, at[EVEN_POINTS - 1]), at[0]);
    at[EVEN_POINTS + 1] = low < 0 && high > 0 ? -0.0 : at[0];
    at[EVEN_POINTS + 2] = low < 0 && high > 0 ? 0.0 : at[0];
}

// From a function's samples, whose extremes are within `margin` of its own.
static void fit(gn_range *made, int axes, const gn_range *u, samples *taken, double margin,
                double limit) {
    double *value = taken->value;
    const double *at = taken->at;
    double low = GN_BOUNDLESS;
    double high = -GN_BOUNDLESS;
    for (int i = 0; i < POINTS; i++) {
        value[i] = gn_bounded(value[i]);
        low = gn_smaller(value[i], low);
        high = gn_larger(value[i], high);
    }
    made->low = gn_larger(low - margin, -limit);
    made->high = gn_smaller(high + margin, limit);
    made->centre = value[EVEN_POINTS];
    const double width = at[EVEN_POINTS - 1] - at[0];
    const bool is_whole = at[0] == u->low && at[EVEN_POINTS - 1] == u->high && width > 0;
    gn_along line = {is_whole ? (value[EVEN_POINTS - 1] - value[0]) / width : 0, 0, 0};
    double rise = margin;
    for (int i = 0; i < POINTS; i++) {
        const double off = value[i] - made->centre - line.slope * (at[i] - at[EVEN_POINTS]);
        line.down = gn_smaller(off, line.down);
        line.up = gn_larger(off, line.up);
        rise = i + 1 < EVEN_POINTS ? gn_larger(fabs(value[i + 1] - value[i]), rise) : rise;
    }
    const double between = (line.up - line.down) / 4 + margin; // the samples
    line.down -= between;
    line.up += between;
    if (!(between < GN_BOUNDLESS) || !(fabs(line.slope) < GN_BOUNDLESS)) {
        line = (gn_along){0, made->low - made->centre, made->high - made->centre};
    }
    gn_range_follow(made, axes, u, line, width > 0 ? gn_bounded(16 * rise / width) : 0);
}

// No wave bends more than a sine does. Samples that rise steeply enough hide no crest.
static double crest_margin(const samples *taken) {
    const double gap = taken->at[1] - taken->at[0];
    bool is_monotone = true;
    for (int i = 0; i + 1 < EVEN_POINTS; i++) {
        is_monotone &= fabs(taken->value[i + 1] - taken->value[i]) > gap * gap / 2;
    }
    return is_monotone ? 0 : gn_smaller(gap * gap / 8, 2);
}

// A true pole is left to the samples, since no box around it would ever be narrow enough.
static double excess_of_power(const gn_bounds *self, gn_range *made, const gn_range *u,
                              double exponent, double variation) {
    const double resolution = self->outline->resolution;
    const double nearest = gn_larger(u->low, -u->high);
    if (exponent >= 0) {
        return exponent * variation / gn_range_size(u) / resolution;
    }
    if (nearest > 0) {
        const double ratio = variation / nearest;
        return gn_larger(ratio / 4, -exponent * log1p(ratio)) / resolution;
    }
    made->has_pole = true;
    if (nearest < 0 && !gn_is_nearly_linear(u, self->axes)) {
        return GN_BOUNDLESS;
    }
    made->is_unknown |= nearest < 0;
    return 0;
}

static void apply(gn_bounds *self, gn_range *made, const gn_bound_step *step, const gn_range *u) {
    samples taken;
    const double low = gn_smaller(gn_larger(u->low, step->low), step->high);
    const double high = gn_smaller(gn_larger(u->high, step->low), step->high);
    double exponent = step->takes_exponent ? self->range[step->operand[1]].centre : -1;
    const bool needs_sign = exponent != floor(exponent);
    place_points(&taken, needs_sign ? gn_larger(low, 0) : low,
                 needs_sign ? gn_larger(high, 0) : high, u->centre);
    char *one[] = {(char *)taken.at, (char *)taken.value};
    char *two[] = {one[0], (char *)&exponent, one[1]};
    const intptr_t strides[] = {8, step->takes_exponent ? 0 : 8, 8};
    step->loop(step->takes_exponent ? two : one, &(intptr_t){POINTS}, strides, step->data);
    const bool is_wave = step->growth == GN_WAVE || step->growth == GN_FADING_WAVE;
    fit(made, self->axes, u, &taken, is_wave ? crest_margin(&taken) : 0,
        is_wave ? 1 : GN_BOUNDLESS);
    double variation = 0;
    const int axis = gn_steepest_axis(u, self->axes, &variation);
    if (variation == 0 || u->is_unknown || step->growth == GN_GENTLE) {
        return;
    }
    if (is_wave && variation > self->outline->resolution && !u->has_pole) {
        made->is_rapid = true;
        made->rapid_axis = axis;
    }
    if (step->growth == GN_WAVE || (step->growth == GN_LOGARITHM && u->low <= 0)) {
        return;
    }
    const double unit = step->growth >= GN_LINGERING ? gn_larger(gn_larger(low, -high), 1) : 1;
    const double excess = step->growth == GN_POWER || step->growth == GN_LOGARITHM
                              ? excess_of_power(self, made, u, exponent, variation)
                              : variation / unit / self->outline->resolution;
    if (excess > 0) {
        note_feature(made, made->high - made->low, excess, axis);
    }
}

// A spike hides if it reaches well beyond what even samples of the argument show, or if nearly all
// of the change lies between two of those.
static void interpolate(gn_range *made, int axes, const gn_bound_step *step, const gn_range *u) {
    samples taken;
    place_points(&taken, u->low, u->high, u->centre);
    double low = GN_BOUNDLESS;
    double high = -GN_BOUNDLESS;
    for (int i = 0; i < POINTS; i++) {
        taken.value[i] = gn_interpolate(taken.at[i], step->knots, step->values, step->knot_count);
        low = gn_smaller(taken.value[i], low);
        high = gn_larger(taken.value[i], high);
    }
    const double seen = high - low;
    double rise = 0;
    for (int i = 0; i + 1 < EVEN_POINTS; i++) {
        rise = gn_larger(fabs(taken.value[i + 1] - taken.value[i]), rise);
    }
    int64_t knot = 0;
    for (int64_t span = step->knot_count; span > 1; span -= span / 2) {
        knot += step->knots[knot + span / 2] < u->low ? span / 2 : 0;
    }
    for (; knot < step->knot_count && step->knots[knot] <= u->high; knot++) {
        low = step->knots[knot] < u->low ? low : gn_smaller(step->values[knot], low);
        high = step->knots[knot] < u->low ? high : gn_larger(step->values[knot], high);
    }
    jump(made, axes, u, gn_bounded(low), gn_bounded(high), taken.value[EVEN_POINTS]);
    if (axes && !u->is_unknown) {
        double variation = 0;
        note_feature(made, made->high - made->low,
                     high - low > 1.5 * seen || rise > 0.75 * seen ? 2 : 1,
                     gn_steepest_axis(u, axes, &variation));
    }
}

// It is neither a number nor a coordinate.
static void take_step(gn_bounds *self, int number) {
    const gn_bound_step *step = &self->outline->step[number];
    const int axes = self->axes;
    gn_range *made = &self->range[number];
    const gn_range *a = &self->range[step->operand[0]];
    const gn_range *b = &self->range[step->operand[1]];
    const gn_range *c = &self->range[step->operand[2]];
    switch (step->op) {
    case GN_BOUND_ADD:
    case GN_BOUND_SUBTRACT:
        gn_range_add(made, axes, a, step->op == GN_BOUND_ADD ? 1 : -1, b);
        break;
    case GN_BOUND_MULTIPLY:
        gn_range_multiply(made, axes, a, b);
        break;
    case GN_BOUND_SQUARE:
        gn_range_square(made, axes, a);
        break;
    case GN_BOUND_LARGER:
        take_larger(self, made, a, b, c);
        break;
    case GN_BOUND_ABSOLUTE:
        take_absolute(self, made, a);
        break;
    case GN_BOUND_CHOOSE:
        choose(made, axes, a, b, c);
        break;
    case GN_BOUND_IS_NEGATIVE:
        compare(self, made, a);
        break;
    case GN_BOUND_IS_ZERO:
        test_for_zero(made, axes, a);
        break;
    case GN_BOUND_FLOOR:
    case GN_BOUND_FRACTION:
        cut_at_integers(self, made, a, step->op == GN_BOUND_FRACTION);
        break;
    case GN_BOUND_INTERPOLATE:
        interpolate(made, axes, step, a);
        break;
    case GN_BOUND_FUNCTION:
        apply(self, made, step, a);
        break;
    default:
        gn_range_set(made, axes, -GN_BOUNDLESS, GN_BOUNDLESS, 0);
        made->is_unknown = true;
    }
}

void gn_bounds_begin(gn_bounds *self, const double *shared, int shared_count, const double *own) {
    const gn_outline *outline = self->outline;
    gn_summit *summit = self->summit;
    self->axes = outline->axes;
    self->fronts = 0;
    for (int i = 0; i < outline->steps; i++) {
        const gn_bound_step *step = &outline->step[i];
        if (step->variables) {
            (summit++)->sign = 0;
        }
        const int which = step->operand[0];
        if (step->op == GN_BOUND_NUMBER) {
            const double number = which < shared_count ? shared[which] : own[which - shared_count];
            gn_range_set(&self->range[i], self->axes, number, number, number);
        } else if (!step->varies) {
            take_step(self, i);
        }
    }
}

static void heed_summit(gn_bounds *self, const gn_summit *summit, int number) {
    const gn_bound_step *step = &self->outline->step[number];
    double low[GN_MOST_AXES];
    double high[GN_MOST_AXES];
    bool are_coordinates = true;
    for (int i = 0; i < step->variables; i++) {
        low[i] = self->range[step->variable[i]].low;
        high[i] = self->range[step->variable[i]].high;
        are_coordinates &= self->outline->step[step->variable[i]].op == GN_BOUND_COORDINATE;
    }
    gn_heed_summit(summit, &self->range[number], are_coordinates ? self->axes : 0, step->variables,
                   low, high);
}

void gn_bound(gn_bounds *self, const double *low, const double *high, bool models) {
    const gn_outline *outline = self->outline;
    const gn_summit *summit = self->summit;
    self->axes = models ? outline->axes : 0;
    self->fronts = 0;
    for (int i = 0; i < outline->steps; i++) {
        const gn_bound_step *step = &outline->step[i];
        const int axis = step->operand[0];
        if (step->op == GN_BOUND_COORDINATE) {
            const double half = (high[axis] - low[axis]) / 2;
            gn_range_set(&self->range[i], self->axes, low[axis], high[axis], low[axis] + half);
            self->range[i].along[axis].slope = half;
        } else if (step->varies) {
            take_step(self, i);
        }
        if (step->variables && models && summit->sign != 0) {
            heed_summit(self, summit, i);
        }
        summit += step->variables > 0;
    }
}

// A box's slopes are the gradient at its centre, times its half-widths.
static void find_summit(gn_bounds *self, gn_summit *summit, int number) {
    const gn_bound_step *step = &self->outline->step[number];
    const int count = self->axes = step->variables;
    double sizes[GN_MOST_AXES];
    memcpy(sizes, summit->place, (size_t)count * sizeof *sizes);
    for (int moved = -1; moved < count; moved++) {
        for (int i = 0; i < count; i++) {
            gn_range *variable = &self->range[step->variable[i]];
            const double centre = i == moved ? sizes[i] : 0;
            gn_range_set(variable, count, centre - sizes[i], centre + sizes[i], centre);
            variable->along[i].slope = sizes[i];
        }
        for (int i = 0; i < step->terms; i++) {
            take_step(self, (int)step->term[i]);
        }
        for (int64_t i = 0; i < count; i++) {
            summit->gradients[(moved + 1L) * count + i] =
                self->range[number].along[i].slope / sizes[i];
        }
        summit->height = moved < 0 ? self->range[number].centre : summit->height;
    }
    gn_find_summit(summit, count, sizes);
}

void gn_find_summits(gn_bounds *self) {
    const gn_outline *outline = self->outline;
    gn_summit *summit = self->summit;
    for (const gn_bound_step *step = outline->step; step < outline->step + outline->steps; step++) {
        for (int i = 0; i < step->variables; i++) {
            const double size = gn_range_size(&self->range[step->variable[i]]);
            summit->place[i] = size > 0 && size < 1e100 ? size : 1;
        }
        summit += step->variables > 0;
    }
    summit = self->summit;
    for (int i = 0; i < outline->steps; i++) {
        if (outline->step[i].variables) {
            find_summit(self, summit++, i);
        }
    }
}
