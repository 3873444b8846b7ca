// Follows the user's loops while they are recorded: where a long record is best cut, which views
// move with a loop's index, and when recording costs more than it saves.
#pragma once

#include "trace/record.h"

#include "core/view.h"

// Before each operation. It runs the record as a segment if a round of a loop begins here.
bool gntr_step(gntr_trace *trace);
// For the view that this operation takes: whether its offset should be a parameter.
bool gntr_view_moves(gntr_trace *trace, int64_t offset, const gn_view *view);

// gpunum/_interop/report.py describes each.
typedef enum {
    GNTR_ELEMENT_LOOP,
    GNTR_CHANGING_SHAPES,
    GNTR_TINY_ARRAYS,
} gntr_slowness;

// After a write to one element, or a segment that was needed at once and did next to nothing.
bool gntr_note_tiny(gntr_trace *trace, gntr_slowness kind);
// After a segment with that key. It may set trace->is_direct.
bool gntr_note_segment(gntr_trace *trace, PyObject *words, bool is_needed);
// While the trace is direct: before NumPy takes an operation on so many elements. It may clear
// trace->is_direct instead.
bool gntr_note_direct(gntr_trace *trace, int64_t elements);

void gntr_rounds_free(gntr_rounds *rounds);
