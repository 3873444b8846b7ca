// Whether the rest of a loop goes to a GPU: as a kernel, or in laps.
#pragma once

#include "loops/batch.h"
#include "loops/outlook.h"

// Whether it has tried the GPU, with that result; or -1.
int gnlp_offload(gnlp_entry *entry, const gnlp_outlook *seen, gnlp_run *run);
// Whether a round should be seen in Python first, since the loop has grown so much that a GPU may
// now repay. Its largest array has so many elements.
bool gnlp_must_be_weighed(const gnlp_entry *entry, int64_t largest);
