// Runs a placed call's work without the GIL. A long call runs on a worker: this thread looks for
// signals and draws the progress bar while another does the work, so a signal handler may call
// gpunum too.
#pragma once

#include "python/api.h"

#include "core/call.h"
#include "core/place.h"

typedef struct {
    const char *name; // for the bar
    const gn_cost *cost;
    int64_t subdivisions; // that each of its adaptive integrals may take; 0 if it has none
    bool may_compile;     // it has not run on this GPU before
    bool is_brief;        // so it is not worth watching for signals
    bool is_owed;         // stopping it would lose data, so the first Ctrl-C waits for its end
    bool is_interrupted;  // that first one has been
    gn_status (*function)(gn_call *call, void *context);
    void *context;
} gnpy_work;

bool gnpy_run(gn_call *call, const gnpy_work *work);

// For Py_AtExit: ends the calls that daemon threads are still in.
void gnpy_stop_all_calls(void);
