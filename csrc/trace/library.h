// Steps that another library takes on the GPU, on our stream and with no copy.
#pragma once

#include "trace/record.h"

// (values, the seconds that NumPy would take) Counts the step towards "auto"'s choice. If the call
// is then on a GPU, it returns the stream and a DeviceArray for each value; and else None.
PyObject *gntr_trace_lend_on_gpu(gntr_trace *self, PyObject *arguments);

// (owner, address, dtype, (0, shape, strides)) A value for a packed array that such a step makes.
PyObject *gntr_trace_take_from_gpu(gntr_trace *self, PyObject *arguments);
