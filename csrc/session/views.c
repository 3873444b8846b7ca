#include "session/views.h"

#include "python/device_array.h"
#include "python/dtype.h"
#include "session/frame.h"

PyObject *gntr_ndarray_at(PyObject *base, char *data, const gn_view *view, PyArray_Descr *dtype,
                          bool is_writable) {
    PyObject *array =
        PyArray_NewFromDescr(&PyArray_Type, dtype, view->rank, view->shape, view->stride, data,
                             is_writable ? NPY_ARRAY_WRITEABLE : 0, NULL);
    if (array && PyArray_SetBaseObject((PyArrayObject *)array, Py_NewRef(base)) < 0) {
        Py_CLEAR(array);
    }
    return array;
}

PyObject *gntr_ndarray_view(PyObject *base, int64_t offset, const gn_view *view, bool is_writable) {
    PyArrayObject *array = (PyArrayObject *)base;
    return gntr_ndarray_at(base, PyArray_BYTES(array) + offset, view,
                           (PyArray_Descr *)Py_NewRef(PyArray_DESCR(array)),
                           is_writable && PyArray_ISWRITEABLE(array));
}

PyObject *gntr_ndarray_over(PyObject *base, const gn_view *view, bool is_writable) {
    PyArray_Descr *dtype = gnpy_descriptor(view->dtype);
    if (view->swapped) {
        Py_SETREF(dtype, PyArray_DescrNewByteorder(dtype, NPY_SWAP));
    }
    return dtype ? gntr_ndarray_at(base, view->data, view, dtype, is_writable) : NULL;
}

PyObject *gntr_array_view(PyObject *array, int64_t offset, const gn_view *view) {
    return PyArray_Check(array) ? gntr_ndarray_view(array, offset, view, true)
                                : gnpy_device_array_view((gnpy_device_array *)array, offset,
                                                         view->rank, view->shape, view->stride);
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
