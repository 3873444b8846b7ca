// Carries values from one segment into the next without storing them: numbers, and arrays that are
// far larger than all they are made from, such as the gaps between N bodies. A loop's variables
// keep those alive, though nothing may read them again.
#pragma once

#include "trace/value.h"

// A node that is stored so that a carried one can be computed from it.
typedef struct {
    int64_t node;
    gntr_store *store;
} gntr_source;

// Start it with only the trace.
typedef struct {
    gntr_trace *trace;
    struct gntr_facts *facts; // by node
    PyObject *carried;        // a list of roots
    gntr_source *source;
    int sources;
} gntr_carry;

// Divides the pending roots: each is carried, or added to the list `stored`.
bool gntr_plan_carry(gntr_carry *carry, const gntr_value *needed, PyObject *stored);
bool gntr_is_symbolic(const gntr_carry *carry, int64_t node);
// Empties the record, but for what is carried. The sources' frames must be set.
bool gntr_begin_segment(gntr_carry *carry);
void gntr_carry_free(gntr_carry *carry);
