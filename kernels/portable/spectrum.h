// The parameter of map/spectrum.cuh.
#pragma once

#include "portable/prelude.h"

typedef struct {
    const char *from;
    char *to;
    int64_t count;  // of complex numbers
    int64_t length; // of the real numbers that a row of them stands for
    int64_t rows;
    int64_t planes;
} gn_spectrum;
