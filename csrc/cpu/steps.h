// The loops of a formula's tape that are our own.
#pragma once

#include "core/formula.h"

// Sets the step's loop and data, for an operation on elements of `from` that gives `to`. False if
// the name is not one of ours. Call gn_simd_choose first.
bool gn_own_step(const char *name, gn_dtype from, gn_dtype to, gn_step *step);
