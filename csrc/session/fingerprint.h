// Notices that an array has changed between the line that used it and the run that reads it.
#pragma once

#include "session/store.h"

// Takes a few samples of an array of the caller's, if it is on the host and has none yet.
void gntr_watch(gntr_store *store);
// Raises ValueError if any sample of a list of stores has changed since.
bool gntr_check_watched(PyObject *stores, PyObject *name);
