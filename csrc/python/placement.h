// Decides where a call runs, and sends it there.
#pragma once

#include "python/api.h"

#include "core/call.h"
#include "core/place.h"

typedef struct {
    const char *name;    // of the call, for errors
    PyObject *device;    // its argument
    int resident_on;     // where its DeviceArrays are; start it as GN_AUTO, for none
    bool takes_any_gpu;  // under "auto", whatever the cost
    int64_t whole_bytes; // that cannot be streamed to a GPU in pieces

} gnpy_placement;

// Counts in an operand that lives on `device`, or on the host if that is GN_AUTO.
bool gnpy_place_operand(gnpy_placement *placement, int device);

// Sets call->device and call->reason. `cost` may be NULL for a call that takes any GPU.
bool gnpy_place(const gnpy_placement *placement, const gn_cost *cost, gn_call *call);

// Returns NULL, and keeps the GIL, if the call is too brief for that to pay.
PyThreadState *gnpy_release_gil(const gn_call *call, const gn_cost *cost);
// Runs the runner for call->device, and waits for it. It does not need the GIL.
gn_status gnpy_dispatch(gn_call *call, gn_runner cpu, gn_runner cuda, const gn_plan *plan,
                        const void *arguments);
