// A Python array, on the host or a device, as a view.
#pragma once

#include "python/api.h"

#include "core/call.h"

typedef struct {
    PyObject *object; // an ndarray or a DeviceArray, owned; NULL if there is none
    PyObject *given;  // for an `out`, what the caller passed; borrowed
    int device;       // where a DeviceArray lives, or GN_AUTO for an ndarray
    gn_view view;
} gnpy_array;

// As np.asanyarray, but it refuses a masked array.
PyObject *gnpy_as_ndarray(PyObject *anything);

bool gnpy_view_ndarray(PyArrayObject *ndarray, gn_view *view);
// Raises ValueError unless the array, whose view this is, can be an `out`.
bool gnpy_check_writable(PyArrayObject *ndarray, const gn_view *view);

// Another library's GPU array becomes a DeviceArray over its memory.
// These three leave `array` safe to release, whether or not they succeed.
bool gnpy_array_from(PyObject *anything, gnpy_array *array);
bool gnpy_array_for_out(PyObject *out, gnpy_array *array);
// Makes an array with the dtype, shape and gapless strides that array->view already has: a
// DeviceArray on `device`, or an ndarray if that is GN_AUTO.
bool gnpy_array_allocate(gnpy_array *array, int device);

static inline void gnpy_array_release(gnpy_array *array) {
    Py_CLEAR(array->object);
}

// Raises ValueError if the view's size in bytes would not fit an int64.
bool gnpy_check_size(const gn_view *view);
PyObject *gnpy_shape_tuple(const gn_view *view);
// Raises ValueError. `format` takes `job` as %s, then the two views' shapes as %S.
void gnpy_raise_shapes(const char *format, const char *job, const gn_view *a, const gn_view *b);
// Reads an axis of an array of `rank` dimensions; negative ones count from the end.
bool gnpy_parse_axis(PyObject *argument, int rank, int *axis);
