// The real array or scalar that a traced value stands for.
#pragma once

#include "session/value.h"

typedef enum {
    GNTR_READ,    // an ndarray that is not written, nor kept
    GNTR_SHOW,    // an ndarray that is not written now, and is the array's memory while it lives
    GNTR_LEND,    // the same, and it may be written now
    GNTR_EXPOSE,  // the same, for good
    GNTR_DELIVER, // as the caller gets it: a DeviceArray if the call had one
} gntr_access;

// It runs what is pending if it must. An array that is pinned on a GPU gives a DeviceArray.
PyObject *gntr_materialise(gntr_value *value, gntr_access access);
// The same in a converted call, but the array is its twin from then on.
PyObject *gntr_twin_of(gntr_value *value, gntr_access access);
// For GNTR_DELIVER, from a store and a view in its values' terms.
PyObject *gntr_deliver(const gntr_trace *trace, gntr_store *store, int64_t offset,
                       const gn_view *view, bool is_scalar, bool is_read_only);

// The element, if the host has it already. Otherwise NULL, with no exception.
PyObject *gntr_element_at_hand(gntr_value *value, int64_t offset);

// Before the store is written in place: what has been recorded must see the numbers as they are
// now.
bool gntr_release_readers(gntr_trace *trace, const gntr_store *store);
