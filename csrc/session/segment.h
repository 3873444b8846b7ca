// Segments. What has been recorded runs as one program when a number or real memory is needed, when
// the record has grown long, and when the function returns. Then recording begins afresh.
#pragma once

#include "session/value.h"

// Gives each array that is pending, and that Python can still reach, its numbers in a store.
// `needed` is the root whose numbers the host waits for; or NULL. A frozen trace computes only that
// one, or else those that are the caller's or are wanted.
bool gntr_flush(gntr_trace *trace, gntr_value *needed, bool is_last);
// Before each step that is to be recorded, as gntr_note_step describes. It may end the segment.
bool gntr_step(gntr_trace *trace, int our_frames);
bool gntr_write_back(gntr_trace *trace, gntr_store *store);
// Runs what is left, and brings the caller's arrays up to date. After a failure it can be tried
// again.
bool gntr_finish(gntr_trace *trace);
// Instead: the caller's arrays get what has been computed so far.
bool gntr_give_up(gntr_trace *trace);
