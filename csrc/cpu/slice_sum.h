// A float sum, dot product or variance on one thread, with no plan, for the slices of a compiled
// loop.
#pragma once

// As gn_batch's `dot`, for the current SIMD level.
typedef double (*gn_slice_sum)(long size, const char *a, long a_stride, const char *b,
                               long b_stride, long count, long inner);
gn_slice_sum gn_find_slice_sum(void);

// As gn_batch's `variance`.
double gn_slice_variance(long size, const char *a, long stride, long count, double ddof);
