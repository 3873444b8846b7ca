// The order of additions. Both back ends follow it, which is why they give the same bits.
//
// 1. The axes are sorted by falling absolute stride, ties by axis number. They fall into three
//    groups: the reduced axes; the kept axes that come after every reduced one (inner); and the
//    other kept axes (outer). Each group is numbered as one flat, rising index.
// 2. One result is the reduction of one sequence, the reduced group. The sequence is cut into
//    leaves of `lanes * GN_LANE_DEPTH` elements; the last may be short.
// 3. Element `i` of a leaf belongs to lane `i % lanes`. A lane adds its elements one by one.
// 4. The lanes of all leaves, in order, are merged by a binary tree of neighbours: (0, 1), (2, 3)
//    and so on, then those results likewise. A node with no right neighbour moves up unchanged.
//
// So any aligned power-of-two run of leaves is a subtree, and a thread, block or chunk may take
// one. Nothing here depends on gaps, signs of strides, alignment, dtype or the machine.
//
// A scan cuts its sequence into chunks of GN_SCAN_CHUNK elements, those into leaves of
// GN_SCAN_LEAF, and those into runs of GN_SCAN_RUN. At each level, totals are added one by one,
// from the left. A result is `chunks + (leaves + (runs + elements))`, each the total of those
// before it in the level above, its own element included. So sums of positive numbers never fall.
//
// A row of a sparse matrix is cut into leaves of GN_SPARSE_LEAF entries, whose terms are added one
// by one, from zero. If there are several, their totals are the terms of another such row, whose
// leaves have GN_SPARSE_TOTALS.
#pragma once

#include "portable/prelude.h"

enum {
    GN_OUTER,
    GN_REDUCED,
    GN_INNER,
    GN_GROUPS
};

enum {
    GN_LANE_DEPTH = 32,
    GN_FEWEST_LANES = 8,    // of a sequence that is not short, with no inner axes
    GN_MAX_LANES = 128,     // a warp that loads four elements a thread
    GN_SHORT_SEQUENCE = 16, // up to here, merging lanes would cost more than the additions
};

enum {
    GN_SPARSE_LEAF = 64,
    GN_SPARSE_TOTALS = 4096,
};

enum {
    GN_SCAN_RUN = 16,
    GN_SCAN_LEAF = GN_SCAN_RUN * GN_SCAN_RUN,
    GN_SCAN_CHUNK = GN_SCAN_LEAF * GN_SCAN_RUN,
};

// Lanes exist to make neighbours in memory independent of each other. Inner axes do that already,
// so the more of them there are, the fewer lanes.
GN_INLINE int64_t gn_lanes(int64_t length, int64_t inner) {
    if (length <= GN_SHORT_SEQUENCE) {
        return 1;
    }
    int64_t lanes = GN_FEWEST_LANES;
    while (lanes < GN_MAX_LANES && lanes * 8 < length) {
        lanes *= 2;
    }
    while (lanes > 1 && inner > GN_MAX_LANES / lanes) {
        lanes /= 2;
    }
    return lanes;
}
