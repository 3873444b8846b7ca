#include "trace/real.h"

#include "python/copy.h"
#include "python/device_array.h"
#include "python/dtype.h"
#include "python/hooks.h"
#include "trace/number.h"
#include "trace/rounds.h"
#include "trace/segment.h"
#include "trace/write.h"

enum {
    TRACED_ELEMENTS = 64 // a formula may pick a few of an argument's, and stay one pass
};

// Sets `found` to the view as it lies in the store's copies, and returns its offset there.
static int64_t in_frame(const gntr_store *store, int64_t offset, const gn_view *view,
                        gn_view *found) {
    if (found != view) {
        gn_view_copy(found, view);
    }
    if (store->is_repacked) {
        gn_axis_order order;
        gn_common_order((const gn_view *[]){&store->layout}, 1, store->layout.rank, &order);
        gntr_repack(&store->layout, &order, &offset, found);
    }
    return offset;
}

static bool is_all_of(const gn_view *frame, int64_t offset, const gn_view *view) {
    const size_t bytes = view->rank * sizeof *view->shape;
    return offset == 0 && view->rank == frame->rank &&
           memcmp(view->shape, frame->shape, bytes) == 0 &&
           memcmp(view->stride, frame->stride, bytes) == 0;
}

PyObject *gntr_part_in(PyObject *array, const gntr_store *store, int64_t offset,
                       const gn_view *given, bool is_writable) {
    gn_view view;
    offset = in_frame(store, offset, given, &view);
    if (!gn_extent_holds(gn_view_extent(&store->frame),
                         gn_extent_of(offset, view.dtype, view.rank, view.shape, view.stride))) {
        return PyErr_Format(PyExc_ValueError, "a view would reach outside its array");
    }
    const bool is_host = PyArray_Check(array);
    const bool was_writable = is_host ? PyArray_ISWRITEABLE((PyArrayObject *)array)
                                      : !((gnpy_device_array *)array)->read_only;
    if (is_all_of(&store->frame, offset, &view) && (is_writable || !was_writable)) {
        return Py_NewRef(array);
    }
    if (is_host) {
        return gntr_ndarray_view(array, offset, &view, is_writable);
    }
    PyObject *made = gnpy_device_array_view((gnpy_device_array *)array, offset, view.rank,
                                            view.shape, view.stride);
    if (made) {
        ((gnpy_device_array *)made)->read_only |= !is_writable;
    }
    return made;
}

PyObject *gntr_snapshot(const gntr_store *store, int64_t offset, const gn_view *view) {
    PyObject *part = gntr_part_in(store->copy[GNTR_HOST], store, offset, view, false);
    PyObject *copy = part ? PyArray_NewCopy((PyArrayObject *)part, NPY_KEEPORDER) : NULL;
    Py_XDECREF(part);
    return copy;
}

static PyObject *scalar_in(gntr_store *store) {
    PyArrayObject *host = (PyArrayObject *)gntr_store_fetch(store, GN_CPU);
    return host ? PyArray_ToScalar(PyArray_DATA(host), host) : NULL;
}

PyObject *gntr_deliver(const gntr_trace *trace, gntr_store *store, int64_t offset,
                       const gn_view *view, bool is_scalar, bool is_read_only) {
    if (is_scalar) {
        return scalar_in(store);
    }
    const int device = trace->resident_on;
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
    return store->given ? gntr_part_in(store->given, store, offset, view, !is_read_only) : NULL;
}

static bool compute(gntr_value *root) {
    gntr_trace *trace = root->trace;
    if (!trace->has_segments) {
        return gnpy_went_well(gnpy_call_hook(GNPY_REFUSE_NUMBERS, "(O)", root));
    }
    return (root->memory.node < 0 || gntr_flush(trace, root, !trace->token)) &&
           (!root->memory.store || !root->memory.store->awaited || gntr_catch_up(trace)) &&
           (root->memory.store || gntr_flush(trace, root, !trace->token));
}

// What has been recorded must see the numbers as they are now.
static bool release_readers(gntr_trace *trace, const gntr_store *store) {
    const bool is_read = store->is_pinned ? trace->nodes.records > 0
                                          : store->segment == trace->segment && store->is_read;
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
        return gntr_part_in(store->copy[GNTR_GPU], store, value->offset, &value->view, writes);
    }
    if (store->has_crossed) {
        trace->seen.local_bytes -=
            store->is_written || !store->home ? (double)gn_view_bytes(&store->frame) : 0;
    }
    store->has_crossed &= !writes && !store->is_written;
    if (!store->window || store->copy[GNTR_GPU] || store->is_borrowed) {
        const bool was_busy = trace->is_busy;
        trace->is_busy = true;
        const bool ok = gntr_store_window(store) &&
                        (!writes || (gntr_store_own(store, GNTR_HOST) && gntr_store_window(store)));
        trace->is_busy = was_busy;
        if (!ok) {
            return NULL;
        }
    }
    if (writes) {
        store->is_watched = false;
        store->version++;
        root->memory.version++;
    }
    return gntr_part_in(store->window, store, value->offset, &value->view, writes);
}

static PyObject *real_part(gntr_value *value, gntr_access access) {
    gntr_value *whole = gntr_value_part(value, GNTR_WHOLE);
    PyObject *array = whole ? gntr_real(whole, access) : NULL;
    PyObject *part =
        array ? PyObject_GetAttrString(array, value->part == GNTR_REAL ? "real" : "imag") : NULL;
    Py_XDECREF(array);
    Py_XDECREF(whole);
    return part;
}

PyObject *gntr_real(gntr_value *value, gntr_access access) {
    gntr_trace *trace = value->trace;
    gntr_value *root = gntr_root_of(value);
    if (value->outcome) {
        return Py_NewRef(value->outcome);
    }
    if (value->part != GNTR_WHOLE) {
        return real_part(value, access);
    }
    const bool is_foreign = trace->token && trace->thread != PyThreadState_Get();
    if (is_foreign) {
        gntr_store *store = root->memory.store;
        return store && store->given && !store->is_written
                   ? gntr_part_in(store->given, store, value->offset, &value->view, false)
                   : gntr_raise_escaped();
    }
    if (value->is_scalar && root->memory.node >= 0 && trace->has_segments &&
        (!root->memory.is_wanted || value->is_weak)) {
        PyObject *number = gntr_constant_at(trace, root->memory.node);
        if (number || PyErr_Occurred()) {
            return number;
        }
    }
    const bool was_pending = root->memory.node >= 0;
    if (!compute(root)) {
        return NULL;
    }
    gntr_store *store = root->memory.store;
    if (!trace->token) {
        return gntr_deliver(trace, store, value->offset, &value->view, value->is_scalar,
                            value->is_read_only);
    }
    trace->is_plain = false;
    trace->has_shown_symbols |= store->is_symbolic;
    if (value->is_scalar) {
        return scalar_in(store);
    }
    const bool is_far = !store->copy[GNTR_HOST] || (was_pending && trace->last_device >= 0);
    trace->fetched += is_far ? gn_view_bytes(&store->frame) : 0;
    PyObject *array = lend(value, access != GNTR_READ && !value->is_read_only);
    store->is_exposed |= array && access == GNTR_EXPOSE;
    return array;
}

PyObject *gntr_element_at_hand(gntr_value *value, int64_t offset) {
    gntr_trace *trace = value->trace;
    const gntr_memory *memory = &gntr_root_of(value)->memory;
    const gntr_store *store = memory->store;
    if (!store || memory->node >= 0 || !store->copy[GNTR_HOST] || store->awaited ||
        store->is_symbolic || !trace->has_segments || value->part != GNTR_WHOLE ||
        (trace->rounds.elements_read++ < TRACED_ELEMENTS && !trace->may_write)) {
        return NULL;
    }
    gn_view element;
    element.dtype = value->view.dtype;
    element.rank = 0;
    PyArrayObject *host = (PyArrayObject *)store->copy[GNTR_HOST];
    offset = in_frame(store, value->offset + offset, &element, &element);
    return PyArray_ToScalar(PyArray_BYTES(host) + offset, host);
}

static bool stays_direct(gntr_trace *trace, int64_t elements) {
    return !trace->token || (gntr_note_direct(trace, elements) && trace->is_direct);
}

static PyObject *on_host(gntr_value *value, gntr_access access) {
    const gntr_store *store = gntr_root_of(value)->memory.store;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every value has a trace.
    const bool is_running = value->trace->token;
    const bool stays_on_gpu = is_running && store && store->is_pinned && store->copy[GNTR_GPU];
    return value->is_weak || stays_on_gpu ? NULL : gntr_real(value, access);
}

PyObject *gntr_direct_ufunc(PyObject *ufunc, PyObject *const *operands, int count,
                            PyObject *target) {
    gntr_trace *trace = NULL;
    int64_t elements = 2;
    for (int i = 0; i < count; i++) {
        if (gntr_is_value(operands[i])) {
            const gntr_value *value = (gntr_value *)operands[i];
            if ((trace && value->trace != trace) || value->is_scalar) {
                return NULL;
            }
            trace = value->trace;
            elements = gn_max(elements, gn_view_size(&value->view));
        } else if (!PyArray_CheckExact(operands[i]) && !PyArray_IsAnyScalar(operands[i])) {
            return NULL;
        }
    }
    if (!trace || (target && !gntr_is_value(target)) || !stays_direct(trace, elements)) {
        return NULL;
    }
    PyObject *real[3] = {NULL, NULL, NULL};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        real[i] = gntr_is_value(operands[i])
                      ? on_host((gntr_value *)operands[i], target && i == 0 ? GNTR_LEND : GNTR_READ)
                      : Py_NewRef(operands[i]);
        ok = real[i] != NULL;
    }
    PyObject *arguments[3] = {real[0], real[1], NULL};
    arguments[count] = real[0];
    PyObject *result =
        ok ? PyObject_Vectorcall(ufunc, arguments, count + (target != NULL), NULL) : NULL;
    Py_XDECREF(real[0]);
    Py_XDECREF(real[1]);
    if (result && target) {
        Py_SETREF(result, Py_NewRef(target));
    }
    return result;
}

PyObject *gntr_direct_subscript(gntr_value *value, PyObject *key) {
    PyObject *array = on_host(value, GNTR_LEND);
    PyObject *part = array ? PyObject_GetItem(array, key) : NULL;
    Py_XDECREF(array);
    const int64_t elements = part && PyArray_Check(part) ? PyArray_SIZE((PyArrayObject *)part) : 2;
    if (part && !stays_direct(value->trace, elements)) {
        Py_CLEAR(part);
    }
    return part;
}

PyObject *gntr_direct_assign(gntr_value *value, PyObject *key, PyObject *source) {
    const bool is_element = PyArray_IsAnyScalar(source);
    if (value->is_scalar || !stays_direct(value->trace, is_element ? 1 : 2)) {
        return NULL;
    }
    PyObject *real =
        gntr_is_value(source) ? on_host((gntr_value *)source, GNTR_READ) : Py_NewRef(source);
    PyObject *array = real ? on_host(value, GNTR_LEND) : NULL;
    const bool ok = array && PyObject_SetItem(array, key, real) == 0;
    Py_XDECREF(array);
    Py_XDECREF(real);
    return ok ? Py_NewRef(Py_None) : NULL;
}
