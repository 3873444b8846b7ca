// Steps that another library takes on the GPU, on our stream and with no copy.
#pragma once

#include "session/trace.h"

// Before a Call with these operands and such a result is recorded. It may end the segment.
bool gntr_expect_call(gntr_trace *trace, PyObject *operands, const gn_view *result);
// (path) Returns whether that is cuFFT.
PyObject *gntr_use_cufft(PyObject *module, PyObject *path);

// Counts a step that would take NumPy so many seconds. Returns whether the call is then on a GPU.
PyObject *gntr_trace_goes_to_gpu(gntr_trace *self, PyObject *numpy_seconds);

// For a step that cannot be a Call, since it may raise or has several results.
// (values, NumPy's seconds) Returns the stream and a DeviceArray for each value; or None if they
// cannot be on a GPU.
PyObject *gntr_trace_lend_on_gpu(gntr_trace *self, PyObject *arguments);

// (owner, address, dtype, (0, shape, strides)) A value for a packed array that such a step makes.
PyObject *gntr_trace_take_from_gpu(gntr_trace *self, PyObject *arguments);
