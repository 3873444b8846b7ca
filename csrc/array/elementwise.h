// Records ufuncs. It takes only the usual cases, and leaves the rest to gpunum/_numpy/ufuncs.py.
#pragma once

#include "session/value.h"

// An operand is one of the trace's values, or a number. Returns NULL with no exception if it
// declines.
gntr_value *gntr_record_ufunc(gntr_trace *trace, PyObject *ufunc, PyObject *const *operands,
                              int count);

// The operation of that number, on operands that are converted to `dtypes` first.
gntr_value *gntr_record_elementwise(gntr_trace *trace, int operation, gn_dtype dtype,
                                    gntr_value *const *operands, const gn_dtype *dtypes, int count);
