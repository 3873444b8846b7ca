// Between NumPy's dtypes and ours.
#pragma once

#include "python/api.h"

#include "portable/dtype.h"

// Raises a TypeError that names an unsupported dtype and the way out.
bool gnpy_dtype_from(PyArray_Descr *descriptor, gn_dtype *dtype);
// Reads a `dtype=` argument. None leaves `dtype` as it is.
bool gnpy_parse_dtype(PyObject *argument, gn_dtype *dtype);

// The same, for the "O&" of PyArg_ParseTuple.
int gnpy_dtype_converter(PyObject *argument, gn_dtype *dtype);

// A new reference; it cannot fail.
PyArray_Descr *gnpy_descriptor(gn_dtype dtype);
const char *gnpy_dtype_name(gn_dtype dtype);

// NumPy's result_type and can_cast.
gn_dtype gnpy_promote(gn_dtype a, gn_dtype b);
bool gnpy_can_cast(gn_dtype from, gn_dtype to, NPY_CASTING rule);
// Raises TypeError unless the cast stays within its kind. `what` names the array.
bool gnpy_check_cast(const char *job, const char *what, gn_dtype from, gn_dtype to);
