// Runs a segment's program: chooses its device, and moves the stores that it needs there.
#pragma once

#include "trace/record.h"

// A step is a tuple of the program; a store for each of its arguments; one for each result; the
// trace's numbers; a byte for each result that says whether the host will want it; and whether it
// is the call's last. `given` holds its parameters, unless that is NULL.
bool gntr_launch(gntr_trace *trace, PyObject *step, PyObject *given);
// Counts the step's work towards "auto"'s choice, ahead of its launch. With `answer`, that is set
// to a tuple of the device on which it would run, and why.
bool gntr_foresee_step(gntr_trace *trace, PyObject *step, PyObject **answer);

// Where the call would go on, after the work that it has counted so far.
bool gntr_choose_device(gntr_trace *trace, int *device);

// Gives the stores of the program's results the layouts that those have.
void gntr_set_frames(PyObject *object, PyObject *const *outputs);
