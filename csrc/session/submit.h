// Runs a whole record as one program, on the caller's own arrays. That needs no store, and so is
// the quickest way for a single step, a formula or a replay.
#pragma once

#include "session/value.h"

typedef struct {
    gntr_trace *trace;
    int count;
    PyObject *const *results; // values of the trace
    PyObject *program;     // if it is known and there are no outs, in place of the results; or NULL
    PyObject *const *outs; // an ndarray, a DeviceArray or None for each; or NULL
    PyObject *device;      // the argument
    // For a replay; or NULL. A tuple whose arrays take the places of the trace's first ones, and
    // which holds its parameters.
    PyObject *given;
    PyObject *uploaded; // as in gnpy_request
} gntr_submission;

// Whether one program will do: nothing has run or been written, and Python can reach no pending
// value but these results.
bool gntr_is_only(const gntr_trace *trace, PyObject *const *results, int count);
// Whether one of these values is all of another array, backwards.
bool gntr_has_reversed(PyObject *const *results, int count);

// As gntr_take_key gives it. Only if they are `apart` do the outs' strides not count.
PyObject *gntr_key(const gntr_submission *submission, bool apart);
// Returns a tuple of the results.
PyObject *gntr_run(const gntr_submission *submission);
// Returns a tuple of the program, and one of the device on which it would run and why.
PyObject *gntr_foresee(const gntr_submission *submission);
