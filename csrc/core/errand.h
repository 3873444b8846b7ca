// Runs one function on another thread, so that its caller stays free for signals and progress.
// The threads are kept for later errands.
#pragma once

#include "core/status.h"

#include <stdbool.h>

typedef struct gn_errand gn_errand;

// NULL, with nothing run, if the system refuses a thread.
gn_errand *gn_errand_start(gn_status (*work)(void *context), void *context);
// Whether the work ended within that time.
bool gn_errand_wait(gn_errand *errand, double seconds);
// Waits for the work to end, and gives its outcome. Call it once for each errand.
gn_status gn_errand_finish(gn_errand *errand);
