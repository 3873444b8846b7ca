// What a call leaves behind: its results, and the values that have escaped. A `box` is a list of
// what the function returned; or None, after an exception.
#pragma once

#include "session/trace.h"

// (box) A tuple of those that are still to be computed, but for any in large containers.
PyObject *gntr_trace_leftovers(gntr_trace *self, PyObject *box);
// (box[, is_lenient, held]) After the last segment, puts real arrays and scalars in their places.
// If it is lenient, those that have no numbers stay, and it returns whether there were any. Large
// containers are searched only if values are left besides the `held` that the caller has.
PyObject *gntr_trace_settle(gntr_trace *self, PyObject *arguments);

// Whether a store could own this array, since it is new and nothing else refers to it.
bool gntr_can_adopt(PyObject *thing, Py_ssize_t references);
// For what stands for a Python number or for `x[mask]`, and what belongs to another call.
PyObject *gntr_real_by_python(PyObject *traced);
