// A value's strides refer to its store's layout. If that has gaps, the store's copies may have been
// packed since, and their own layout is the frame.
#pragma once

#include "core/layout.h"

// Turns a view in terms of `layout` into one of the same elements packed in that order.
void gntr_repack(const gn_view *layout, const gn_axis_order *order, int64_t *offset, gn_view *view);
// Whether each axis steps over all the faster ones, so that no two elements are one.
bool gntr_is_nested(const gn_view *view);
