// NumPy's float64 sine and cosine, bit for bit, at several times its speed.
#pragma once

#include "core/formula.h"

// `entry` holds NumPy's float64 loop for the ufunc of that name. If it is one that can be
// quickened, the entry gets the quicker loop. Calls must not overlap. Call gn_simd_choose first.
void gn_quicken_sine(const char *name, gn_tape_entry *entry);
