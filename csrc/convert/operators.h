// Python's operators, in converted code.
#pragma once

#include "convert/kinds.h"

// Borrowed: the operator module's function of that name, which is looked up on first use.
#define GNCV_OPERATOR(name)                                                                        \
    __extension__({                                                                                \
        static PyObject *function_;                                                                \
        function_ ? function_ : (function_ = gncv_operator_named(name));                           \
    })
PyObject *gncv_operator_named(const char *name);

extern PyMethodDef gncv_operator_hooks[];
