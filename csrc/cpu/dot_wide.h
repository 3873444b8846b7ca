// Rows of a matrix, summed or times one vector, with AVX-512. Only its registers hold the lanes of
// several rows at once, and only its masks make any length as quick as a round one.
#pragma once

#include "cpu/tile.h"

// As gn_dot_along, where `vector` is the same for every row. Returns how many rows it took: the
// last few may be left.
int64_t gn_dot_wide(gn_dtype dtype, const gn_values *matrix, const char *vector, const gn_box *box,
                    int64_t lanes, uint64_t *sums);

// The same for plain sums that have GN_MAX_LANES lanes. It takes every row.
void gn_sum_wide(gn_dtype dtype, const gn_values *rows, const gn_box *box, uint64_t *sums);
