// Runs a compiled loop on a GPU, in batches as batch.h describes. Each is one kernel. The arrays
// that it writes are copied first, and a refusal puts the copies back.
#pragma once

#include "loops/batch.h"
#include "loops/residents.h"

typedef struct {
    gn_call call;
    int64_t threads;   // that it has work for
    int round_threads; // if its rounds are independent and can use a team
    double round_seconds;
} gnlp_launching;

// The places and their residents have been found. It releases them. If the run has paused, the GPU
// can do no more for this entry.
bool gnlp_run_kernels(gnlp_places *places, gnlp_residents *residents, gnlp_launching *how,
                      gnlp_run *run);
