// A formula as the map of a skeleton.
#pragma once

#include "core/formula.h"
#include "cuda/kernel.h"

gn_cuda_map gn_formula_map(const gn_formula_job *job, const gn_plan *plan);

// Some skeletons wrap the map in a struct that starts with settings of their own. An empty map
// takes a word too.
static inline int gn_wrapped_words(const gn_formula_job *job, size_t settings_bytes) {
    return (int)(settings_bytes / sizeof(gn_bits) + gn_max(job->formula->scalars, 1));
}

// Writes that struct, and returns its bytes.
int gn_wrap_scalars(const gn_formula_job *job, const void *settings, size_t settings_bytes,
                    gn_bits *words);
