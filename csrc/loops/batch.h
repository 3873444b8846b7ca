// Runs a compiled loop in batches of rounds. A batch takes its values from the variant's places and
// puts them back, so between two batches all is as Python would have left it. If a batch meets
// anything rare, such as an error, it is undone, and run again up to that round, which Python
// takes.
#pragma once

#include "loops/places.h"

typedef struct {
    int ending;     // GN_FINISHED and so on. It has paused if the variant no longer holds
    int64_t round;  // the next
    int64_t length; // of the loop, as an estimate; or -1
    int threads;
    long burnt; // fuel
    bool was_shared;
    bool is_too_long; // a round writes more than the undo log holds
    PyObject *result; // if it has returned
} gnlp_run;

// The places have been taken. It releases them.
bool gnlp_run_batches(gnlp_places *places, gnlp_run *run);
