// Host memory for arrays.
#pragma once

#include <stdint.h>

// As malloc, but a large block asks for huge pages as NumPy's arrays do, since each fresh page
// costs a fault.
void *gn_allocate(int64_t bytes);
