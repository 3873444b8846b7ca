// Stand-ins for NVIDIA's libraries, for machines with no GPU. tests/emulation.py builds them into
// one file. Device memory is the host's. A kernel that nvrtc.c compiled is emulated, and one that
// the real NVRTC compiled does nothing. The STAND_IN_* variables make the driver play other drivers
// and GPUs, and `stand_in` makes it fail.
//
// Callers pass more arguments than many of these functions take, which 64-bit Linux allows.
#pragma once

#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>

// tests/stand_in.py has the same fields.
typedef struct {
    atomic_long calls;
    atomic_long failing_call;
    atomic_long failing_code;
    atomic_long room; // for device memory
    atomic_long device_bytes;
    atomic_long most_bytes; // that it has been
    atomic_long pinned_bytes;
    atomic_long timing_events;
    atomic_long pushed_contexts;
    atomic_long retained_contexts;
    atomic_long busy_gpus; // a bit for each
    atomic_long busy_code;
    atomic_long modules;
    atomic_long launches; // of kernels, also from graphs
    atomic_long graph_launches;
    atomic_long early_starts;  // edges of graphs that let a kernel start before the last has ended
    atomic_long fourier_plans; // that have been made
} controls;

extern controls stand_in;

// A function of the driver's. A table of them ends with an empty row.
typedef struct {
    const char *name;
    void *function;
} entry_point;

extern const entry_point memory_functions[];
extern const entry_point stream_functions[];
extern const entry_point module_functions[];

int setting(const char *name, int otherwise);

// Every call that can fail goes through this.
CUresult outcome(void);
// A failure that cuGetErrorString explains with this text.
CUresult failure(const char *text);

// Work waits on its stream until the host asks for it, which is as late as a GPU may do it. So a
// missing synchronisation changes the result. `argument` is from malloc, and is freed afterwards.
void enqueue(CUstream stream, CUresult (*work)(void *argument), void *argument);
CUresult finish_all_streams(void);

// As when the context is reset: the pinned memory can no longer be touched.
void revoke_pinned_memory(void);
// For a kernel that does nothing: each number that the host awaits in its mailbox becomes zero.
void answer_with_zeros(void);
