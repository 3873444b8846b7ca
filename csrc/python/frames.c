#include "python/frames.h"

#include <string.h>

static bool is_in(const char *module, const char *package) {
    const size_t length = strlen(package);
    return strncmp(module, package, length) == 0 && (!module[length] || module[length] == '.');
}

bool gnpy_is_our_frame(PyFrameObject *frame) {
    static PyObject *key;
    key = key ? key : PyUnicode_InternFromString("__name__");
    PyObject *globals = PyFrame_GetGlobals(frame);
    PyObject *name = key ? PyDict_GetItem(globals, key) : NULL;
    Py_DECREF(globals);
    if (!name || !PyUnicode_Check(name) || !PyUnicode_IS_ASCII(name)) {
        return false;
    }
    return is_in(PyUnicode_DATA(name), "gpunum") &&
           !is_in(PyUnicode_DATA(name), "gpunum._cli.demo");
}

static PyObject *is_our_frame(PyObject *Py_UNUSED(module), PyObject *frame) {
    return PyBool_FromLong(PyFrame_Check(frame) && gnpy_is_our_frame((PyFrameObject *)frame));
}

PyMethodDef gnpy_frame_methods[] = {{"is_our_frame", is_our_frame, METH_O, NULL},
                                    {NULL, NULL, 0, NULL}};
