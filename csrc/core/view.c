#include "core/view.h"

#include <stddef.h>
#include <string.h>

int64_t gn_view_size(const gn_view *view) {
    int64_t size = 1;
    for (int axis = 0; axis < view->rank; axis++) {
        size *= view->shape[axis];
    }
    return size;
}

int64_t gn_view_bytes(const gn_view *view) {
    return gn_view_size(view) * gn_dtype_size(view->dtype);
}

void gn_view_insert_axis(gn_view *view, int axis) {
    for (int later = view->rank; later > axis; later--) {
        view->shape[later] = view->shape[later - 1];
        view->stride[later] = view->stride[later - 1];
    }
    view->shape[axis] = 1;
    view->stride[axis] = 0;
    view->rank++;
}

void gn_view_raise_rank(gn_view *view, int rank) {
    while (view->rank < rank) {
        gn_view_insert_axis(view, 0);
    }
}

void gn_view_move_axis_last(gn_view *view, int axis) {
    const int64_t length = view->shape[axis];
    const int64_t stride = view->stride[axis];
    for (; axis + 1 < view->rank; axis++) {
        view->shape[axis] = view->shape[axis + 1];
        view->stride[axis] = view->stride[axis + 1];
    }
    view->shape[axis] = length;
    view->stride[axis] = stride;
}

gn_extent gn_view_extent(const gn_view *view) {
    return gn_extent_of(0, view->dtype, view->rank, view->shape, view->stride);
}

void gn_view_copy(gn_view *to, const gn_view *from) {
    memcpy(to, from, offsetof(gn_view, shape));
    for (int axis = 0; axis < from->rank; axis++) {
        to->shape[axis] = from->shape[axis];
        to->stride[axis] = from->stride[axis];
    }
}

bool gn_views_overlap(const gn_view *a, const gn_view *b) {
    return a->on_gpu == b->on_gpu &&
           gn_extents_meet(a->data, gn_view_extent(a), b->data, gn_view_extent(b));
}

bool gn_views_coincide(const gn_view *a, const gn_view *b) {
    if (a->data != b->data || a->rank != b->rank ||
        gn_dtype_size(a->dtype) != gn_dtype_size(b->dtype)) {
        return false;
    }
    for (int axis = 0; axis < a->rank; axis++) {
        const bool same_step = a->shape[axis] == 1 || a->stride[axis] == b->stride[axis];
        if (a->shape[axis] != b->shape[axis] || !same_step) {
            return false;
        }
    }
    return true;
}

bool gn_view_repeats(const gn_view *view) {
    bool repeats = false;
    for (int axis = 0; axis < view->rank; axis++) {
        repeats = repeats || (view->shape[axis] > 1 && view->stride[axis] == 0);
    }
    return repeats && gn_view_size(view) > 0;
}

bool gn_same_shape(const gn_view *a, const gn_view *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

bool gn_same_layout(const gn_view *a, const gn_view *b) {
    bool same = gn_same_shape(a, b);
    for (int axis = 0; same && axis < a->rank; axis++) {
        same = a->shape[axis] == 1 || a->stride[axis] == b->stride[axis];
    }
    return same;
}

bool gn_broadcasts_to(const gn_view *view, const gn_view *target) {
    bool fits = view->rank <= target->rank;
    for (int back = 1; fits && back <= view->rank; back++) {
        const int64_t length = view->shape[view->rank - back];
        fits = length == 1 || length == target->shape[target->rank - back];
    }
    return fits;
}
