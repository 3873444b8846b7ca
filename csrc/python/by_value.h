// Numbers and structs that a user's kernel takes by value.
#pragma once

#include "python/parameter.h"

// Writes parameter->bytes to `slot`. A number is converted, and refused if it does not fit.
bool gnpy_pass_by_value(const gnpy_parameter *parameter, PyObject *argument, char *slot);
