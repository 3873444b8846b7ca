// From a trace to its prepared program, and running that.
#pragma once

#include "trace/value.h"

#include "python/execute.h"

typedef struct {
    gntr_trace *trace;
    int count;
    PyObject *const *results; // values of the trace
    PyObject *const *outs;    // an ndarray, a DeviceArray or None for each; or NULL
    PyObject *device;         // the argument
    // For a replay; or NULL. A tuple whose arrays take the places of the trace's first ones, and
    // which holds its parameters.
    PyObject *given;
    PyObject *uploaded; // as in gnpy_request
} gntr_submission;

// A tuple of (words, details, the number of arrays, fastmath), which is equal for traces that run
// as the same program. Only if they are `apart` do the outs' strides not count.
PyObject *gntr_key(const gntr_submission *submission, bool apart);
// The same for a record that ends with its results already.
PyObject *gntr_key_of_record(const gntr_trace *trace);
// Finds the prepared program, or has it made.
PyObject *gntr_program(const gntr_submission *submission, bool apart);

// These return a tuple of the results. With a program, no outs are allowed.
PyObject *gntr_run(const gntr_submission *submission);
PyObject *gntr_run_program(const gntr_submission *submission, PyObject *program);

// A tuple of the device on which the program would run, and why.
PyObject *gntr_foresee(const gntr_submission *submission, PyObject *program);
