// _core.hooks: the functions that converted code calls. gpunum/_convert/syntax.py puts them there.
#pragma once

#include "python/api.h"

bool gncv_add_hooks(PyObject *module);
