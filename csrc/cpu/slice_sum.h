// A float sum or dot product on one thread, with no plan, for the slices of a compiled loop.
#pragma once

// As gn_batch's `dot`, for the current SIMD level.
typedef double (*gn_slice_sum)(long size, const char *a, long a_stride, const char *b,
                               long b_stride, long count, long inner);
gn_slice_sum gn_find_slice_sum(void);
