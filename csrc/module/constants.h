#pragma once

#include "python/api.h"

bool gnpy_add_constants(PyObject *module);
