// The methods of _core.Trace that run what it has recorded. gpunum/_core.pyi has their signatures.
#pragma once

#include "trace/record.h"

// These take it as one program.
PyObject *gntr_trace_key(gntr_trace *self, PyObject *const *argument, Py_ssize_t count);
PyObject *gntr_trace_run(gntr_trace *self, PyObject *const *argument, Py_ssize_t count);
PyObject *gntr_trace_foresee(gntr_trace *self, PyObject *const *argument, Py_ssize_t count);
PyObject *gntr_trace_run_program(gntr_trace *self, PyObject *const *argument, Py_ssize_t count);
// Whether that will do: nothing has run or been written, and Python can reach only these results.
PyObject *gntr_trace_is_only(gntr_trace *self, PyObject *results);

// Before an operation on so many elements that Python records. False if NumPy should do it instead.
PyObject *gntr_trace_step(gntr_trace *self, PyObject *elements);
PyObject *gntr_trace_flush(gntr_trace *self, PyObject *nothing);
PyObject *gntr_trace_freeze(gntr_trace *self, PyObject *must);
PyObject *gntr_trace_finish(gntr_trace *self, PyObject *nothing);
PyObject *gntr_trace_give_up(gntr_trace *self, PyObject *nothing);
PyObject *gntr_trace_check_room(gntr_trace *self, PyObject *bytes);
// Before the function is called, so that a device that cannot be used is an error before any work.
PyObject *gntr_trace_choose_device(gntr_trace *self, PyObject *nothing);
PyObject *gntr_trace_pin(gntr_trace *self, PyObject *store);

// For a script, which an observer has made of steps as launch.h describes them.
PyObject *gntr_trace_launch(gntr_trace *self, PyObject *arguments);
PyObject *gntr_trace_count_in(gntr_trace *self, PyObject *arguments);
PyObject *gntr_trace_place(gntr_trace *self, PyObject *step);
PyObject *gntr_trace_deliver(gntr_trace *self, PyObject *arguments);

// Lets go of the call's arrays and objects, for a trace that outlives the call.
PyObject *gntr_trace_forget(gntr_trace *self, PyObject *nothing);
