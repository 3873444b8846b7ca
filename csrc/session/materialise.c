#include "session/materialise.h"

#include "python/device_array.h"
#include "python/hooks.h"
#include "record/number.h"
#include "session/frame.h"
#include "session/homes.h"
#include "session/queue.h"
#include "session/segment.h"

enum {
    TRACED_ELEMENTS = 64 // a formula may pick a few of an argument's, and stay one pass
};

static PyObject *scalar_in(gntr_store *store) {
    PyArrayObject *host = (PyArrayObject *)gntr_store_fetch(store, GN_CPU);
    return host ? PyArray_ToScalar(PyArray_DATA(host), host) : NULL;
}

PyObject *gntr_deliver(const gntr_trace *trace, gntr_store *store, int64_t offset,
                       const gn_view *view, bool is_scalar, bool is_read_only) {
    if (is_scalar) {
        return scalar_in(store);
    }
    const int device = trace->session.resident_on;
    const bool stays_on_host = device == GN_AUTO || gntr_is_lent(store);
    if (!store->given) {
        const gntr_side side = stays_on_host || device == GN_CPU ? GNTR_HOST : GNTR_GPU;
        PyObject *copy = gntr_store_fetch(store, side == GNTR_HOST ? GN_CPU : device);
        if (!copy || !gntr_store_own(store, side)) {
            return NULL;
        }
        // From here on it is the caller's, and no longer counts as ours.
        copy = Py_NewRef(store->copy[side]);
        gntr_store_hold(store, side, NULL);
        store->home = copy;
        gntr_store_hold(store, side, copy);
        store->frame.data = PyArray_Check(copy) ? PyArray_BYTES((PyArrayObject *)copy) : NULL;
        store->given = device == GN_CPU && !stays_on_host
                           ? gnpy_device_array_over(&store->frame, GN_CPU, copy)
                           : Py_NewRef(copy);
    }
    return store->given ? gntr_view_in(store->given, store, offset, view, !is_read_only) : NULL;
}

static bool compute(gntr_value *root) {
    gntr_trace *trace = root->trace;
    if (!gntr_has_segments(trace)) {
        return gnpy_went_well(gnpy_call_hook(GNPY_REFUSE_NUMBERS, "(O)", root));
    }
    return (root->memory.node < 0 || gntr_flush(trace, root, !trace->session.token)) &&
           (!root->memory.store || !root->memory.store->awaited || gntr_catch_up(trace)) &&
           (root->memory.store || gntr_flush(trace, root, !trace->session.token));
}

// What has been recorded must see the numbers as they are now.
static bool release_readers(gntr_trace *trace, const gntr_store *store) {
    const bool is_read = store->is_pinned
                             ? trace->record.nodes.records > 0
                             : store->segment == trace->session.segment && store->is_read;
    return (!is_read || gntr_flush(trace, NULL, false)) && gntr_catch_up(trace);
}

static PyObject *lend(gntr_value *value, bool writes) {
    gntr_trace *trace = value->trace;
    gntr_value *root = gntr_root_of(value);
    gntr_store *store = root->memory.store;
    if ((writes && !gntr_prepare_write(trace, store)) ||
        ((writes || store->is_repacked) && !release_readers(trace, store))) {
        return NULL;
    }
    if (store->is_pinned && store->copy[GNTR_GPU]) {
        return gntr_view_in(store->copy[GNTR_GPU], store, value->offset, &value->view, writes);
    }
    if (store->has_crossed) {
        trace->session.seen.local_bytes -=
            store->is_written || !store->home ? (double)gn_view_bytes(&store->frame) : 0;
    }
    store->has_crossed &= !writes && !store->is_written;
    if (!store->window || store->copy[GNTR_GPU] || store->is_borrowed) {
        const bool was_busy = trace->session.is_busy;
        trace->session.is_busy = true;
        const bool ok = gntr_store_window(store) &&
                        (!writes || (gntr_store_own(store, GNTR_HOST) && gntr_store_window(store)));
        trace->session.is_busy = was_busy;
        if (!ok) {
            return NULL;
        }
    }
    if (writes) {
        store->is_watched = false;
        store->version++;
        root->memory.version++;
    }
    return gntr_view_in(store->window, store, value->offset, &value->view, writes);
}

static PyObject *complex_part(gntr_value *value, gntr_access access) {
    gntr_value *whole = gntr_value_part(value, GNTR_WHOLE);
    PyObject *array = whole ? gntr_materialise(whole, access) : NULL;
    PyObject *part =
        array ? PyObject_GetAttrString(array, value->part == GNTR_REAL ? "real" : "imag") : NULL;
    Py_XDECREF(array);
    Py_XDECREF(whole);
    return part;
}

PyObject *gntr_materialise(gntr_value *value, gntr_access access) {
    gntr_trace *trace = value->trace;
    gntr_value *root = gntr_root_of(value);
    if (value->outcome) {
        return Py_NewRef(value->outcome);
    }
    if (value->part != GNTR_WHOLE) {
        return complex_part(value, access);
    }
    const bool is_foreign = trace->session.token && trace->session.thread != PyThreadState_Get();
    if (is_foreign) {
        gntr_store *store = root->memory.store;
        return store && store->given && !store->is_written
                   ? gntr_view_in(store->given, store, value->offset, &value->view, false)
                   : gntr_raise_escaped();
    }
    if (value->is_scalar && root->memory.node >= 0 && gntr_has_segments(trace) &&
        (!root->memory.is_wanted || value->is_weak)) {
        PyObject *number =
            gntr_constant_at(&trace->record, root->memory.node, trace->session.symbols != NULL);
        if (number || PyErr_Occurred()) {
            return number;
        }
    }
    const bool was_pending = root->memory.node >= 0;
    if (!compute(root)) {
        return NULL;
    }
    gntr_store *store = root->memory.store;
    if (!trace->session.token) {
        return gntr_deliver(trace, store, value->offset, &value->view, value->is_scalar,
                            value->is_read_only);
    }
    trace->session.is_plain = false;
    trace->session.can_replay &= !store->is_symbolic;
    if (value->is_scalar) {
        return scalar_in(store);
    }
    const bool is_far = !store->copy[GNTR_HOST] || (was_pending && trace->session.last_device >= 0);
    trace->session.fetched += is_far ? gn_view_bytes(&store->frame) : 0;
    PyObject *array = lend(value, access != GNTR_READ && !value->is_read_only);
    store->is_exposed |= array && access == GNTR_EXPOSE;
    return array;
}

PyObject *gntr_element_at_hand(gntr_value *value, int64_t offset) {
    gntr_trace *trace = value->trace;
    const gntr_memory *memory = &gntr_root_of(value)->memory;
    const gntr_store *store = memory->store;
    if (!store || memory->node >= 0 || !store->copy[GNTR_HOST] || store->awaited ||
        store->is_symbolic || !gntr_has_segments(trace) || value->part != GNTR_WHOLE ||
        (trace->session.rounds.elements_read++ < TRACED_ELEMENTS && !trace->session.may_write)) {
        return NULL;
    }
    gn_view element;
    element.dtype = value->view.dtype;
    element.rank = 0;
    PyArrayObject *host = (PyArrayObject *)store->copy[GNTR_HOST];
    offset = gntr_in_frame(store, value->offset + offset, &element);
    return PyArray_ToScalar(PyArray_BYTES(host) + offset, host);
}
