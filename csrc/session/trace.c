#include "session/trace.h"

#include "python/device_array.h"

enum {
    MOST_NODES_AT_ONCE = 50000
};

_Thread_local gntr_trace *gntr_innermost;
static PyTypeObject *trace_type;
static PyObject *active; // a context variable

bool gntr_prepare_tracing(PyTypeObject *type) {
    trace_type = type;
    active = PyContextVar_New("gpunum.trace", Py_None);
    return active != NULL;
}

gntr_trace *gntr_trace_new(PyObject *name, gntr_mode mode) {
    gntr_trace *self = (gntr_trace *)PyType_GenericAlloc(trace_type, 0);
    if (!self) {
        return NULL;
    }
    self->mode = mode;
    self->record.name = Py_NewRef(name);
    self->record.has_sites = mode != GNTR_EAGER;
    self->record.most_nodes = gntr_has_segments(self) ? INT64_MAX : MOST_NODES_AT_ONCE;
    self->record.arrays = PyList_New(0);
    gntr_session *session = &self->session;
    session->stores = mode == GNTR_EAGER ? NULL : PyList_New(0);
    session->began = mode == GNTR_EAGER ? 0 : gn_now();
    session->is_plain = session->can_replay = true;
    session->device = Py_NewRef(Py_None);
    session->resident_on = GN_AUTO;
    session->last_device = session->running_on = GN_CPU;
    if (PyErr_Occurred()) {
        Py_CLEAR(self);
    }
    return self;
}

// A task inherits the trace that was open when it was made, and may outlive it.
gntr_trace *gntr_current(void) {
    PyObject *found = NULL;
    PyContextVar_Get(active, NULL, &found);
    Py_XDECREF(found);
    gntr_trace *trace = found == Py_None ? NULL : (gntr_trace *)found;
    return trace && trace->session.token && !trace->session.is_handing ? trace : NULL;
}

bool gntr_open(gntr_trace *trace) {
    gntr_session *session = &trace->session;
    if (session->token) {
        PyErr_SetString(PyExc_RuntimeError, "the trace is open already");
        return false;
    }
    Py_XSETREF(session->outer, Py_XNewRef(gntr_current()));
    session->token = PyContextVar_Set(active, (PyObject *)trace);
    session->thread = PyThreadState_Get();
    session->context = session->thread->context;
    session->opener = gntr_has_segments(trace) ? (uintptr_t)PyEval_GetFrame() : 0;
    if (session->token) {
        gnpy_open_traces += trace->mode != GNTR_EAGER;
        session->outer_on_thread = gntr_innermost;
        gntr_innermost = trace;
    }
    return session->token != NULL;
}

bool gntr_close(gntr_trace *trace) {
    gntr_session *session = &trace->session;
    if (!session->token) {
        PyErr_SetString(PyExc_RuntimeError, "the trace is not open");
        return false;
    }
    const bool ok = PyContextVar_Reset(active, session->token) == 0;
    // Greenlets share a thread, and need not close their traces in turn.
    void **link = (void **)&gntr_innermost;
    while (*link && *link != trace) {
        link = &((gntr_trace *)*link)->session.outer_on_thread;
    }
    *link = *link ? session->outer_on_thread : NULL;
    Py_CLEAR(session->token);
    Py_CLEAR(session->outer);
    gnpy_open_traces -= trace->mode != GNTR_EAGER;
    return ok;
}

// Only a trace that runs as one program needs the array itself.
bool gntr_enlist(gntr_trace *trace, gntr_store *store) {
    const int64_t segment = trace->session.segment;
    if (store->segment == segment) {
        return true;
    }
    PyObject *array =
        store->given ? store->given : store->copy[store->copy[GNTR_HOST] ? GNTR_HOST : GNTR_GPU];
    if (PyList_Append(trace->session.stores, (PyObject *)store) < 0 ||
        PyList_Append(trace->record.arrays, segment == 0 && array ? array : Py_None) < 0) {
        return false;
    }
    if (store->segment < 0 && !store->home && !store->has_crossed && !store->is_borrowed) {
        trace->record.tally.held_bytes += gn_view_bytes(&store->frame);
    }
    store->source = (int)PyList_GET_SIZE(trace->record.arrays) - 1;
    store->segment = segment;
    store->is_read = false;
    return true;
}

int64_t gntr_record_input(gntr_trace *trace, gntr_store *store, int64_t offset,
                          const gn_view *view) {
    if (!gntr_enlist(trace, store)) {
        return -1;
    }
    store->is_read = true;
    return gntr_record_array(&trace->record, store->source,
                             store->has_gaps && gn_view_repeats(&store->frame), offset, view);
}
