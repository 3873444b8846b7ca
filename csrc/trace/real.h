// The real array or scalar that a traced value stands for.
#pragma once

#include "trace/value.h"

// gpunum/_trace/kinds.py has the same names.
typedef enum {
    GNTR_READ,    // an ndarray that is not written, nor kept
    GNTR_LEND,    // an ndarray, which is the array's memory for as long as it or a view of it lives
    GNTR_EXPOSE,  // the same, for good
    GNTR_DELIVER, // after the call: a DeviceArray if the call had one
} gntr_access;

// It runs what is pending if it must. An array that is pinned on a GPU gives a DeviceArray.
PyObject *gntr_real(gntr_value *value, gntr_access access);
// For GNTR_DELIVER, from a store and a view in its values' terms.
PyObject *gntr_deliver(const gntr_trace *trace, gntr_store *store, int64_t offset,
                       const gn_view *view, bool is_scalar, bool is_read_only);

// A view, given in its values' terms, of one of a store's copies.
PyObject *gntr_part_in(PyObject *array, const gntr_store *store, int64_t offset,
                       const gn_view *given, bool is_writable);

// A copy of a view of a store that is lent.
PyObject *gntr_snapshot(const gntr_store *store, int64_t offset, const gn_view *view);

// The element, if the host has it already. Otherwise NULL, with no exception.
PyObject *gntr_element_at_hand(gntr_value *value, int64_t offset);

// NumPy does these itself while the trace is direct, and after it has ended. They return NULL with
// no exception if they decline.
PyObject *gntr_direct_ufunc(PyObject *ufunc, PyObject *const *operands, int count,
                            PyObject *target);
PyObject *gntr_direct_subscript(gntr_value *value, PyObject *key);
PyObject *gntr_direct_assign(gntr_value *value, PyObject *key, PyObject *source);
