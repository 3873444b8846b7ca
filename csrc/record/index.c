#include "record/index.h"

#include <numpy/arrayscalars.h>

typedef struct {
    Py_ssize_t named; // axes that the key names
    Py_ssize_t integers;
    Py_ssize_t new_axes;
    Py_ssize_t ellipses;
} census;

static bool is_integer(PyObject *item) {
    return PyLong_CheckExact(item) ||
           (PyArray_IsScalar(item, Integer) && !PyArray_IsScalar(item, Timedelta));
}

static bool count_items(PyObject *const *items, Py_ssize_t count, census *found) {
    *found = (census){0, 0, 0, 0};
    for (Py_ssize_t i = 0; i < count; i++) {
        if (PySlice_Check(items[i])) {
            found->named++;
        } else if (items[i] == Py_None) {
            found->new_axes++;
        } else if (items[i] == Py_Ellipsis) {
            found->ellipses++;
        } else if (is_integer(items[i])) {
            found->named++;
            found->integers++;
        } else {
            return false;
        }
    }
    return true;
}

static bool check_census(const census *found, int rank) {
    const Py_ssize_t result_rank = rank - found->integers + found->new_axes;
    if (found->ellipses > 1) {
        PyErr_SetString(PyExc_IndexError, "an index can only have a single ellipsis ('...')");
    } else if (found->named > rank) {
        PyErr_Format(PyExc_IndexError, "too many indices: the array has %d dimensions, not %zd",
                     rank, found->named);
    } else if (result_rank > NPY_MAXDIMS) {
        PyErr_Format(PyExc_IndexError, "an array can have %d dimensions at most, not %zd",
                     NPY_MAXDIMS, result_rank);
    } else {
        return true;
    }
    return false;
}

static void add_axis(gn_view *view, int64_t length, int64_t stride) {
    view->shape[view->rank] = length;
    view->stride[view->rank] = stride;
    view->rank++;
}

static bool take_slice(const gn_view *array, int axis, PyObject *slice, gntr_indexed *part) {
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0) {
        return false;
    }
    const Py_ssize_t length = PySlice_AdjustIndices(array->shape[axis], &start, &stop, step);
    part->offset += length ? start * array->stride[axis] : 0;
    add_axis(&part->view, length, array->stride[axis] * (length > 1 ? step : 1));
    return true;
}

static bool take_integer(const gn_view *array, int axis, PyObject *integer, gntr_indexed *part) {
    const Py_ssize_t length = array->shape[axis];
    const Py_ssize_t position = PyNumber_AsSsize_t(integer, PyExc_IndexError);
    if (position == -1 && PyErr_Occurred()) {
        return false;
    }
    if (position < -length || position >= length) {
        PyErr_Format(PyExc_IndexError, "index %zd is out of bounds for axis %d with size %zd",
                     position, axis, length);
        return false;
    }
    part->offset += (position < 0 ? position + length : position) * array->stride[axis];
    return true;
}

bool gntr_index(const gn_view *array, PyObject *key, gntr_indexed *part) {
    const bool is_tuple = PyTuple_Check(key);
    PyObject *const *items = is_tuple ? PySequence_Fast_ITEMS(key) : &key;
    const Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(key) : 1;
    const int rank = array->rank;
    census found;
    bool ok = count_items(items, count, &found) && check_census(&found, rank);
    part->offset = 0;
    part->moves = false;
    part->is_element = found.integers == count && count == rank;
    part->view.dtype = array->dtype;
    part->view.rank = 0;
    int axis = 0;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        if (PySlice_Check(items[i])) {
            ok = take_slice(array, axis++, items[i], part);
        } else if (items[i] == Py_None) {
            add_axis(&part->view, 1, 0);
        } else if (items[i] == Py_Ellipsis) {
            for (const int end = axis + rank - (int)found.named; axis < end; axis++) {
                add_axis(&part->view, array->shape[axis], array->stride[axis]);
            }
        } else {
            ok = take_integer(array, axis++, items[i], part);
        }
    }
    for (; ok && axis < rank; axis++) {
        add_axis(&part->view, array->shape[axis], array->stride[axis]);
    }
    return ok;
}
