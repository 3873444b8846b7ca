// One GPU's state.
#pragma once

#include "cuda/backend.h"
#include "cuda/driver.h"
#include "cuda/staging.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    GN_MAX_GPUS = 64,
    GN_KERNEL_BUCKETS = 251,
    GN_SPARE_BLOCKS = 48,
};

// Pinned, so that both the host and running kernels can reach them.
typedef struct {
    int found_only_nan;
    volatile int stop;
} gn_flags;

typedef struct {
    char *address;
    int64_t bytes;
} gn_workspace;

typedef struct gn_gpu {
    gn_gpu_info info;
    CUdevice handle;
    bool has_pools;
    bool can_cooperate;       // so a kernel's blocks can wait for each other
    bool shares_host_memory;  // so no PCIe link lies between the two
    _Atomic double link_rate; // 0 until it is asked for

    // Made on first use, and then fixed.
    atomic_bool ready;
    CUcontext context;
    unsigned long long context_id;
    CUmemoryPool pool;
    CUstream stream; // orders allocations, frees and all work that uses one thread
    gn_flags *flags;

    atomic_int long_calls; // that run or wait

    // Small arrays that were freed, the newest last. The pool's microseconds would show in a brief
    // call.
    pthread_mutex_t spare_lock;
    gn_workspace spare[GN_SPARE_BLOCKS];
    int spares;

    // Held for the length of a call, and guards all that follows.
    pthread_mutex_t lock;
    gn_call *call;
    bool stream_busy;
    int maps_run;          // in this call
    double queued_seconds; // estimated, since the stream was last drained
    char *scratch;         // for small workspaces
    int64_t scratch_used;
    int64_t workspace_bytes;
    int64_t workspace_ration; // less than memory_limit, once the GPU has been found full
    int64_t refused_bytes;    // by the driver, in the last request for workspace
    gn_transfer_stream transfer[GN_MAX_TRANSFER_STREAMS];
    struct gn_kernel *kernels[GN_KERNEL_BUCKETS];
    gn_bits *mailbox;
    struct gn_fourier_plans *fourier_plans;
    int64_t epoch; // it ends when a kernel or the scratch is freed, and all replays with it
    struct gn_replay *recording; // NULL also once the command has done what cannot be replayed
    struct gn_graph_builder *building; // likewise
    struct gn_wanted *missing;         // the kernels that are being compiled; or NULL
    bool rehearses;                    // so kernels are only added to those, and none runs
    int kernel_count;
    int64_t kernel_uses; // a clock, which says which kernel was used longest ago
} gn_gpu;

gn_gpu *gn_gpu_at(int device);

// Fails as gn_driver_check_alive does, and notices a reset of a GPU that we have started.
gn_status gn_gpu_check_alive(const gn_gpu *gpu);

// Makes the GPU's context current, starting it if need be. Other libraries use whichever context
// is current, so every success must be paired with gn_gpu_leave.
gn_status gn_gpu_enter(gn_gpu *gpu);
void gn_gpu_leave(void);

// Waits for gpu->stream, if the call has left work on it.
gn_status gn_gpu_drain(gn_gpu *gpu);
