#include "session/frame.h"

#include "python/device_array.h"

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

int64_t gntr_in_frame(const gntr_store *store, int64_t offset, gn_view *view) {
    if (store->is_repacked) {
        gn_axis_order order;
        gn_own_order(&store->layout, &order);
        gntr_repack(&store->layout, &order, &offset, view);
    }
    return offset;
}

static bool is_all_of(const gn_view *frame, int64_t offset, const gn_view *view) {
    const size_t bytes = view->rank * sizeof *view->shape;
    return offset == 0 && view->rank == frame->rank &&
           memcmp(view->shape, frame->shape, bytes) == 0 &&
           memcmp(view->stride, frame->stride, bytes) == 0;
}

PyObject *gntr_view_in(PyObject *array, const gntr_store *store, int64_t offset,
                       const gn_view *given, bool is_writable) {
    gn_view view;
    gn_view_copy(&view, given);
    offset = gntr_in_frame(store, offset, &view);
    if (!gn_extent_holds(gn_view_extent(&store->frame),
                         gn_extent_of(offset, view.dtype, view.rank, view.shape, view.stride))) {
        return PyErr_Format(PyExc_ValueError, "a view would reach outside its array");
    }
    const bool is_host = PyArray_Check(array);
    const bool was_writable = is_host ? PyArray_ISWRITEABLE((PyArrayObject *)array)
                                      : !((gnpy_device_array *)array)->read_only;
    if (is_all_of(&store->frame, offset, &view) && (is_writable || !was_writable)) {
        return Py_NewRef(array);
    }
    if (is_host) {
        return gntr_ndarray_view(array, offset, &view, is_writable);
    }
    PyObject *made = gnpy_device_array_view((gnpy_device_array *)array, offset, view.rank,
                                            view.shape, view.stride);
    if (made) {
        ((gnpy_device_array *)made)->read_only |= !is_writable;
    }
    return made;
}

PyObject *gntr_snapshot(const gntr_store *store, int64_t offset, const gn_view *view) {
    PyObject *part = gntr_view_in(store->copy[GNTR_HOST], store, offset, view, false);
    PyObject *copy = part ? PyArray_NewCopy((PyArrayObject *)part, NPY_KEEPORDER) : NULL;
    Py_XDECREF(part);
    return copy;
}
