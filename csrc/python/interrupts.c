#include "python/interrupts.h"

#include <sys/syscall.h>
#include <unistd.h>

static gnpy_exception put_off;

static int raise_again(void *Py_UNUSED(nothing)) {
    const gnpy_exception held = put_off;
    put_off = (gnpy_exception){NULL, NULL, NULL};
    return gnpy_take_up(held) ? 0 : -1;
}

// Only the main thread hears signals, or makes pending calls.
static bool is_main_thread(void) {
    return syscall(SYS_gettid) == getpid();
}

void gnpy_ignore_failure(void) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception) && !put_off.type &&
        is_main_thread() && Py_AddPendingCall(raise_again, NULL) == 0) {
        put_off = gnpy_set_aside();
    }
    PyErr_Clear();
}

bool gnpy_hear_signals(void) {
    return PyErr_CheckSignals() == 0 && (!put_off.type || Py_MakePendingCalls() == 0);
}

#if PY_VERSION_HEX < 0x030D0000
#define PyObject_GetOptionalAttr _PyObject_LookupAttr
#endif

bool gnpy_has_attribute(PyObject *object, PyObject *name) {
    PyObject *attribute = NULL;
    const bool has = name && PyObject_GetOptionalAttr(object, name, &attribute) > 0;
    Py_XDECREF(attribute);
    gnpy_ignore_failure();
    return has;
}

bool gnpy_has_attribute_named(PyObject *object, const char *name) {
    PyObject *text = PyUnicode_FromString(name);
    const bool has = gnpy_has_attribute(object, text);
    Py_XDECREF(text);
    return has;
}
