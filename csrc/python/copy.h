#pragma once

#include "python/array.h"

// Copies a DeviceArray to a new ndarray.
PyObject *gnpy_to_host(PyObject *device_array);
