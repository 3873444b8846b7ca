// NumPy's arrays, shapes and axes.
#pragma once

#include "python/api.h"

#include "core/view.h"

// Raises TypeError for an array, also within lists, that has a mask or units besides its numbers.
bool gnpy_check_plain(PyObject *anything);
// As np.asanyarray, for what has passed that check. It refuses a sparse matrix.
PyObject *gnpy_as_ndarray(PyObject *anything);

bool gnpy_view_ndarray(PyArrayObject *ndarray, gn_view *view);
// With the view's dtype, shape and gapless strides. It sets view->data.
PyObject *gnpy_new_ndarray(gn_view *view);
// Raises ValueError unless an array with this view and flag can be an `out`.
bool gnpy_check_writable(const gn_view *view, bool is_writable);

// Raises ValueError if the view's size in bytes would not fit an int64.
bool gnpy_check_size(const gn_view *view);
PyObject *gnpy_shape_tuple(const gn_view *view);
// Raises ValueError. `format` takes `job` as %s, then the two views' shapes as %S.
void gnpy_raise_shapes(const char *format, const char *job, const gn_view *a, const gn_view *b);
// Reads an axis of an array of `rank` dimensions; negative ones count from the end.
bool gnpy_parse_axis(PyObject *argument, int rank, int *axis);
// Reads a sequence of GN_MAX_RANK integers at most. Returns their number, or -1.
int gnpy_parse_integers(PyObject *sequence, int64_t *integers);
// Reads the arguments of a `_view` method: (offset, shape, strides[, read-only]).
bool gnpy_parse_view(PyObject *arguments, int64_t *offset, gn_view *view, int *read_only);
