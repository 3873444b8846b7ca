#include "session/materialise.h"

#include "python/device_array.h"
#include "python/hooks.h"
#include "record/number.h"
#include "session/frame.h"
#include "session/homes.h"
#include "session/queue.h"
#include "session/rounds.h"
#include "session/segment.h"

enum {
    BYTES_A_READ = 1 << 14, // that come from a GPU in the time that one takes to record
    TRACED_ELEMENTS = 64    // a formula may pick a few of an argument's, and stay one pass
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
        gntr_store_give(store, side);
        copy = store->home;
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

bool gntr_release_readers(gntr_trace *trace, const gntr_store *store) {
    return gntr_catch_up(trace) && (!gntr_awaits_read(trace, store) ||
                                    (gntr_flush(trace, NULL, false) && gntr_catch_up(trace)));
}

// For a store that has just been given a home.
static bool add_home(gntr_value *root) {
    const gntr_store *store = root->memory.store;
    const bool ok = gntr_add_alias(root->trace, store->given, root);
    const bool is_whole = gn_same_layout(&root->view, &store->layout) && !root->is_read_only;
    root->trace->session.aliases.new_bytes += gn_view_bytes(&store->frame);
    root->twin = ok && is_whole ? store->given : root->twin;
    return ok;
}

// The ndarray that holds all of the store, which is its home if it can be.
static PyObject *shown_array(gntr_value *root, bool writes) {
    gntr_trace *trace = root->trace;
    gntr_store *store = root->memory.store;
    const bool is_ready = gntr_has_host_home(store) ? gntr_store_write_back(store)
                                                    : gntr_store_fetch(store, GN_CPU) != NULL;
    if (!is_ready || (writes && !gntr_store_own(store, GNTR_HOST))) {
        return NULL;
    }
    if (!store->home && !store->has_gaps && !store->is_borrowed && !gntr_is_lent(store) &&
        trace->session.is_converted) {
        gntr_store_give(store, GNTR_HOST);
        store->given = Py_NewRef(store->home);
        return add_home(root) ? store->home : NULL;
    }
    return gntr_has_host_home(store) ? store->home : gntr_store_window(store);
}

static PyObject *lend(gntr_value *value, gntr_access access) {
    gntr_trace *trace = value->trace;
    gntr_value *root = gntr_root_of(value);
    gntr_store *store = root->memory.store;
    // Nothing would tell us of a later write to a window.
    const bool is_seen = trace->session.is_converted && !store->is_borrowed &&
                         (store->home ? gntr_has_host_home(store) : !store->has_gaps);
    const bool may_write = access != GNTR_READ && !value->is_read_only;
    const bool writes = may_write && (access != GNTR_SHOW || !is_seen);
    if ((writes && !gntr_prepare_write(trace, store)) ||
        ((writes || store->is_repacked) && !gntr_release_readers(trace, store))) {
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
    const bool was_busy = trace->session.is_busy;
    trace->session.is_busy = true;
    PyObject *whole = shown_array(root, writes);
    trace->session.is_busy = was_busy;
    if (writes) {
        store->version++;
        root->memory.version++;
    }
    return whole ? gntr_view_in(whole, store, value->offset, &value->view, may_write) : NULL;
}

// While the call goes on, for other code to find where the function has left it.
static PyObject *deliver_early(gntr_value *value) {
    gntr_trace *trace = value->trace;
    gntr_value *root = gntr_root_of(value);
    gntr_store *store = root->memory.store;
    const bool had_home = store->given != NULL;
    PyObject *array =
        gntr_deliver(trace, store, value->offset, &value->view, false, value->is_read_only);
    if (array && !had_home && !add_home(root)) {
        Py_CLEAR(array);
    }
    return array;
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

static PyObject *for_other_thread(gntr_value *value) {
    gntr_store *store = gntr_root_of(value)->memory.store;
    return store && store->given && !store->is_written
               ? gntr_view_in(store->given, store, value->offset, &value->view, false)
               : gntr_raise_escaped();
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
    if (trace->session.token && trace->session.thread != PyThreadState_Get()) {
        return for_other_thread(value);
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
    const bool stays_on_device = access == GNTR_DELIVER && trace->session.token &&
                                 !value->is_scalar && trace->session.resident_on != GN_AUTO;
    if ((stays_on_device && was_pending && !gntr_flush(trace, NULL, false)) || !compute(root)) {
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
    if (stays_on_device && !store->has_gaps) {
        return deliver_early(value);
    }
    const bool is_far = !store->copy[GNTR_HOST] || (was_pending && trace->session.last_device >= 0);
    trace->session.fetched += is_far ? gn_view_bytes(&store->frame) : 0;
    PyObject *array = lend(value, access == GNTR_DELIVER ? GNTR_SHOW : access);
    store->is_exposed |= array && access == GNTR_EXPOSE;
    return array;
}

// A view of all of an array is another object, whose shape and flags can change by themselves.
static PyObject *as_own_object(gntr_value *value, gntr_access access) {
    PyObject *array = gntr_materialise(value, access);
    const gntr_store *store = value->base && !value->twin ? value->base->memory.store : NULL;
    if (array && store && array == store->given && PyArray_Check(array)) {
        Py_SETREF(array, PyArray_View((PyArrayObject *)array, NULL, NULL));
    }
    return array;
}

PyObject *gntr_twin_of(gntr_value *value, gntr_access access) {
    gntr_trace *trace = value->trace;
    PyObject *array = as_own_object(value, access);
    if (!array || value->is_scalar || value->outcome || !trace->session.token) {
        return array;
    }
    const gntr_store *store = gntr_root_of(value)->memory.store;
    // In `explain`, and for a DeviceArray's copy on the host, the twin is another array.
    if (value->twin && trace->mode != GNTR_EXPLAIN &&
        PyArray_Check(value->twin) == PyArray_Check(array)) {
        Py_SETREF(array, Py_NewRef(value->twin));
    } else if (!value->twin && store->given && !gntr_is_lent(store) && value->part == GNTR_WHOLE) {
        if (!gntr_add_alias(trace, array, value)) {
            Py_CLEAR(array);
        }
        value->twin = array;
    }
    return array;
}

// Once recording such reads has cost as much as a copy of the array does.
static bool has_host_copy(gntr_rounds *rounds, gntr_store *store) {
    rounds->elements_on_gpu += !store->copy[GNTR_HOST];
    if (!store->copy[GNTR_HOST] && rounds->elements_on_gpu > TRACED_ELEMENTS &&
        rounds->elements_on_gpu > gn_view_bytes(&store->frame) / BYTES_A_READ) {
        rounds->elements_on_gpu = 0;
        return gntr_store_fetch(store, GN_CPU) != NULL;
    }
    return store->copy[GNTR_HOST] != NULL;
}

PyObject *gntr_element_at_hand(gntr_value *value, int64_t offset) {
    gntr_trace *trace = value->trace;
    const gntr_memory *memory = &gntr_root_of(value)->memory;
    gntr_store *store = memory->store;
    // NumPy's arithmetic on a complex scalar has other bits than a kernel's.
    const bool is_taken = trace->session.may_write ||
                          (trace->session.is_converted && !gn_is_complex(value->view.dtype));
    if (!store || memory->node >= 0 || store->awaited || store->is_symbolic ||
        !gntr_has_segments(trace) || value->part != GNTR_WHOLE ||
        !has_host_copy(&trace->session.rounds, store) ||
        (trace->session.rounds.elements_read++ < TRACED_ELEMENTS && !is_taken)) {
        return NULL;
    }
    gntr_note_element(trace);
    gn_view element;
    element.dtype = value->view.dtype;
    element.rank = 0;
    PyArrayObject *host = (PyArrayObject *)store->copy[GNTR_HOST];
    offset = gntr_in_frame(store, value->offset + offset, &element);
    return PyArray_ToScalar(PyArray_BYTES(host) + offset, host);
}
