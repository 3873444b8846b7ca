#pragma once

#include "python/api.h"

#include "core/formula.h"

// What a capsule from _core.make_formula holds.
const gn_formula *gnpy_formula_in(PyObject *capsule);
