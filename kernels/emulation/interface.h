// What a kernel that was compiled against device.h shares with the scheduler that runs it.
// Kernels define their own int64_t and kin, as under NVRTC, so this includes no standard header.
#pragma once

enum {
    GN_WARP_LANES = 32,
    GN_MOST_THREADS = 1024, // in a block
};

typedef struct {
    unsigned x, y, z;
} gn_xyz;

// A line of the kernel's source.
typedef struct {
    const char *file;
    int line;
} gn_site;

// What a thread waits for.
typedef enum {
    GN_BLOCK_BARRIER,
    GN_WARP_BARRIER,
    GN_SHUFFLE,
    GN_VOTE,
    GN_ACTIVE_LANES, // whichever lanes of the warp come to the same line
    // Its turn, which the scheduler's observer gives. If it offers a value that is not zero, it is
    // spinning, and the other warps go first.
    GN_IN_STEP,
} gn_wait;

// The thread that is running. The scheduler fills this in whenever it switches.
typedef struct {
    gn_xyz thread;
    gn_xyz block;
    gn_xyz block_size;
    gn_xyz grid_size;
    unsigned lane;
    char *dynamic_shared;
    const unsigned long long *offered; // by each lane, in the warp's last wait

    // After a block's barrier it returns how many threads offered a value that is not zero.
    // Otherwise it returns the mask of the lanes that took part.
    unsigned (*wait)(gn_wait kind, unsigned mask, unsigned long long value, gn_site site);
    // Ends the launch with this complaint, and does not return.
    void (*fail)(const char *complaint, gn_site site);
} gn_running_thread;

// A library of kernels exports one of these for each.
typedef struct {
    const char *name;
    void (*run)(void *const *arguments); // one thread
    gn_running_thread *running;
    int parameters;
    const unsigned long *parameter_bytes;
} gn_emulated_kernel;

// A user's __device__ or __constant__ variable.
typedef struct {
    const volatile void *address;
    unsigned long bytes;
    unsigned long alignment; // of its elements
} gn_emulated_variable;
