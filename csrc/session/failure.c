#include "session/failure.h"

#include "session/value.h"

enum {
    SURE_BYTES = 1 << 30
};

// The exception itself would keep its frames, and through their values the trace, alive for good.
static PyObject *describe(const gntr_trace *trace, gnpy_exception cause) {
    if (cause.type && PyErr_GivenExceptionMatches(cause.type, PyExc_Exception)) {
        return Py_BuildValue("ON", cause.type, PyObject_GetAttrString(cause.value, "args"));
    }
    return Py_BuildValue(
        "O(N)", PyExc_RuntimeError,
        PyUnicode_FromFormat("the last steps of %U were abandoned", trace->record.name));
}

void gntr_lose_record(gntr_trace *trace) {
    const gnpy_exception cause = gnpy_set_aside();
    while (trace->session.pending) {
        gntr_settle(trace->session.pending);
    }
    trace->session.failure =
        trace->session.failure ? trace->session.failure : describe(trace, cause);
    gnpy_take_up(cause);
}

bool gntr_check_not_lost(const gntr_trace *trace) {
    if (trace->session.failure) {
        PyErr_SetObject(PyTuple_GET_ITEM(trace->session.failure, 0),
                        PyTuple_GET_ITEM(trace->session.failure, 1));
    }
    return !trace->session.failure;
}

// Memory that is never touched costs nothing, so this only asks the system whether it would agree.
bool gntr_check_room(const gntr_trace *trace, int64_t bytes) {
    const bool may_lie_in_a_file = bytes / (int64_t)sizeof(double) <= trace->session.most_bytes;
    if (bytes < SURE_BYTES || may_lie_in_a_file || trace->session.resident_on >= 0 ||
        trace->mode == GNTR_EXPLAIN) {
        return true;
    }
    void *memory = PyMem_RawMalloc((size_t)bytes);
    const bool has_room = memory != NULL;
    PyMem_RawFree(memory);
    if (!has_room) {
        PyErr_Format(PyExc_MemoryError, "there is no room for an array of %lld bytes",
                     (long long)bytes);
    }
    return has_room;
}
