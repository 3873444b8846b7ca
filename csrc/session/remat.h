// Rematerialises values in the next segment instead of storing them: numbers, and arrays that are
// far larger than all they are made from, such as the gaps between N bodies. A loop's variables
// keep those alive, though nothing may read them again.
#pragma once

#include "session/value.h"

// A node that is stored so that a rematerialised one can be computed from it.
typedef struct {
    int64_t node;
    gntr_store *store;
} gntr_source;

// Start it with only the trace.
typedef struct {
    gntr_trace *trace;
    struct gntr_facts *facts; // by node
    PyObject *roots;          // a list of those that are rematerialised
    gntr_source *source;
    int sources;
} gntr_remat;

// Divides the pending roots: each is rematerialised, or added to the list `stored`.
bool gntr_plan_remat(gntr_remat *remat, const gntr_value *needed, PyObject *stored);
bool gntr_is_symbolic(const gntr_remat *remat, int64_t node);
// Empties the record, but for what is rematerialised. The sources' frames must be set.
bool gntr_begin_segment(gntr_remat *remat);
void gntr_remat_free(gntr_remat *remat);
