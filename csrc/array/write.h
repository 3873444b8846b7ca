// Records writes. Each points a memory at a new node.
#pragma once

#include "record/index.h"
#include "session/value.h"

// Writes `source`, which is broadcast and converted, to a part of the target; or to all of it if
// `part` is NULL. False with no exception if that is for NumPy to do, or to refuse. Only the
// user's own writes can be those of a slow loop.
bool gntr_write(gntr_value *target, const gntr_indexed *part, gntr_value *source, bool is_users);
// The same for a value or a number.
bool gntr_assign(gntr_value *target, const gntr_indexed *part, PyObject *given);
