// A strided array in host or device memory. A view owns nothing.
#pragma once

#include "core/extent.h"

// NumPy's 64 dimensions, and one more: matvec's index space has an axis that no operand need have.
enum {
    GN_MAX_RANK = 65
};

typedef struct {
    char *data;
    gn_dtype dtype;
    bool swapped; // not in the machine's byte order
    bool on_gpu;
    int rank;
    int64_t shape[GN_MAX_RANK];
    int64_t stride[GN_MAX_RANK]; // bytes
} gn_view;

int64_t gn_view_size(const gn_view *view);
int64_t gn_view_bytes(const gn_view *view);
gn_extent gn_view_extent(const gn_view *view);
// Quicker than an assignment, which would copy the axes that are not in use.
void gn_view_copy(gn_view *to, const gn_view *from);

// Inserts an axis of length one before `axis`.
void gn_view_insert_axis(gn_view *view, int axis);
// Prepends axes of length one.
void gn_view_raise_rank(gn_view *view, int rank);
void gn_view_move_axis_last(gn_view *view, int axis);

bool gn_same_shape(const gn_view *a, const gn_view *b);
// The same, with equal strides where they matter.
bool gn_same_layout(const gn_view *a, const gn_view *b);
bool gn_broadcasts_to(const gn_view *view, const gn_view *target);

// Whether it is broadcast, so that several of its elements are one.
bool gn_view_repeats(const gn_view *view);
// Whether the address ranges meet. Interleaved views count as overlapping.
bool gn_views_overlap(const gn_view *a, const gn_view *b);
// Whether both name the same bytes at every index.
bool gn_views_coincide(const gn_view *a, const gn_view *b);
