// A product of two matrices whose sums are short. It has the bits of a map and a sum, at about the
// speed of BLAS: each term is rounded to the dtype, and they are added one by one in float64.
#pragma once

#include "core/status.h"
#include "core/view.h"

// The views have one dtype, of real or complex floats, in native byte order. `result` is packed, in
// C order.
gn_status gn_short_product(const gn_view *a, const gn_view *b, char *result, int threads);
