#pragma once

#include "python/api.h"

#include "core/jobs.h"
#include "core/plan.h"

// What the reduction of that name does with elements of `input`, given its `dtype=` argument.
bool gnpy_describe_reduction(PyObject *name, gn_dtype input, PyObject *dtype, const gn_space *space,
                             gn_reduce_job *how);
