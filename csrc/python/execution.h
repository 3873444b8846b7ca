// The path that every program takes once it is placed: bind, run, fall back on the CPU, report.
#pragma once

#include "python/array.h"
#include "python/run.h"

#include "runtime/run.h"

enum {
    GNPY_FEW_BUFFERS = 16
};

typedef struct gnpy_execution {
    // These four are set first.
    const char *name;
    bool calls_scipy;
    // Gives the arguments and results memory that suits call.device, and says how the run is to be
    // watched. It is called again if the CPU takes over.
    bool (*bind)(struct gnpy_execution *now, gnpy_work *work);
    // After a run that did not end: whether the arguments still hold their numbers.
    bool (*can_start_over)(struct gnpy_execution *now);

    gn_call call;
    PyObject *recorder;
    double started;
    gn_run run;
    bool has_run; // which it may have in spite of an exception
    bool has_fallen_back;
    gn_memory room[GNPY_FEW_BUFFERS];
} gnpy_execution;

// Whether or not it succeeds, `now` must then be ended.
bool gnpy_execution_begin(gnpy_execution *now, gn_program *program, const gn_bits *numbers,
                          int number_count);
// Unless it has run, it can be tried again.
bool gnpy_execution_run(gnpy_execution *now);
// For the profile.
bool gnpy_execution_report(const gnpy_execution *now, double bytes);
void gnpy_execution_end(gnpy_execution *now);

// Describes array->object, and waits for other libraries' work on it.
bool gnpy_take_array(gnpy_array *array);
bool gnpy_bind(gn_run *run, int buffer, const gn_view *view);

// SciPy's loops must neither warn nor raise while a program that calls them runs.
bool gnpy_run_quietly(bool calls_scipy, bool (*run)(void *context), void *context);
