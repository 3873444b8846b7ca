// The variables of a running frame, apart from its cells.
#pragma once

#include "python/api.h"

// A mapping, which must be given back before any of the user's code runs.
PyObject *gnlp_open_variables(PyFrameObject *frame);
void gnlp_close_variables(PyFrameObject *frame, PyObject *variables, bool are_changed);
// A dict of its own.
PyObject *gnlp_copy_variables(PyFrameObject *frame);
