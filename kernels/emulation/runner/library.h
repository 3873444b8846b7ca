// A user's kernel, as the host's compiler built it.
#pragma once

#include "emulation/interface.h"

typedef struct {
    const gn_emulated_kernel *kernel;
    gn_emulated_variable *variables; // one that the compiler refused has no bytes
} gn_library;

// Loads it, adds its variables to the regions, and shares all but the __shared__ ones with the
// processes that are forked later. A failure ends the process.
gn_library gn_open_library(const char *path);
