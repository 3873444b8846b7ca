// Records writes. Each points a memory at a new node.
#pragma once

#include "trace/index.h"
#include "trace/value.h"

// Writes `source`, which is broadcast and converted, to a part of the target; or to all of it if
// `part` is NULL. False with no exception if that is for NumPy to do, or to refuse. Only the
// user's own writes can be those of a slow loop.
bool gntr_write(gntr_value *target, const gntr_part *part, gntr_value *source, bool is_users);
// The same for a value or a number.
bool gntr_assign(gntr_value *target, const gntr_part *part, PyObject *given);

// Before anything may change a store. If it overlaps another of the caller's, both are pinned.
bool gntr_prepare_write(gntr_trace *trace, gntr_store *store);
// Adds an array of the caller's to those that writes are checked against.
bool gntr_add_home(gntr_trace *trace, gntr_store *store);
// Runs what is pending, brings the store's home up to date, and keeps it so from then on.
bool gntr_pin(gntr_trace *trace, gntr_store *store);
