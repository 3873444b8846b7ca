// A launch is described by a tuple: the program; a store for each of its arguments; one for each
// result; the record's numbers; a byte for each result that says whether the host will want it; and
// whether it is the call's last.
#pragma once

#include "python/execution.h"
#include "session/trace.h"

typedef struct {
    gntr_task task; // while it waits
    gnpy_execution execution;
    gntr_trace *trace;
    PyObject *description;
    gn_program *program;
    PyObject *inputs;
    PyObject *outputs;
    const char *for_host;
    int is_last;
    bool is_placed;
    PyObject
        *arrays; // while it runs, a list with the one that each argument and result is bound to
    gn_bits numbers[];
} gntr_launch;

static inline gntr_store *gntr_store_at(PyObject *stores, int number) {
    return (gntr_store *)PyTuple_GET_ITEM(stores, number);
}
