// The real arrays that values stand for. One whose value is a root is that store's home. The others
// are views of a home, under which other code knows it too.
#pragma once

#include "session/value.h"

// An ndarray's bytes, or a DeviceArray's. CUDA keeps a GPU's addresses apart from the host's.
gntr_alias gntr_span_of(PyObject *array);
static inline bool gntr_spans_overlap(const gntr_alias *a, const gntr_alias *b) {
    return a->begin < b->end && b->begin < a->end;
}

bool gntr_add_alias(gntr_trace *trace, PyObject *array, gntr_value *value);
void gntr_drop_alias(gntr_trace *trace, int number);
// The store of that alias, if its value is a root; or NULL. Only `explain` has some with no home.
gntr_store *gntr_home_at(const gntr_trace *trace, int number);

// Whether what has been recorded or put off has yet to read the store; or to write the root.
bool gntr_awaits_read(const gntr_trace *trace, const gntr_store *store);
bool gntr_awaits_write(const gntr_value *root);

// Lets go of the holders and the arrays that nothing else refers to, so that nothing is computed
// for them. A store whose home is such an array is the trace's own from then on.
void gntr_sweep(gntr_trace *trace);
// The same, if many bytes have been added since.
void gntr_sweep_if_due(gntr_trace *trace);
// Also of every alias that can be looked up again: nothing is pending for it, and the trace has
// neither a view of it nor a copy on a GPU.
void gntr_sweep_idle(gntr_trace *trace);
