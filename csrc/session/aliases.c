#include "session/aliases.h"

#include "python/device_array.h"
#include "session/escapes.h"

enum {
    SWEPT_BYTES = 64 << 20
};

gntr_alias gntr_span_of(PyObject *array) {
    if (!PyArray_Check(array)) {
        const gn_view *view = &((gnpy_device_array *)array)->view;
        const gn_extent extent = gn_view_extent(view);
        return (gntr_alias){array, NULL, view->data + extent.begin, view->data + extent.end};
    }
    PyArrayObject *host = (PyArrayObject *)array;
    gntr_alias span = {array, NULL, PyArray_BYTES(host),
                       PyArray_BYTES(host) + PyArray_ITEMSIZE(host)};
    for (int axis = 0; axis < PyArray_NDIM(host); axis++) {
        const int64_t reach = (PyArray_DIM(host, axis) - 1) * PyArray_STRIDE(host, axis);
        if (PyArray_DIM(host, axis) == 0) {
            return (gntr_alias){array, NULL, NULL, NULL};
        }
        *(reach < 0 ? &span.begin : &span.end) += reach;
    }
    return span;
}

bool gntr_add_alias(gntr_trace *trace, PyObject *array, gntr_value *value) {
    gntr_aliases *all = &trace->session.aliases;
    if (all->count == all->capacity) {
        const int capacity = 2 * all->capacity + 8;
        gntr_alias *more = PyMem_Realloc(all->each, capacity * sizeof *more);
        if (!more) {
            return PyErr_NoMemory() != NULL;
        }
        all->each = more;
        all->capacity = capacity;
    }
    gntr_alias *added = &all->each[all->count++];
    *added = gntr_span_of(Py_NewRef(array));
    added->value = (gntr_value *)Py_NewRef(value);
    return true;
}

void gntr_drop_alias(gntr_trace *trace, int number) {
    gntr_aliases *all = &trace->session.aliases;
    const gntr_alias dropped = all->each[number];
    all->each[number] = all->each[--all->count];
    dropped.value->twin = dropped.value->twin == dropped.array ? NULL : dropped.value->twin;
    Py_DECREF(dropped.value);
    Py_DECREF(dropped.array);
}

gntr_store *gntr_home_at(const gntr_trace *trace, int number) {
    const gntr_alias *alias = &trace->session.aliases.each[number];
    gntr_store *store = alias->value->base ? NULL : alias->value->memory.store;
    return store && (store->given == alias->array || trace->mode == GNTR_EXPLAIN) ? store : NULL;
}

bool gntr_awaits_read(const gntr_trace *trace, const gntr_store *store) {
    return trace->session.queue.first ||
           (store->is_pinned ? trace->record.nodes.records > 0
                             : store->segment == trace->session.segment && store->is_read);
}

bool gntr_awaits_write(const gntr_value *root) {
    const gntr_store *store = root->memory.store;
    return root->memory.node >= 0 || store->awaited ||
           (store->home ? !gntr_is_home_current(store) : store->is_written);
}

static bool is_unused(const gntr_trace *trace, const gntr_store *store, PyObject *array) {
    if (PyArray_Check(array) && ((PyArrayObject_fields *)array)->weakreflist) {
        return false;
    }
    const bool is_listed = store->segment == trace->session.segment && trace->record.arrays &&
                           PyList_GET_ITEM(trace->record.arrays, store->source) == array;
    return Py_REFCNT(array) == 1 + is_listed + (store->home == array) + (store->given == array) +
                                   (store->copy[GNTR_HOST] == array) +
                                   (store->copy[GNTR_GPU] == array);
}

// Whether only this array refers to its memory.
static bool owns_memory(PyObject *array) {
    while (PyArray_Check(array) && PyArray_BASE((PyArrayObject *)array)) {
        array = PyArray_BASE((PyArrayObject *)array);
        if (Py_REFCNT(array) > 1) {
            return false;
        }
    }
    return PyArray_CheckExact(array) && PyArray_CHKFLAGS((PyArrayObject *)array, NPY_ARRAY_OWNDATA);
}

static bool can_drop(gntr_trace *trace, int number, bool if_idle) {
    const gntr_alias *alias = &trace->session.aliases.each[number];
    gntr_store *store = gntr_home_at(trace, number);
    const bool has_user = Py_REFCNT(alias->value) > 1;
    if (!store) {
        return Py_REFCNT(alias->array) == 1 || !has_user;
    }
    if (store->is_symbolic) {
        return false;
    }
    const bool is_dead = is_unused(trace, store, alias->array);
    const bool is_ours =
        store->given == alias->array && !store->is_exposed && !store->is_pinned && !store->has_gaps;
    if (is_dead && is_ours && owns_memory(alias->array)) {
        trace->record.tally.held_bytes +=
            gntr_awaits_read(trace, store) ? alias->end - alias->begin : 0;
        gntr_store_keep(store);
        return true;
    }
    const bool has_copy = store->copy[GNTR_GPU] && store->copy[GNTR_GPU] != store->home;
    return (is_dead || (if_idle && !has_copy)) && !has_user && !gntr_is_lent(store) &&
           !gntr_awaits_write(alias->value) && !gntr_awaits_read(trace, store);
}

// Views come first, since they refer to their homes.
static void sweep(gntr_trace *trace, bool if_idle) {
    gntr_aliases *all = &trace->session.aliases;
    gntr_sweep_escapes(trace);
    for (int takes_homes = false; takes_homes <= true; takes_homes++) {
        for (int i = all->count - 1; i >= 0; i--) {
            if (i < all->count && (gntr_home_at(trace, i) != NULL) == takes_homes &&
                can_drop(trace, i, if_idle)) {
                gntr_drop_alias(trace, i);
            }
        }
    }
    all->new_bytes = 0;
}

void gntr_sweep(gntr_trace *trace) {
    if (trace->mode >= GNTR_CALL && !trace->session.is_frozen) {
        sweep(trace, false);
    }
}

void gntr_sweep_if_due(gntr_trace *trace) {
    if (trace->session.aliases.new_bytes > SWEPT_BYTES) {
        gntr_sweep(trace);
    }
}

void gntr_sweep_idle(gntr_trace *trace) {
    sweep(trace, true);
}
