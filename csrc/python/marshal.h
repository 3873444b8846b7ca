// Lays out a call's arguments as a user's kernel takes them.
#pragma once

#include "python/parameter.h"

#include "cuda/launch.h"
#include "python/placement.h"

typedef struct {
    gn_launch_job job;
    gnpy_placement placement;
    int64_t bytes; // of all the arrays

    char *slots;     // the parameters' values
    PyObject **held; // for each parameter, the array that it points into; or NULL
    int count;
} gnpy_arguments;

// Start with `arguments` zeroed but for its placement, and release it even after a failure.
bool gnpy_marshal(const gnpy_signature *signature, PyObject *given, gnpy_arguments *arguments);
void gnpy_arguments_release(gnpy_arguments *arguments);
