// Attributes, in converted code. A property or a descriptor is a call like any other.
#pragma once

#include "convert/kinds.h"

PyObject *gncv_attribute(PyObject *thing, PyObject *name);
// What to call for `thing.name(...)`.
PyObject *gncv_method(PyObject *thing, PyObject *name);
// A value of NULL deletes it.
int gncv_set_attribute(PyObject *thing, PyObject *name, PyObject *value);

// As `object.__getattribute__` and `object.__setattr__`.
PyObject *gncv_own_attribute(PyObject *thing, PyObject *name);
int gncv_set_own_attribute(PyObject *thing, PyObject *name, PyObject *value);
