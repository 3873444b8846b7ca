// The caller's arrays. They are looked up by their memory, so that all views of one buffer share a
// store. Two that overlap and cannot share one, as with two dtypes, are pinned as soon as either is
// written: from then on each write goes straight to their memory.
#pragma once

#include "session/aliases.h"

// As gntr_value_of_array, and writes are checked against it if it is the caller's.
gntr_value *gntr_add_array(gntr_trace *trace, PyObject *array, gntr_origin origin);
// In a converted call, the value for an array that can be traced.
gntr_value *gntr_look_up(gntr_trace *trace, PyObject *array);

// What the trace has to do with the memory of a real array.
typedef enum {
    GNTR_UNKNOWN,
    GNTR_IDLE,     // NumPy may read and write it
    GNTR_READABLE, // NumPy may only read it
    GNTR_BEHIND,
} gntr_state;

gntr_state gntr_state_of(const gntr_trace *trace, PyObject *array);
// Before NumPy takes a step on an array that is idle, and may write to it.
void gntr_touch(const gntr_trace *trace, PyObject *array);

// Before anything may change a store.
bool gntr_prepare_write(gntr_trace *trace, gntr_store *store);
// Before a write to it by a mask or by indices.
bool gntr_prepare_scatter(gntr_value *target);
// Runs what is pending, brings the store's home up to date, and keeps it so from then on.
bool gntr_pin(gntr_trace *trace, gntr_store *store);

// Before other code runs: what is pending for any home is finished, and all other copies are
// dropped.
bool gntr_yield_homes(gntr_trace *trace);
// After it, since it may have changed an array's shape, dtype, size or flags.
bool gntr_recheck_homes(gntr_trace *trace);
