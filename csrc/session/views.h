// Real arrays over the memory of others.
#pragma once

#include "python/array.h"

// At that address, in memory that `base` keeps alive. It takes over the dtype.
PyObject *gntr_ndarray_at(PyObject *base, char *data, const gn_view *view, PyArray_Descr *dtype,
                          bool is_writable);
// An ndarray with the view's shape and strides, `offset` bytes into an ndarray that it keeps alive.
PyObject *gntr_ndarray_view(PyObject *base, int64_t offset, const gn_view *view, bool is_writable);

// One at the view's own address, in memory that `base` keeps alive.
PyObject *gntr_ndarray_over(PyObject *base, const gn_view *view, bool is_writable);
// As gntr_ndarray_view, for an ndarray or a DeviceArray.
PyObject *gntr_array_view(PyObject *array, int64_t offset, const gn_view *view);
