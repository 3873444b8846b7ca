// `x[mask]` before it is compacted: all of `x`, and the mask. These are the usual steps of a masked
// update; each gives NULL or false with no exception if it is for gpunum/_array/selection.py.
#pragma once

#include "session/value.h"

typedef struct {
    PyObject_HEAD
    PyObject *values;    // NULL once it has been compacted
    PyObject *mask;      // a copy of the mask, the mask itself, and its version then
    PyObject *started;   // while that waits for its length, the array and the count; None, or NULL
    PyObject *compacted; // or NULL
} gntr_selection;

// The base of gpunum._array.selection.Selection.
extern PyTypeObject gntr_selection_type;

static inline bool gntr_is_selection(PyObject *object) {
    return Py_TYPE(object)->tp_base == &gntr_selection_type;
}

// Its values, if they are being recorded; or NULL.
gntr_value *gntr_selected(PyObject *object);

PyObject *gntr_select(gntr_value *array, PyObject *key);
// Of selections by one mask, and numbers.
PyObject *gntr_map_selections(PyObject *ufunc, PyObject *const *operands, int count);
bool gntr_assign_selection(gntr_value *target, PyObject *key, PyObject *given);
