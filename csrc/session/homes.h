// The caller's arrays. Two that overlap are pinned as soon as either is written: from then on each
// write goes straight to their memory.
#pragma once

#include "session/value.h"

// As gntr_value_of_array, and writes are checked against it if it is the caller's.
gntr_value *gntr_add_array(gntr_trace *trace, PyObject *array, gntr_origin origin);
// Before anything may change a store.
bool gntr_prepare_write(gntr_trace *trace, gntr_store *store);
// Runs what is pending, brings the store's home up to date, and keeps it so from then on.
bool gntr_pin(gntr_trace *trace, gntr_store *store);
