// A compiled loop's call of a function that it has no C for.
#pragma once

#include "loops/forms.h"

// The words are as kernels/host/loop.h describes. The border must lend, and holds the result until
// the next call. False, perhaps with an exception, if that is not a new object of its type.
bool gnlp_call(gnlp_border *border, const gnlp_type *type, const long *words,
               const gnlp_type *result_type, long *result);
