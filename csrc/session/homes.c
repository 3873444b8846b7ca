#include "session/homes.h"

#include "python/array.h"
#include "python/device_array.h"
#include "python/hooks.h"
#include "session/estimate.h"
#include "session/frame.h"
#include "session/queue.h"
#include "session/segment.h"
#include "session/views.h"
#include "python/interrupts.h"

enum {
    // A buffer takes the place of two views of it only if it is at most so many times their size.
    MOST_SPREAD = 4,
    MANY_ALIASES = 256,
};

static bool run_pending(gntr_trace *trace) {
    return gntr_flush(trace, NULL, false) && gntr_catch_up(trace);
}

bool gntr_pin(gntr_trace *trace, gntr_store *store) {
    if (store->is_pinned) {
        return true;
    }
    trace->session.is_plain = false;
    if (store->is_written && !(run_pending(trace) && gntr_write_back(trace, store))) {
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

// Pins it and each that it overlaps, if one of the two is written. Pinning may sweep the aliases.
static bool pin_overlapping(gntr_trace *trace, gntr_store *store, bool is_written) {
    for (int i = 0; i < trace->session.aliases.count; i++) {
        gntr_store *other = gntr_home_at(trace, i);
        if (!other || !other->home || !store->home || (store->is_pinned && other->is_pinned)) {
            continue;
        }
        Py_INCREF(other);
        const int shared = is_written || other->is_written ? overlap(store, other) : false;
        const bool ok =
            shared == 0 || (shared > 0 && gntr_pin(trace, store) && gntr_pin(trace, other));
        Py_DECREF(other);
        if (!ok) {
            return false;
        }
        i = shared ? -1 : i;
    }
    return true;
}

gntr_value *gntr_add_array(gntr_trace *trace, PyObject *array, gntr_origin origin) {
    gntr_value *value = gntr_value_of_array(trace, array, origin);
    if (!value || !gntr_has_segments(trace) || origin == GNTR_OWNED) {
        return value;
    }
    const bool ok =
        (trace->session.is_plain || pin_overlapping(trace, value->memory.store, false)) &&
        gntr_add_alias(trace, array, value);
    value->twin = ok ? array : NULL;
    if (!ok) {
        Py_CLEAR(value);
    }
    return value;
}

static bool is_read_only(PyObject *array) {
    return PyArray_Check(array) ? !PyArray_ISWRITEABLE((PyArrayObject *)array)
                                : ((gnpy_device_array *)array)->read_only;
}

static bool describe(PyObject *object, gnpy_array *array) {
    array->object = object;
    return gnpy_array_describe(array);
}

// Whether all that is done to the part can be done to a view of the whole.
static bool fits(const gnpy_array *part, const gnpy_array *whole) {
    const gn_view *a = &part->view;
    const gn_view *b = &whole->view;
    const int64_t size = gn_dtype_size(a->dtype);
    const int64_t offset = a->data - b->data;
    if (a->dtype != b->dtype || a->swapped != b->swapped || part->device != whole->device ||
        is_read_only(whole->object) > is_read_only(part->object)) {
        return false;
    }
    if (offset == 0 && gn_same_layout(a, b)) {
        return true;
    }
    bool is_in_step = offset % size == 0;
    for (int axis = 0; axis < a->rank; axis++) {
        is_in_step &= a->shape[axis] < 2 || a->stride[axis] % size == 0;
    }
    return is_in_step && gntr_is_packed(b) && (is_read_only(part->object) || gntr_is_nested(a)) &&
           gn_extent_holds(gn_view_extent(b),
                           gn_extent_of(offset, a->dtype, a->rank, a->shape, a->stride));
}

// For an array that fits in the root's memory, which begins at that of `whole`.
static gntr_value *view_for(gntr_value *root, const gnpy_array *whole, const gnpy_array *array) {
    gntr_value *view =
        gntr_value_view(root, array->view.data - whole->view.data - root->offset, &array->view);
    if (view && !gntr_add_alias(root->trace, array->object, view)) {
        Py_CLEAR(view);
    }
    if (view) {
        view->is_read_only = is_read_only(array->object);
        view->twin = array->object;
    }
    return view;
}

static bool can_merge(const gntr_trace *trace, const gntr_store *store) {
    return !store->is_pinned && !store->is_symbolic && !gntr_is_lent(store) &&
           (trace->mode != GNTR_EXPLAIN || !store->is_written);
}

// Its values become views of the new root, `shift` bytes into that.
static void rebase(gntr_value *old, gntr_value *root, int64_t shift) {
    Py_INCREF(old);
    for (gntr_value *value = old->trace->session.alive; value; value = value->older) {
        if (gntr_root_of(value) == old) {
            Py_XSETREF(value->base, (gntr_value *)Py_NewRef(root));
            value->offset += gn_view_size(&value->view) ? shift : 0;
            value->node = -1;
            root->memory.views++;
        }
    }
    root->memory.version = gn_max(root->memory.version, old->memory.version) + 1;
    root->memory.store->is_exposed |= old->memory.store->is_exposed;
    old->memory.views = 0;
    Py_CLEAR(old->memory.store);
    Py_DECREF(old);
}

// The number of a home that would fit in `whole`; or -1.
static int home_within(const gntr_trace *trace, const gnpy_array *whole, gnpy_array *part) {
    const gntr_alias span = gntr_span_of(whole->object);
    for (int i = 0; i < trace->session.aliases.count; i++) {
        const gntr_alias *alias = &trace->session.aliases.each[i];
        const gntr_store *store = gntr_spans_overlap(alias, &span) ? gntr_home_at(trace, i) : NULL;
        if (store && alias->array != whole->object && can_merge(trace, store) &&
            describe(alias->array, part) && fits(part, whole)) {
            return i;
        }
    }
    return -1;
}

// A new home, which takes the place of all that fit in it.
static gntr_value *add_home(gntr_trace *trace, const gnpy_array *whole) {
    gnpy_array part;
    if (home_within(trace, whole, &part) >= 0 && trace->record.nodes.records > 0 &&
        !run_pending(trace)) {
        return NULL;
    }
    gntr_value *root = gntr_value_of_array(
        trace, whole->object,
        PyArray_Check(whole->object) || trace->record.nodes.records ? GNTR_REACHED : GNTR_ARGUMENT);
    bool ok = root != NULL;
    for (int i = 0; ok && (i = home_within(trace, whole, &part)) >= 0;) {
        gntr_value *old = trace->session.aliases.each[i].value;
        ok = gntr_catch_up(trace) && gntr_write_back(trace, old->memory.store);
        if (ok) {
            rebase(old, root, part.view.data - whole->view.data);
        }
    }
    ok = ok && (trace->session.is_plain || pin_overlapping(trace, root->memory.store, false)) &&
         gntr_add_alias(trace, whole->object, root);
    if (!ok) {
        Py_XDECREF(root);
        return NULL;
    }
    root->twin = whole->object;
    trace->session.aliases.new_bytes += gn_view_bytes(&whole->view);
    return root;
}

// Whether the array's base should be the home, since the array overlaps one that lies in that too.
static bool find_base(const gnpy_array *array, const gnpy_array *other, gnpy_array *base) {
    PyObject *object =
        PyArray_Check(array->object) ? PyArray_BASE((PyArrayObject *)array->object) : NULL;
    if (!object || !PyArray_CheckExact(object) || !describe(object, base)) {
        gnpy_ignore_failure(); // its dtype may be any
        return false;
    }
    return fits(array, base) && fits(other, base) && !fits(other, array) &&
           gn_view_bytes(&base->view) <=
               MOST_SPREAD * (gn_view_bytes(&array->view) + gn_view_bytes(&other->view));
}

// Each lookup goes through all aliases, and each keeps its array alive.
static bool make_room(gntr_trace *trace) {
    const gntr_aliases *all = &trace->session.aliases;
    const bool is_full = all->count == all->capacity && all->count >= MANY_ALIASES;
    if (is_full && trace->record.nodes.records > 0 && !run_pending(trace)) {
        return false;
    }
    if (is_full) {
        gntr_sweep_idle(trace);
    } else {
        gntr_sweep_if_due(trace);
    }
    return true;
}

static gntr_value *look_up_memory(gntr_trace *trace, PyObject *object) {
    gnpy_array array;
    gnpy_array home;
    gnpy_array base;
    if (!describe(object, &array) || !make_room(trace)) {
        return NULL;
    }
    const gntr_alias span = gntr_span_of(object);
    bool has_base = false;
    for (int i = 0; i < trace->session.aliases.count; i++) {
        const gntr_alias *alias = &trace->session.aliases.each[i];
        const gntr_store *store = gntr_spans_overlap(alias, &span) ? gntr_home_at(trace, i) : NULL;
        if (!store || !describe(alias->array, &home)) {
            continue;
        }
        trace->session.can_replay &= !store->is_symbolic;
        if (fits(&array, &home)) {
            return view_for(alias->value, &home, &array);
        }
        has_base = has_base || (can_merge(trace, store) && find_base(&array, &home, &base));
    }
    gntr_value *root = PyErr_Occurred() ? NULL : add_home(trace, has_base ? &base : &array);
    if (root && has_base) {
        Py_SETREF(root, view_for(root, &base, &array));
    }
    return root;
}

gntr_value *gntr_look_up(gntr_trace *trace, PyObject *array) {
    const gntr_aliases *all = &trace->session.aliases;
    for (int i = all->count - 1; i >= 0; i--) {
        gntr_value *value = all->each[i].value;
        if (all->each[i].array == array && value->twin == array) {
            // A replay would be given another array, and the function would still find this one.
            trace->session.can_replay &= !gntr_root_of(value)->memory.store->is_symbolic;
            return (gntr_value *)Py_NewRef(value);
        }
    }
    return look_up_memory(trace, array);
}

gntr_state gntr_state_of(const gntr_trace *trace, PyObject *array) {
    const gntr_aliases *all = &trace->session.aliases;
    if (all->count == 0) {
        return GNTR_UNKNOWN;
    }
    const gntr_alias span = gntr_span_of(array);
    gntr_state state = GNTR_UNKNOWN;
    for (int i = 0; i < all->count; i++) {
        const gntr_store *store =
            gntr_spans_overlap(&all->each[i], &span) ? gntr_home_at(trace, i) : NULL;
        if (store && (store->is_symbolic || gntr_awaits_write(all->each[i].value))) {
            return GNTR_BEHIND;
        }
        if (store) {
            const bool is_idle = !store->copy[GNTR_GPU] && !gntr_awaits_read(trace, store);
            state = is_idle && state != GNTR_READABLE ? GNTR_IDLE : GNTR_READABLE;
        }
    }
    return state;
}

static void note_changed(gntr_value *root) {
    root->memory.version++;
    root->memory.store->version++;
}

void gntr_touch(const gntr_trace *trace, PyObject *array) {
    const gntr_aliases *all = &trace->session.aliases;
    const gntr_alias span = gntr_span_of(array);
    for (int i = 0; i < all->count; i++) {
        if (gntr_spans_overlap(&all->each[i], &span) && gntr_home_at(trace, i)) {
            note_changed(all->each[i].value);
        }
    }
}

static bool is_anything_pending(const gntr_trace *trace) {
    bool is = trace->record.tally.checks;
    for (int i = 0; !is && i < trace->session.aliases.count; i++) {
        const gntr_store *store = gntr_home_at(trace, i);
        is = store && (trace->session.aliases.each[i].value->memory.node >= 0 ||
                       gntr_awaits_read(trace, store));
    }
    return is;
}

// What would cross the link is counted wherever the call runs, as launch.c does.
static bool yield_home(gntr_trace *trace, gntr_value *root) {
    gntr_store *store = root->memory.store;
    const bool is_on_host = PyArray_Check(store->home);
    const int64_t bytes = gn_view_bytes(&store->frame);
    if (is_on_host) {
        trace->session.fetched += store->copy[GNTR_GPU] ? bytes : 0;
        trace->session.seen.local_bytes -=
            store->has_crossed && store->is_written ? (double)bytes : 0;
        store->has_crossed = false;
    }
    if (!gntr_write_back(trace, store)) {
        return false;
    }
    if (gntr_is_lent(store)) {
        gntr_store_hold(store, GNTR_HOST, store->copy[GNTR_HOST]);
    } else {
        gntr_store_hold(store, is_on_host ? GNTR_HOST : GNTR_GPU, store->home);
    }
    note_changed(root);
    return is_on_host || gntr_wait_for_gpu(trace);
}

bool gntr_yield_homes(gntr_trace *trace) {
    gntr_sweep(trace);
    bool ok = !is_anything_pending(trace) || run_pending(trace);
    for (int i = 0; ok && i < trace->session.aliases.count; i++) {
        const gntr_store *store = gntr_home_at(trace, i);
        ok = !store || !store->home || yield_home(trace, trace->session.aliases.each[i].value);
    }
    if (ok) {
        gntr_sweep_idle(trace);
    }
    return ok;
}

static bool is_as_it_was(const gntr_alias *alias) {
    const gntr_alias now = gntr_span_of(alias->array);
    const gntr_value *value = alias->value;
    gnpy_array array;
    const bool is_same = describe(alias->array, &array) && array.view.dtype == value->view.dtype &&
                         gn_same_layout(&array.view, &value->view);
    gnpy_ignore_failure(); // its dtype may be any by now
    return is_same && now.begin == alias->begin &&
           is_read_only(alias->array) == value->is_read_only;
}

// The store gets an array of its own, with the old layout. If the memory has moved, the old views
// are left dangling in NumPy too.
static bool rehome(gntr_alias *alias, gntr_store *store) {
    const gntr_alias now = gntr_span_of(alias->array);
    const bool has_moved = now.begin > alias->begin || now.end < alias->end;
    PyObject *memory =
        has_moved ? PyArray_ZEROS(1, (npy_intp[]){alias->end - alias->begin}, NPY_UINT8, false)
                  : Py_NewRef(alias->array);
    if (!memory) {
        return false;
    }
    store->layout.data += has_moved ? PyArray_BYTES((PyArrayObject *)memory) - alias->begin : 0;
    store->frame.data = store->layout.data;
    PyObject *home = gntr_ndarray_over(memory, &store->layout, !alias->value->is_read_only);
    Py_DECREF(memory);
    if (home) {
        gntr_store_hold(store, GNTR_HOST, home);
        Py_SETREF(store->home, Py_NewRef(home));
        Py_SETREF(store->given, Py_NewRef(home));
        gntr_value *value = alias->value;
        Py_DECREF(alias->array);
        *alias = gntr_span_of(home);
        alias->value = value;
    }
    return home != NULL;
}

bool gntr_recheck_homes(gntr_trace *trace) {
    bool ok = true;
    for (int i = 0; ok && i < trace->session.aliases.count; i++) {
        gntr_alias *alias = &trace->session.aliases.each[i];
        gntr_value *value = alias->value;
        if (value->twin == alias->array && PyArray_Check(alias->array) && !is_as_it_was(alias)) {
            gntr_store *store = gntr_home_at(trace, i);
            Py_XSETREF(value->outcome, Py_NewRef(alias->array));
            value->twin = NULL;
            ok = !store || !store->home || rehome(alias, store);
        }
    }
    return ok;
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
    const bool is_unseen = store->home && trace->mode == GNTR_CALL &&
                           !trace->session.is_converted && !store->is_symbolic;
    const bool cannot_wait = is_unseen || (store->has_gaps && !gntr_is_nested(&store->layout));
    const bool ok = pin_overlapping(trace, store, true) && (!cannot_wait || gntr_pin(trace, store));
    store->is_written = ok;
    return ok;
}

bool gntr_prepare_scatter(gntr_value *target) {
    gntr_trace *trace = target->trace;
    gntr_store *store = gntr_root_of(target)->memory.store;
    if (!store || !gntr_has_host_home(store) || store->before || store->is_pinned ||
        target->is_read_only) {
        return true;
    }
    PyObject *is_shared = gnpy_call_hook(GNPY_MAY_BE_SHARED, "(O)", store->home);
    Py_XDECREF(is_shared);
    if (is_shared != Py_True) {
        store->before = Py_NewRef(Py_None);
        return is_shared != NULL;
    }
    trace->session.can_replay = false;
    const bool ok =
        run_pending(trace) && gntr_prepare_write(trace, store) && gntr_write_back(trace, store);
    return ok && (store->is_pinned || !store->home || gntr_store_isolate(store));
}
