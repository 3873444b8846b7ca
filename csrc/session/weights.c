#include "session/weights.h"

#include "python/frames.h"
#include "python/hooks.h"

enum {
    CODE_BITS = 6
};

// -1 after a failure.
static int is_library(PyCodeObject *code) {
    static struct {
        PyObject *file; // owned
        bool is;
    } known[1 << CODE_BITS];
    const uint64_t place = (uintptr_t)code->co_filename * 0x9E3779B97F4A7C15 >> (64 - CODE_BITS);
    if (known[place].file != code->co_filename) {
        PyObject *answer = gnpy_call_hook(GNPY_IS_LIBRARY, "(O)", code->co_filename);
        if (!gnpy_went_well(answer)) {
            return -1;
        }
        known[place].is = answer == Py_True;
        Py_XSETREF(known[place].file, Py_NewRef(code->co_filename));
    }
    return known[place].is;
}

// NULL with no exception if only libraries are running.
static PyObject *users_site(void) {
    for (PyFrameObject *frame = PyEval_GetFrame(); frame;) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        Py_DECREF(code);
        const int is_others = gnpy_is_our_frame(frame) ? true : is_library(code);
        if (is_others <= 0) {
            return is_others < 0
                       ? NULL
                       : Py_BuildValue("Oi", code->co_filename, PyFrame_GetLineNumber(frame));
        }
        frame = PyFrame_GetBack(frame);
        Py_XDECREF(frame); // it is running, so it stays
    }
    return NULL;
}

static bool weigh_last_step(gntr_trace *trace) {
    gntr_session *session = &trace->session;
    const double weight = trace->record.tally.weight;
    const double added = weight - (weight >= session->weighed ? session->weighed : 0);
    session->weighed = weight;
    if (!session->last_site || added <= 0) {
        return true;
    }
    PyObject *before = PyDict_GetItem(session->weights, session->last_site);
    PyObject *total = PyFloat_FromDouble(added + (before ? PyFloat_AS_DOUBLE(before) : 0));
    const bool ok = total && PyDict_SetItem(session->weights, session->last_site, total) == 0;
    Py_XDECREF(total);
    return ok;
}

bool gntr_weigh_step(gntr_trace *trace) {
    if (weigh_last_step(trace)) {
        Py_XSETREF(trace->session.last_site, users_site());
    }
    return !PyErr_Occurred();
}

PyObject *gntr_take_weights(gntr_trace *trace, PyObject *Py_UNUSED(nothing)) {
    PyObject *weights = trace->session.weights;
    PyObject *fresh = gntr_is_weighed(trace) && weigh_last_step(trace) ? PyDict_New() : NULL;
    if (!fresh) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    trace->session.weights = fresh;
    return weights;
}
