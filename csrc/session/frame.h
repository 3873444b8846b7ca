// A value's strides refer to its store's layout. If that has gaps, the store's copies may have been
// packed since, and their own layout is the frame.
#pragma once

#include "session/store.h"

// Turns a view in terms of `layout` into one of the same elements packed in that order.
void gntr_repack(const gn_view *layout, const gn_axis_order *order, int64_t *offset, gn_view *view);
// Whether each axis steps over all the faster ones, so that no two elements are one.
bool gntr_is_nested(const gn_view *view);

// Turns the view into what it is in the store's copies, and returns its offset there.
int64_t gntr_in_frame(const gntr_store *store, int64_t offset, gn_view *view);
// A view, given in its values' terms, of one of a store's copies.
PyObject *gntr_view_in(PyObject *array, const gntr_store *store, int64_t offset,
                       const gn_view *given, bool is_writable);

// A copy of a view of a store that is lent.
PyObject *gntr_snapshot(const gntr_store *store, int64_t offset, const gn_view *view);
