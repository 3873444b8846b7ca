#include "core/view.h"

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

typedef struct {
    intptr_t begin;
    intptr_t end;
} address_range;

static address_range range_of(const gn_view *view) {
    address_range range = {(intptr_t)view->data, (intptr_t)view->data + gn_dtype_size(view->dtype)};
    for (int axis = 0; axis < view->rank; axis++) {
        const int64_t reach = (view->shape[axis] - 1) * view->stride[axis];
        range.begin += gn_min(reach, 0);
        range.end += gn_max(reach, 0);
    }
    return range;
}

bool gn_views_overlap(const gn_view *a, const gn_view *b) {
    if (a->on_gpu != b->on_gpu || gn_view_size(a) == 0 || gn_view_size(b) == 0) {
        return false;
    }
    const address_range first = range_of(a);
    const address_range second = range_of(b);
    return first.begin < second.end && second.begin < first.end;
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
