#include "session/frame.h"

#include <stdlib.h>

bool gntr_is_nested(const gn_view *view) {
    gn_axis_order order;
    gn_own_order(view, &order);
    int64_t span = gn_dtype_size(view->dtype);
    for (int place = view->rank - 1; place >= 0; place--) {
        const int64_t length = view->shape[order.axis[place]];
        const int64_t step = llabs(view->stride[order.axis[place]]);
        if (length > 1 && step < span) {
            return false;
        }
        span += gn_max(length - 1, 0) * step;
    }
    return true;
}

static int64_t packed_offset(const gn_view *layout, const gn_axis_order *order, int64_t offset) {
    offset -= gn_view_extent(layout).begin;
    int64_t elements = 0;
    for (int place = 0; place < layout->rank; place++) {
        const int64_t length = layout->shape[order->axis[place]];
        const int64_t step = layout->stride[order->axis[place]];
        const int64_t index = length > 1 ? offset / llabs(step) : 0;
        offset -= index * llabs(step);
        elements = elements * length + (step < 0 ? length - 1 - index : index);
    }
    return elements * gn_dtype_size(layout->dtype);
}

void gntr_repack(const gn_view *layout, const gn_axis_order *order, int64_t *offset,
                 gn_view *view) {
    const int64_t start = gn_view_size(view) ? packed_offset(layout, order, *offset) : 0;
    for (int axis = 0; axis < view->rank; axis++) {
        const bool steps = view->shape[axis] > 1 && gn_view_size(view) > 0;
        view->stride[axis] =
            steps ? packed_offset(layout, order, *offset + view->stride[axis]) - start : 0;
    }
    *offset = start;
}
