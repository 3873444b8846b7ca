// Runs a user's kernel. It may read any element at any time, so host arrays go to the GPU whole.
#pragma once

#include "cuda/geometry.h"

typedef struct {
    gn_view view;
    int parameter; // the first that points to it
    bool written;  // so it is copied back
    char *address; // of its packed copy, during the launch
} gn_host_array;

typedef struct {
    const char *name;
    const gn_function *function;
    gn_geometry geometry;
    void **values; // where each parameter's bytes are
    int host_arrays;
    gn_host_array *host_array;
} gn_launch_job;

// A gn_runner that takes no plan. Host arrays are written only if the kernel succeeded.
gn_status gn_cuda_launch(gn_call *call, const gn_plan *plan, const void *arguments);
