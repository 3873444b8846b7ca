// Decides where a call runs.
#pragma once

#include "python/api.h"

#include "core/call.h"
#include "python/account.h"

typedef struct {
    const char *name;    // of the call, for errors
    PyObject *device;    // its argument
    int resident_on;     // where its DeviceArrays are; start it as GN_AUTO, for none
    bool takes_any_gpu;  // under "auto", whatever the cost
    bool needs_gpu;      // so that "auto" means "cuda"
    int64_t whole_bytes; // that cannot be streamed to a GPU in pieces
    gnpy_credit *credit; // unless it takes any GPU
} gnpy_placement;

// Counts in an operand that lives on `device`, or on the host if that is GN_AUTO.
bool gnpy_place_operand(gnpy_placement *placement, int device);

// Sets call->device and call->reason. `cost` may be NULL for a call that takes any GPU.
bool gnpy_place(const gnpy_placement *placement, const gn_cost *cost, gn_call *call);

// After a failure: if "auto" chose a GPU that turned out full or lost, this clears the exception,
// warns, and moves the call to the CPU. The inputs must be intact.
bool gnpy_fall_back(gn_call *call);
