// The loops of a formula's tape that are our own.
#pragma once

#include "core/formula.h"

// Sets the entry's loop and data. False if the name is not one of ours, or the loop does not take
// the entry's arguments. Call gn_simd_choose first.
bool gn_own_loop(const char *name, gn_tape_entry *entry);
