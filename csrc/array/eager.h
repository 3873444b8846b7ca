// The usual operations on DeviceArrays. Each is traced by itself and run at once.
//
// These return NULL with no exception if they decline, which leaves the operation to
// gpunum/_array/device_array.py.
#pragma once

#include "record/index.h"

// One or two operands. With a `target`, a DeviceArray, the result goes there.
PyObject *gntr_eager_ufunc(PyObject *ufunc, PyObject *name, PyObject *const *operands, int count,
                           PyObject *target);
// An element is a NumPy scalar, and anything else is a view.
PyObject *gntr_eager_part(PyObject *array, const gntr_indexed *part);
// Returns None.
PyObject *gntr_eager_assign(PyObject *array, const gntr_indexed *part, PyObject *value);
