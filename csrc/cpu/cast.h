#pragma once

#include "portable/dtype.h"

// Casts `count` adjacent elements. The two ranges must not overlap.
void gn_cast_run(gn_dtype from, gn_dtype to, const char *source, char *target, int64_t count);
