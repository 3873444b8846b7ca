// Shares a loop's independent rounds among threads. A task is a run of rounds with its own words
// and undo log. Tasks count in their order, each once all before it have. So one that is refused,
// leaves the loop or changes a watched variable makes the later ones void, and they are undone.
#pragma once

#include "loops/batch.h"

// Whether to try that for the next batch. It goes by the clock, but changes no result.
bool gnlp_should_share(const gnlp_variant *variant, const gnlp_run *run);

// Does as a batch does, but pauses before a round that is refused.
void gnlp_share(gnlp_places *places, gnlp_run *run);

extern PyMethodDef gnlp_task_methods[];
