// The bytes that an access touches.
#include "runtime/program.h"

// A roll's seam moves all indices of one axis, from some index on. The seam names its axis by the
// group and the period, and the index by the cut.
static bool is_seam_of(const gn_seam *seam, int group, int64_t length, int64_t step) {
    return seam->group == group && seam->period == length * step && seam->cut % step == 0 &&
           seam->cut > 0 && seam->cut < seam->period;
}

// The least and the greatest offset along one axis, which lie at the ends of the runs between
// seams.
static gn_extent along_axis(const gn_access *access, int axis, int group, int64_t length,
                            int64_t step, int *seams_found) {
    int64_t ends[2 + 2 * GN_MAX_SEAMS] = {0, length - 1};
    const gn_seam *own[GN_MAX_SEAMS];
    int count = 0;
    for (int i = 0; i < access->seams; i++) {
        if (is_seam_of(&access->seam[i], group, length, step)) {
            ends[2 + 2 * count] = access->seam[i].cut / step;
            ends[3 + 2 * count] = access->seam[i].cut / step - 1;
            own[count++] = &access->seam[i];
        }
    }
    *seams_found += count;
    gn_extent reach = {0, 0};
    for (int end = 1; end < 2 + 2 * count; end++) {
        __int128 offset = (__int128)ends[end] * access->stride[axis];
        for (int i = 0; i < count; i++) {
            offset += ends[end] * step >= own[i]->cut ? own[i]->jump : 0;
        }
        if (offset < -GN_FARTHEST || offset > GN_FARTHEST) {
            return GN_EVERYWHERE;
        }
        reach =
            (gn_extent){gn_min(reach.begin, (int64_t)offset), gn_max(reach.end, (int64_t)offset)};
    }
    return reach;
}

static gn_extent with_seams(const gn_space *space, const gn_access *access) {
    gn_extent extent = gn_extent_of(access->offset, access->dtype, 0, NULL, NULL);
    int seams_found = 0;
    int64_t step = 1;
    for (int place = space->rank - 1; place >= 0; place--) {
        const int axis = space->order[place];
        const int group = place < space->outer_axes ? GN_OUTER : GN_INNER;
        step = place == space->outer_axes - 1 ? 1 : step;
        const gn_extent reach =
            along_axis(access, axis, group, space->shape[axis], step, &seams_found);
        extent = gn_extent_widened(extent, reach.begin, reach.end);
        step *= space->shape[axis];
    }
    return seams_found == access->seams ? extent : GN_EVERYWHERE;
}

gn_extent gn_access_extent(const gn_command *command, int number) {
    const gn_space *space = &command->space;
    const gn_access *access = &command->access[number];
    const bool is_output = number >= command->inputs;
    if (is_output && command->kind == GN_SCATTER) {
        const int64_t size = gn_dtype_size(access->dtype);
        return access->farthest ? GN_EVERYWHERE
                                : gn_extent_of(access->offset, access->dtype, 1,
                                               &command->scatter.length, &size);
    }
    int64_t shape[GN_MAX_RANK];
    for (int axis = 0; axis < space->rank; axis++) {
        shape[axis] =
            is_output && space->reduced[axis] && command->kind != GN_SCAN ? 1 : space->shape[axis];
    }
    const gn_extent plain =
        gn_extent_of(access->offset, access->dtype, space->rank, shape, access->stride);
    if (gn_extent_is_empty(plain)) {
        return plain;
    }
    if (access->seams == 0) {
        return access->farthest < 0 ? GN_EVERYWHERE : gn_extent_widened(plain, 0, access->farthest);
    }
    const bool may_wrap = !access->farthest && command->kind == GN_MAP && space->rank > 0 &&
                          !is_output && access->seams <= GN_MAX_SEAMS;
    return may_wrap ? with_seams(space, access) : GN_EVERYWHERE;
}

gn_extent gn_coefficients_extent(const gn_poly_command *poly) {
    const gn_access *access = &poly->coefficients;
    return gn_extent_of(access->offset, access->dtype, 1, &poly->count, access->stride);
}
