// Fourier transforms by cuFFT, which is opened at run time.
#pragma once

#include "core/call.h"

enum {
    GN_MOST_FOURIER_AXES = 3
};

typedef enum {
    GN_BOTH_COMPLEX,
    GN_FROM_REAL,
    GN_TO_REAL,
} gn_fourier_kind;

// Of the last axes of an array in C order. It is compared as bytes, so it starts zeroed.
typedef struct {
    gn_fourier_kind kind;
    int is_single;
    int axes;
    int unused;                           // so that there is no padding
    int64_t length[GN_MOST_FOURIER_AXES]; // on the side that is real, if one is
    int64_t batch;
} gn_fourier_shape;

typedef struct {
    gn_fourier_shape shape;
    bool is_inverse; // it is not scaled
    char *input;     // NULL to make only the plan
    char *output;
} gn_fourier_job;

// False if the library is not there, or is not cuFFT.
bool gn_cuda_use_cufft(const char *path);
// A runner, with no plan.
gn_status gn_cuda_fourier(gn_call *call, const gn_plan *unused, const void *arguments);

// With the GPU's lock and context, and nothing left on its stream.
struct gn_gpu;
void gn_release_fourier_plans(struct gn_gpu *gpu);
