// How NumPy shapes and lays out the result of an element-wise operation. Traced values keep its
// strides, which decide whether a later reshape is a view or a copy.
#pragma once

#include "core/view.h"

// The axes, from slowest to fastest.
typedef struct {
    uint8_t axis[GN_MAX_RANK];
} gn_axis_order;

// Sets the result's rank and shape. False if the operands do not broadcast.
bool gn_broadcast(const gn_view *const *operands, int count, gn_view *result);
// As np.nditer's order "K": that of the operands' strides where they agree, and else C's.
void gn_common_order(const gn_view *const *operands, int count, int rank, gn_axis_order *order);
// That of the view's own strides.
static inline void gn_own_order(const gn_view *view, gn_axis_order *order) {
    gn_common_order(&view, 1, view->rank, order);
}

// Sets gapless strides. False if they, or the number of elements, would not fit an int64.
bool gn_view_pack(gn_view *view, const gn_axis_order *order);
// Whether the view has the strides that gn_view_pack would give it, where they matter.
bool gn_view_is_packed(const gn_view *view, const gn_axis_order *order);
