// Float sums and dot products of one leaf, in the order of portable/order.h. They wait for memory
// or the cache alone, so they store neither terms nor lanes.
#pragma once

#include "cpu/tile.h"

// Writes a sum for each outer index of the box. It has no inner axes. Both
// operands have no gaps along a sequence; `b` is NULL for a plain sum.
void gn_dot_along(gn_dtype dtype, const gn_values *a, const gn_values *b, const gn_box *box,
                  int64_t lanes, bool from_memory, gn_states *sums);
// Whether that takes the rows of a matrix four at a time.
bool gn_dot_takes_fours(int64_t lanes);

// Writes a sum for each result of the box, which has one lane. `a` has no gaps along the inner
// group, and `b` repeats along it.
void gn_dot_across(gn_dtype dtype, const gn_values *a, const gn_values *b, const gn_box *box,
                   gn_states *sums);
