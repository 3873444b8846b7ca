#include "python/interrupts.h"

#include <signal.h>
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

static bool runs_in(PyObject *handler, const PyTracebackObject *traceback) {
    PyObject *function = PyMethod_Check(handler) ? PyMethod_GET_FUNCTION(handler) : handler;
    bool runs = false;
    for (; PyFunction_Check(function) && traceback && !runs; traceback = traceback->tb_next) {
        PyCodeObject *code = PyFrame_GetCode(traceback->tb_frame);
        runs = (PyObject *)code == PyFunction_GET_CODE(function);
        Py_DECREF(code);
    }
    return runs;
}

static bool is_from_handler(PyObject *traceback) {
    PyObject *signals = PyImport_ImportModule("_signal");
    bool is = false;
    for (int number = 1; signals && number < NSIG && !is && !PyErr_Occurred(); number++) {
        PyObject *handler = PyObject_CallMethod(signals, "getsignal", "i", number);
        is = handler && runs_in(handler, (PyTracebackObject *)traceback);
        Py_XDECREF(handler);
    }
    Py_XDECREF(signals);
    return is;
}

bool gnpy_is_interrupted(void) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        return PyErr_Occurred() != NULL;
    }
    gnpy_exception held;
    PyErr_Fetch(&held.type, &held.value, &held.traceback); // to make its object would cost more
    const bool is = held.traceback && is_from_handler(held.traceback);
    gnpy_take_up(held);
    return is;
}

void gnpy_ignore_failure(void) {
    if (gnpy_is_interrupted() && !put_off.type && is_main_thread() &&
        Py_AddPendingCall(raise_again, NULL) == 0) {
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

static PyObject *pass_on_interrupt(PyObject *Py_UNUSED(module), PyObject *error) {
    if (!PyExceptionInstance_Check(error)) {
        return PyErr_Format(PyExc_TypeError, "expected an exception");
    }
    PyErr_Restore(Py_NewRef(Py_TYPE(error)), Py_NewRef(error), PyException_GetTraceback(error));
    if (gnpy_is_interrupted()) {
        return NULL;
    }
    PyErr_Clear();
    Py_RETURN_NONE;
}

PyMethodDef gnpy_interrupt_methods[] = {{"pass_on_interrupt", pass_on_interrupt, METH_O, NULL},
                                        {NULL, NULL, 0, NULL}};
