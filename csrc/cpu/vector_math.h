// The loops that `fastmath` takes from libmvec, glibc's library of SIMD maths functions.
#pragma once

#include "core/formula.h"

// `entry` holds NumPy's loop for the ufunc of that name. It gets the library's in its place, if
// this machine has one for its dtype. Calls must not overlap.
void gn_use_vector_math(const char *name, gn_tape_entry *entry);
