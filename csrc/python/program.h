// A program, with what the bindings need to supply its buffers.
#pragma once

#include "python/api.h"

#include "core/program.h"

// Where a slot must be. gpunum/_formula/layout.py has the same numbers.
typedef enum {
    GNPY_SLOT_ANYWHERE,
    GNPY_SLOT_WITH_KERNELS, // a table, which any element may read any part of
    GNPY_SLOT_ON_HOST,
} gnpy_slot_home;

typedef struct {
    int64_t bytes;
    gnpy_slot_home home;
} gnpy_slot;

// Its buffers are numbered: the values that a call is given, then its results, then its slots.
typedef struct {
    gn_program passes;
    int values;
    int results;
    int slots;
    // For each value: 'a' for an array, 's' for a scalar, 'i' for the reduced index, '-' if unused.
    const char *value_kind;
    gn_view *result; // their layouts
    gnpy_slot *slot;
    gn_cost cost;
} gnpy_program;

// What a capsule from _core.make_program holds.
const gnpy_program *gnpy_program_in(PyObject *capsule);
