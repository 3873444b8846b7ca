#pragma once

#include "python/api.h"

#include "core/formula.h"

// Sets the step's loop and data to the ufunc's own for these dtypes, one for each of its arguments.
bool gnpy_borrow_loop(PyObject *ufunc, const gn_dtype *dtypes, gn_step *step);
