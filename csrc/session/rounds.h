// Follows the user's loops while they are recorded: where a long record is best cut, which views
// move with a loop's index, and when recording costs more than it saves.
#pragma once

#include "session/trace.h"

// Before each step while the trace is not direct, which it may then become. The user's step has
// come here through so many of gpunum's frames; any more, and this is a part of one. Returns
// whether the record should run as a segment first, or -1.
int gntr_note_step(gntr_trace *trace, int our_frames);
// Whether the record is long enough for a segment of a loop.
bool gntr_is_long(const gntr_trace *trace);
// For the view that this operation takes: whether its offset should be a parameter.
bool gntr_view_moves(gntr_trace *trace, int64_t offset, const gn_view *view);

// gpunum/_timeline.py describes each.
typedef enum {
    GNTR_ELEMENT_LOOP,
    GNTR_CHANGING_SHAPES,
    GNTR_UNLIKE_ROUNDS,
    GNTR_TINY_ARRAYS,
    GNTR_SMALL_SEGMENTS,
    GNTR_RAISING_ERRSTATE,
} gntr_slowness;

// After a write of the user's to a part of an array.
void gntr_note_write(gntr_trace *trace, int64_t elements);
// After a step that makes one number of so many.
void gntr_note_total(gntr_trace *trace, int64_t elements);
// At the head of a round of a loop whose steps are too small to be worth recording.
void gntr_note_small_loop(gntr_trace *trace);
// After NumPy has been handed a step on so many elements.
void gntr_note_hand_over(gntr_trace *trace, int64_t elements);
// Whether the segments so far have cost more than they saved.
bool gntr_recording_loses(const gntr_trace *trace);
// After an element has been read on the host.
void gntr_note_element(gntr_trace *trace);
// After a segment with that key.
bool gntr_note_segment(gntr_trace *trace, PyObject *words, bool is_needed);
// While the trace is direct: before NumPy takes a step on so many elements. It may go back to
// recording instead.
bool gntr_note_direct(gntr_trace *trace, int64_t elements);

// Whether NumPy's errstate asks for more than warnings, which no kernel can give. -1 after a
// failure.
int gntr_errstate_raises(void);

void gntr_rounds_free(gntr_rounds *rounds);
