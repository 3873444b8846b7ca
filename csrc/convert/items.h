// Subscripts, in converted code.
#pragma once

#include "convert/kinds.h"

PyObject *gncv_item(PyObject *thing, PyObject *key);
// A value of NULL deletes it.
int gncv_set_item(PyObject *thing, PyObject *key, PyObject *value);
