// A segment's program on its way: it is given a device, and the stores that it needs move there.
//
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

// Counts its work, so many times, towards "auto"'s choice. `given` holds its parameters, unless
// that is NULL.
gntr_launch *gntr_launch_new(gntr_trace *trace, PyObject *description, PyObject *given,
                             int64_t times);
// It is placed first, unless that has been done. Unless it has run, it can be tried again.
bool gntr_launch_run(gntr_launch *now);
// So that it can run once more.
bool gntr_launch_renew(gntr_launch *now);
void gntr_launch_free(gntr_launch *now);

// For one that will run later: its results' stores get their layouts now, and count as awaited.
void gntr_launch_promise(const gntr_launch *now);
// Whether that argument or result will be kept on its GPU, as things stand.
bool gntr_will_be_on_gpu(const gntr_launch *now, int buffer);

static inline gntr_store *gntr_store_at(PyObject *stores, int number) {
    return (gntr_store *)PyTuple_GET_ITEM(stores, number);
}
