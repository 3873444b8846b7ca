// The cost model behind device="auto". It uses fixed figures only, and never a clock.
#pragma once

#include "portable/dtype.h"

typedef struct {
    double bytes;              // read and written
    double local_bytes;        // those of them that would stay on a GPU, and not cross the link
    double operations;         // each about one multiply-add
    double float64_operations; // those of them that a GPU does in its float64 units
    double scalar_operations;  // more, on the CPU, in loops that have no SIMD
    double serial_steps;       // the longest chain of operations that depend on each other
    double launches;           // of a call's segments, which may be many and brief
    double library_seconds;    // that NumPy would take for steps that CuPy can take on a GPU
    double compile_seconds;    // for all of its kernels, one after another
    double longest_compile_seconds;
    gn_dtype dtype;     // of the CPU's vectors
    bool read_in_place; // a GPU reads the host's bytes as they are staged, and returns none
} gn_cost;

typedef struct {
    int threads;
    int vector_bytes;
} gn_cpu_figures;

typedef struct {
    int multiprocessors;
    int float64_slowdown; // against float32
    double link_rate; // bytes a second from pinned memory; infinite if it is not known to matter
} gn_gpu_figures;

// These stand in until CUDA has been started.
static const gn_gpu_figures gn_usual_gpu = {
    .multiprocessors = 132, .float64_slowdown = 2, .link_rate = INFINITY};

double gn_cpu_seconds(const gn_cost *cost, gn_cpu_figures cpu);
double gn_launch_seconds(const gn_cost *cost);
// On a GPU these two overlap.
double gn_kernel_seconds(const gn_cost *cost, gn_gpu_figures gpu);
double gn_transfer_seconds(const gn_cost *cost, gn_cpu_figures cpu, gn_gpu_figures gpu);

// With an empty cache.
double gn_compile_seconds(const gn_cost *cost, gn_cpu_figures cpu);

// How many of the CPU's threads this much work can keep busy.
int gn_useful_threads(const gn_cost *cost, gn_cpu_figures cpu);

// False if no GPU at all could pay off, which is decided without starting CUDA.
bool gn_any_gpu_could_win(const gn_cost *cost, gn_cpu_figures cpu);
// In a warm call. It is positive if the GPU wins.
double gn_gpu_saving(const gn_cost *cost, gn_cpu_figures cpu, gn_gpu_figures gpu);
