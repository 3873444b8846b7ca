#pragma once

#include "python/api.h"

#include "runtime/program.h"

// What a capsule from _core.make_formula holds.
const gn_formula *gnpy_formula_in(PyObject *capsule);

// What a run of the host's compiler costs, in operations of Python's, of which it takes about ten
// in a microsecond. Only the tests change it; with no cost, all that can be compiled is.
extern int64_t gnpy_compiling_cost;

// Before the program runs on the CPU: compiles those whose work so far would have repaid that.
bool gnpy_compile_formulas(const gn_program *program, int threads);
