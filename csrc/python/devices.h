// Device names, and finding a GPU that can be used.
#pragma once

#include "python/api.h"

#include "core/call.h"

// Reads a `device=` argument. None leaves `device` as it is.
bool gnpy_parse_device(PyObject *argument, int *device);
PyObject *gnpy_device_name(int device);

// Finds NVRTC and the kernel cache, once. It is no error if they are missing.
bool gnpy_load_toolkit(void);

// Turns GN_ANY_GPU or an index into the index of a GPU that has been started, or raises why there
// is none. GN_AUTO becomes such an index if there is one, and else GN_CPU.
bool gnpy_resolve_device(int *device);
// What GN_AUTO would probably become. This starts CUDA, but no GPU.
bool gnpy_foresee_device(int *device);
// Whether gnpy_resolve_device has been asked for a GPU. A start in the background does not count.
bool gnpy_has_resolved_device(void);
// False if there is surely none. This starts nothing.
bool gnpy_may_have_gpu(void);
// Begins to start one in the background, unless that has been done.
bool gnpy_start_gpu_early(void);
