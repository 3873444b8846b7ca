// Users' modules on a GPU, and their kernels, as capsules.
#pragma once

#include "python/api.h"

#include "cuda/module.h"

// What a capsule from _core.find_function holds. The capsule keeps its module loaded.
gn_function *gnpy_function_in(PyObject *capsule);
