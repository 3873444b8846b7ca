#include "session/homes.h"

#include "python/hooks.h"
#include "session/frame.h"
#include "session/queue.h"
#include "session/segment.h"

bool gntr_pin(gntr_trace *trace, gntr_store *store) {
    if (store->is_pinned) {
        return true;
    }
    trace->session.is_plain = false;
    if (store->is_written && !(gntr_flush(trace, NULL, false) && gntr_catch_up(trace) &&
                               gntr_write_back(trace, store))) {
        return false;
    }
    store->is_pinned = true;
    if (store->home) {
        gntr_store_hold(store, PyArray_Check(store->home) ? GNTR_HOST : GNTR_GPU, store->home);
    }
    return true;
}

// -1 after a failure. On a GPU, arrays that interleave count as overlapping.
static int overlap(const gntr_store *a, const gntr_store *b) {
    if (a == b || !gn_views_overlap(&a->layout, &b->layout)) {
        return false;
    }
    PyObject *shared = a->layout.on_gpu
                           ? Py_NewRef(Py_True)
                           : gnpy_call_hook(GNPY_SHARES_MEMORY, "(OO)", a->home, b->home);
    const int answer = shared ? PyObject_IsTrue(shared) : -1;
    Py_XDECREF(shared);
    return answer;
}

// Pins it and each that it overlaps, if one of the two is written.
static bool pin_overlapping(gntr_trace *trace, gntr_store *store, bool is_written) {
    for (Py_ssize_t i = 0; trace->session.homes && i < PyList_GET_SIZE(trace->session.homes); i++) {
        gntr_store *other = (gntr_store *)PyList_GET_ITEM(trace->session.homes, i);
        const int shared = is_written || other->is_written ? overlap(store, other) : false;
        if (shared < 0 || (shared && !(gntr_pin(trace, store) && gntr_pin(trace, other)))) {
            return false;
        }
    }
    return true;
}

static bool add_home(gntr_trace *trace, gntr_store *store) {
    trace->session.homes = trace->session.homes ? trace->session.homes : PyList_New(0);
    return trace->session.homes &&
           (trace->session.is_plain || pin_overlapping(trace, store, false)) &&
           PyList_Append(trace->session.homes, (PyObject *)store) == 0;
}

gntr_value *gntr_add_array(gntr_trace *trace, PyObject *array, gntr_origin origin) {
    gntr_value *value = gntr_value_of_array(trace, array, origin);
    if (value && gntr_has_segments(trace) && value->memory.store->home &&
        !add_home(trace, value->memory.store)) {
        Py_CLEAR(value);
    }
    return value;
}

bool gntr_prepare_write(gntr_trace *trace, gntr_store *store) {
    if (store->is_written) {
        return true;
    }
    // The code may not have shown this write. It must not happen if an earlier step was in error.
    trace->session.may_write |= store->home != NULL;
    if (store->home && trace->record.tally.checks && !gntr_flush(trace, NULL, false)) {
        return false;
    }
    trace->session.is_plain &= !store->home && !store->is_borrowed;
    const bool ok = (!store->home || pin_overlapping(trace, store, true)) &&
                    (!store->has_gaps || gntr_is_nested(&store->layout) || gntr_pin(trace, store));
    store->is_written = ok;
    return ok;
}
