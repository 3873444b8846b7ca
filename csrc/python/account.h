// What a GPU would have saved so far, against what it costs to start one and to compile for it.
// "auto" stays on the CPU until the one covers the other. Only estimates enter, so a program takes
// the same course on every run.
#pragma once

#include "python/api.h"

#include "core/place.h"

// One call's part in the account of its function. Zero is a call that has none yet.
typedef struct {
    PyObject *owner; // borrowed: the function's code; or NULL, and then its name serves
    bool is_trial;   // it changes no account
    bool is_open;
    bool is_repeat; // the function has had much work before
    bool is_close;  // to being repaid, so the GPU is being started
    bool is_repaid;
    double saving; // that has been entered
} gnpy_credit;

// These return true, false, or -1 after a failure.

// Enters what the call would have saved up to now.
int gnpy_repays_gpu(gnpy_credit *credit, const char *name, double saving, double compile_seconds);
// Enters one step of a library that takes so long to start. `library` names it.
int gnpy_repays_library(gnpy_credit *credit, const char *name, PyObject *library, double saving,
                        double start_seconds);
// Whether it is worth working out a saving, which can be at most that.
int gnpy_could_repay(gnpy_credit *credit, const char *name, double most, double compile_seconds);

// Whether kernels that it needs only once are worth compiling.
bool gnpy_will_come_again(const gnpy_credit *credit);
