// A segment that fails or is stopped leaves the record as it was, so that it can run again. Only if
// it has overwritten what it reads is the record lost.
#pragma once

#include "session/trace.h"

// For the exception that is set, which every later segment then raises too. Each array goes back to
// what its store holds.
void gntr_lose_record(gntr_trace *trace);
// Raises that exception, if the record has been lost.
bool gntr_check_not_lost(const gntr_trace *trace);

// For an array that must be stored. If the machine cannot hold it, the MemoryError comes now, as
// NumPy's would, and no later step depends on it.
bool gntr_check_room(const gntr_trace *trace, int64_t bytes);
