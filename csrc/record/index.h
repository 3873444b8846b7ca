// NumPy's basic indexing: integers, slices, None and the ellipsis.
#pragma once

#include "python/api.h"

#include "core/view.h"

typedef struct {
    int64_t offset;
    bool is_element; // so NumPy gives a scalar, not a view
    bool moves;      // with a loop's index
    gn_view view;    // its dtype, shape and strides
} gntr_indexed;

// False with no exception if the key holds anything else.
bool gntr_index(const gn_view *array, PyObject *key, gntr_indexed *part);
