#include "cpu/neighbours.h"

enum {
    FAR_NARROWER = 6,
    FAR_DENSER = 4, // than the two sides of a kink are
};

// Of some regions.
typedef struct {
    double low[GN_MOST_DIMENSIONS];
    double high[GN_MOST_DIMENSIONS];
    double least_half[GN_MOST_DIMENSIONS];
} hull;

static hull hull_of(double *const *regions, int64_t count, int dimensions) {
    hull made = {{0}, {0}, {0}};
    for (int i = 0; i < dimensions; i++) {
        made.low[i] = made.least_half[i] = GN_INFINITY;
        made.high[i] = -GN_INFINITY;
        for (int64_t k = 0; k < count; k++) {
            const double half = regions[k][dimensions + i];
            made.low[i] = fmin(made.low[i], regions[k][i] - half);
            made.high[i] = fmax(made.high[i], regions[k][i] + half);
            made.least_half[i] = fmin(made.least_half[i], half);
        }
    }
    return made;
}

// The axis along which it is most too wide; or -1 if it is not, or does not touch them.
static int widest_axis(const double *region, const hull *others, int dimensions) {
    int widest = -1;
    double most = FAR_NARROWER;
    for (int i = 0; i < dimensions; i++) {
        const double reach = region[dimensions + i] + others->least_half[i] / 2;
        if (region[i] + reach < others->low[i] || region[i] - reach > others->high[i]) {
            return -1;
        }
        const double ratio = region[dimensions + i] / others->least_half[i];
        widest = ratio > most ? i : widest;
        most = fmax(ratio, most);
    }
    return widest;
}

static void doubt(double *wide, const double *narrow, int axis, int dimensions, int parts) {
    double share = 1;
    for (int i = 0; i < dimensions; i++) {
        share *= narrow[dimensions + i] / wide[dimensions + i];
    }
    gn_share *own = (gn_share *)(wide + 2L * dimensions);
    const gn_share *other = (const gn_share *)(narrow + 2L * dimensions);
    for (int part = 0; share < 1 && part < parts; part++) {
        const double excess = fabs(other[part].value - share * own[part].value);
        if (excess > own[part].error && excess > FAR_DENSER * share * own[part].magnitude) {
            own[part].error = excess;
            own[part].axis = axis;
        }
    }
}

static void swap(double **a, double **b) {
    double *first = *a;
    *a = *b;
    *b = first;
}

// Moves those whose centres lie in the lower half of the longest axis to the front.
static int64_t split(double **regions, int64_t count, const hull *all, int dimensions) {
    int axis = 0;
    for (int i = 1; i < dimensions; i++) {
        axis = all->high[i] - all->low[i] > all->high[axis] - all->low[axis] ? i : axis;
    }
    int64_t lower = 0;
    for (int64_t k = 0; k < count; k++) {
        if (regions[k][axis] < (all->low[axis] + all->high[axis]) / 2) {
            swap(&regions[lower++], &regions[k]);
        }
    }
    return lower > 0 && lower < count ? lower : count / 2;
}

static void compare(double **narrow, int64_t count, double **wide, int64_t candidates,
                    int dimensions, int parts) {
    const hull all = hull_of(narrow, count, dimensions);
    int64_t kept = 0;
    for (int64_t k = 0; k < candidates; k++) {
        const int axis = widest_axis(wide[k], &all, dimensions);
        if (axis >= 0 && count == 1) {
            doubt(wide[k], narrow[0], axis, dimensions, parts);
        } else if (axis >= 0) {
            swap(&wide[kept++], &wide[k]);
        }
    }
    if (kept > 0) {
        const int64_t lower = split(narrow, count, &all, dimensions);
        compare(narrow, lower, wide, kept, dimensions, parts);
        compare(narrow + lower, count - lower, wide, kept, dimensions, parts);
    }
}

void gn_heed_neighbours(double **narrow, double **wide, int64_t count, int dimensions, int parts) {
    compare(narrow, count, wide, count, dimensions, parts);
}
