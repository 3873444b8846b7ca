#include "convert/idle.h"

#include "convert/steps.h"
#include "session/escapes.h"

enum {
    IDLE_CALLS = 61, // before it runs unconverted, and between two trials. No loop has this period
    PLACE_BITS = 6
};

typedef struct gntr_idleness {
    const PyObject *code;
    int64_t since; // as `activity` was then
    int64_t calls;
} idleness;

static int64_t activity(const gntr_session *session) {
    return session->rounds.steps + session->rounds.large_direct_steps + session->loops.promising;
}

bool gncv_is_idle(gntr_trace *trace, PyObject *function) {
    gntr_session *session = &trace->session;
    if (++session->calls < IDLE_CALLS || !session->small_steps) {
        return false;
    }
    session->idleness =
        session->idleness ? session->idleness : PyMem_Calloc(1 << PLACE_BITS, sizeof(idleness));
    const PyObject *code = PyFunction_GET_CODE(function);
    if (!session->idleness || ((PyCodeObject *)code)->co_flags & CO_GENERATOR) {
        return false;
    }
    // Not by its address, since a call must take the same course in every run.
    const PyCodeObject *parts = (PyCodeObject *)code;
    const uint64_t key = (uint64_t)parts->co_firstlineno * 4099 + (uint64_t)Py_SIZE(parts);
    idleness *seen = &session->idleness[key * 0x9E3779B97F4A7C15 >> (64 - PLACE_BITS)];
    if (seen->code != code || seen->since != activity(session)) {
        *seen = (idleness){code, activity(session), 0};
    }
    seen->calls++;
    return seen->calls > IDLE_CALLS && seen->calls % IDLE_CALLS != 0;
}

PyObject *gncv_call_idle(gntr_trace *trace, PyObject *function, PyObject *const *arguments,
                         Py_ssize_t count, PyObject *keywords) {
    gntr_session *session = &trace->session;
    const Py_ssize_t all = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    bool is_ready = !trace->record.tally.checks &&
                    (!session->alive || (session->yielded_at == activity(session) + 1 &&
                                         !PyFunction_GET_CLOSURE(function)));
    for (Py_ssize_t i = 0; i < all; i++) {
        PyObject *each = arguments[i];
        const bool is_large = PyArray_Check(each) ? PyArray_SIZE((PyArrayObject *)each) > GNTR_SMALL
                                                  : gntr_is_traced(each);
        if (is_large && !session->rounds.is_direct) {
            return NULL;
        }
        is_ready &= !session->alive || !gntr_may_hold_value(trace, each);
    }
    if (!is_ready) {
        PyObject *result =
            gncv_call_other(trace, &gncv_unknown, function, arguments, count, keywords);
        session->yielded_at = activity(session) + 1;
        return result;
    }
    session->is_handing = true;
    PyObject *result = PyObject_Vectorcall(function, arguments, count, keywords);
    session->is_handing = false;
    if (result && session->aliases.count && !gntr_recheck_homes(trace)) {
        Py_CLEAR(result);
    }
    return result;
}
