// What a back end is told about one call, and what it reports back.
#pragma once

#include "core/plan.h"
#include "core/cancel_token.h"

typedef enum {
    GN_STAGE_COMPILE,
    GN_STAGE_ALLOCATE,
    GN_STAGE_UPLOAD,
    GN_STAGE_KERNEL,
    GN_STAGE_DOWNLOAD,
} gn_stage;

enum {
    GN_STAGES = GN_STAGE_DOWNLOAD + 1
};

// A device is a GPU's index or one of these.
enum {
    GN_CPU = -1,
    GN_AUTO = -2,
    GN_ANY_GPU = -3
};

typedef struct {
    int device;
    int cpu_threads;
    int64_t max_blocks;   // 0: no limit
    int64_t memory_limit; // 0: no limit
    bool progress;
} gn_options;

typedef struct {
    gn_options options;
    int device;             // GN_CPU or a GPU's index
    const char *reason;     // for that device
    bool optional_gpu;      // "auto" chose it, so the CPU may take over
    gn_cancel_token *token; // or NULL
    // For a segment of a fused function. A GPU need not finish it, if it gives the host nothing.
    bool is_segment;
    bool leaves_running;
    double expected_seconds;
    atomic_int launches;   // of kernels, so far
    atomic_bool delivered; // a GPU's results have reached host memory
    // If set, this goes through the call's remaining work, so that a GPU can find all the kernels
    // that it lacks and compile them side by side.
    void (*rehearse)(const void *rehearsal);
    const void *rehearsal;
    bool profiling;
    double seconds[GN_STAGES]; // kept only when profiling
    _Atomic int64_t uploaded;  // bytes
    _Atomic int64_t downloaded;
} gn_call;

// A back end's entry point for one job. `arguments` is that job's struct from core/jobs.h.
typedef gn_status (*gn_runner)(gn_call *call, const gn_plan *plan, const void *arguments);

// Seconds on the host's clock; zero, and free, unless the call is profiled.
static inline double gn_clock(const gn_call *call) {
    return call->profiling ? gn_now() : 0;
}

static inline void gn_charge(gn_call *call, gn_stage stage, double since) {
    call->seconds[stage] += gn_clock(call) - since;
}
