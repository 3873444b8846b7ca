#include "loops/variables.h"

#include <frameobject.h>

PyObject *gnlp_open_variables(PyFrameObject *frame) {
    return PyFrame_GetLocals(frame);
}

#if PY_VERSION_HEX < 0x030D0000
// Here the mapping is a copy that the frame keeps, and that would keep its values alive.
static void write_back(PyFrameObject *frame, PyObject *variables, bool are_changed) {
    if (variables == PyEval_GetGlobals() || !PyDict_CheckExact(variables)) {
        return;
    }
    const gnpy_exception raised = gnpy_set_aside();
    if (are_changed) {
        PyFrame_LocalsToFast(frame, 0);
    }
    PyCodeObject *code = PyFrame_GetCode(frame);
    if (Py_REFCNT(variables) == 2 && code->co_flags & CO_OPTIMIZED) {
        PyObject *names = code->co_localsplusnames;
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++) {
            PyObject *name = PyTuple_GET_ITEM(names, i);
            if (PyDict_Contains(variables, name) > 0) {
                PyDict_DelItem(variables, name);
            }
        }
    }
    Py_DECREF(code);
    gnpy_take_up(raised);
}
#else
static void write_back(PyFrameObject *Py_UNUSED(frame), PyObject *Py_UNUSED(variables),
                       bool Py_UNUSED(are_changed)) {
}
#endif

void gnlp_close_variables(PyFrameObject *frame, PyObject *variables, bool are_changed) {
    if (variables) {
        write_back(frame, variables, are_changed);
        Py_DECREF(variables);
    }
}

PyObject *gnlp_copy_variables(PyFrameObject *frame) {
    PyObject *variables = gnlp_open_variables(frame);
    PyObject *copy = variables ? PyDict_New() : NULL;
    if (copy && variables != PyEval_GetGlobals() && PyDict_Merge(copy, variables, 1) < 0) {
        Py_CLEAR(copy);
    }
    gnlp_close_variables(frame, variables, false);
    return copy;
}
