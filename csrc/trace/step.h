// A step on its way: launch.c places and runs it, and ahead.c may put it off in between.
#pragma once

#include "python/program.h"
#include "runtime/run.h"
#include "trace/record.h"

typedef struct {
    gntr_trace *trace;
    gnpy_program *program;
    PyObject *inputs;
    PyObject *outputs;
    const char *number_words;
    Py_ssize_t number_bytes;
    const char *for_host;
    int is_last;

    gn_call call;
    PyObject *recorder;
    double started;
    gn_run run;
    bool is_placed;
    bool has_run;
    PyObject *arrays; // a list, with the one that each argument and result is bound to; or None
} gntr_launching;

// Reads the step, which must outlive `now`. Whether or not that succeeds, `now` must then be ended.
bool gntr_launch_begin(gntr_launching *now, gntr_trace *trace, PyObject *step, PyObject *given);
bool gntr_launch_place(gntr_launching *now);
// It places the step, unless that has been done. Unless it has run, it can be tried again.
bool gntr_launch_run(gntr_launching *now);
void gntr_launch_end(gntr_launching *now);

// Whether that argument or result will be kept on the step's GPU, as things stand.
bool gntr_will_be_on_gpu(const gntr_launching *now, int buffer);

static inline gntr_store *gntr_store_at(PyObject *stores, int number) {
    return (gntr_store *)PyTuple_GET_ITEM(stores, number);
}
