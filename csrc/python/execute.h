// Runs a program on ndarrays and DeviceArrays, and allocates its results.
#pragma once

#include "python/api.h"

#include "runtime/program.h"

typedef enum {
    GNPY_RESULT_FOLLOWS,  // a DeviceArray if any operand is; a NumPy scalar if it has no dimensions
    GNPY_RESULT_RESIDENT, // always a DeviceArray, on a GPU under "auto" if there is one
    GNPY_RESULT_HOST,     // always an ndarray
} gnpy_result_home;

// Arrays here are ndarrays or DeviceArrays.
typedef struct {
    const char *name;
    PyObject *owner;  // as in a gnpy_credit
    PyObject *device; // the argument
    gn_program *program;
    PyObject *const *arguments;
    const gn_bits *numbers;
    int number_count;
    PyObject *const *outs; // an array or None for each result; or NULL
    bool apart;            // the program was made without the outs, which get copies of its results
    gnpy_result_home home;
    bool calls_scipy;
    // If set, it is called with a GPU's index, and gives a tuple with None or a copy there for each
    // argument.
    PyObject *uploaded;
    int *ran_on; // gets the device; or NULL
} gnpy_request;

typedef enum {
    GNPY_FAILED,
    GNPY_DONE,
    GNPY_NEEDS_APART, // nothing was done: the outs could be spoilt, or spoil what is still needed
} gnpy_outcome;

// When it is done, `results` has a new reference for each.
gnpy_outcome gnpy_execute(const gnpy_request *request, PyObject **results);

// A tuple of the device on which it would run, and why.
PyObject *gnpy_foresee(const gnpy_request *request);
