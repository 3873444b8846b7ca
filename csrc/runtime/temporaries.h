// The memory that a run needs beyond its arguments and results.
#pragma once

#include "runtime/run.h"

// Give them back also after a failure.
gn_status gn_temporaries_take(gn_call *call, gn_run *run);
void gn_temporaries_release(gn_call *call, gn_run *run);

// Once they are written: copies the results in the GPU's mailbox to where they belong.
void gn_temporaries_deliver(gn_call *call, const gn_run *run);

// Returns once the GPU has written all of those, which may be long before its work ends. False if
// that takes long, or cannot be told.
bool gn_watch_mailbox(const gn_run *run);
