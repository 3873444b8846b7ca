// Steps that another library takes on the GPU, on our stream and with no copy.
#pragma once

#include "session/trace.h"

// Counts a step that would take NumPy so many seconds. Returns whether the call is then on a GPU.
PyObject *gntr_trace_goes_to_gpu(gntr_trace *self, PyObject *numpy_seconds);

// (values) Returns the stream and a DeviceArray for each value; or None if they cannot be on a GPU.
PyObject *gntr_trace_lend_on_gpu(gntr_trace *self, PyObject *arguments);

// (owner, address, dtype, (0, shape, strides)) A value for a packed array that such a step makes.
PyObject *gntr_trace_take_from_gpu(gntr_trace *self, PyObject *arguments);
