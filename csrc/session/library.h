// Work on the GPU that is no program: another library's step, or a compiled loop's kernel. It goes
// on our stream, and takes the stores' memory with no copy.
#pragma once

#include "session/value.h"

// Before a Call with these operands and such a result is recorded. It may end the segment.
bool gntr_expect_call(gntr_trace *trace, PyObject *operands, const gn_view *result);
// (path) Returns whether that is cuFFT.
PyObject *gntr_use_cufft(PyObject *module, PyObject *path);

// (seconds[, (library, seconds to start it)]) Counts a step on which a GPU would save so much.
// Returns whether it then goes there.
PyObject *gntr_trace_goes_to_gpu(gntr_trace *self, PyObject *arguments);

// For a step that cannot be a Call, since it may raise or has several results.
// (values, NumPy's seconds) Returns the stream and a DeviceArray for each value; or None if they
// cannot be on a GPU.
PyObject *gntr_trace_lend_on_gpu(gntr_trace *self, PyObject *arguments);

// (owner, address, dtype, (0, shape, strides)) A value for a packed array that such a step makes.
PyObject *gntr_trace_take_from_gpu(gntr_trace *self, PyObject *arguments);
// For a DeviceArray that nothing else refers to. Unlike one of the caller's, it does not tie the
// call or its results to the GPU.
gntr_value *gntr_value_on_gpu(gntr_trace *trace, PyObject *array);

// Both are tuples of values, and the second is part of the first. These two give false with no
// exception if an array must stay where it is.
bool gntr_prepare_for_kernel(gntr_trace *trace, PyObject *values, PyObject *written);
bool gntr_view_for_kernel(gntr_value *value, int device, gn_view *view);
// After the kernel has written to it.
bool gntr_note_kernel_write(gntr_value *value);
