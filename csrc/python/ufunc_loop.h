#pragma once

#include "python/api.h"

#include "core/formula.h"

// Sets the entry's loop and data to the ufunc's own for the entry's dtypes.
bool gnpy_find_loop(PyObject *ufunc, gn_tape_entry *entry);
// The same, or to a quicker one.
bool gnpy_borrow_loop(PyObject *ufunc, bool fastmath, gn_tape_entry *entry);
