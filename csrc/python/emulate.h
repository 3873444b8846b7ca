// Hands a launch on the CPU to the emulator, which is a process of its own.
#pragma once

#include "python/marshal.h"

// Calls `kernel.emulate` with the geometry and a list that has, for each parameter, its bytes; or
// its array and whether that is copied back. The array of a DeviceArray is a memoryview, and the
// size of its elements follows.
bool gnpy_emulate(PyObject *kernel, const gnpy_signature *signature, PyObject *given,
                  const gnpy_arguments *arguments);
