// Complex Fourier transforms of traced values, on a GPU.
#pragma once

#include "session/trace.h"

// (value, how many of its last axes, whether it is the inverse) The transform, not scaled.
// The call must be on a GPU, and cuFFT loaded. Raises BufferError unless
// the value is all of its memory, in C order, and no other code can write to that.
PyObject *gntr_trace_fourier(gntr_trace *self, PyObject *arguments);
// (path) Returns whether that is cuFFT.
PyObject *gntr_use_cufft(PyObject *module, PyObject *path);
