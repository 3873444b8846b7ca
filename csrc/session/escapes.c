#include "session/escapes.h"

#include "python/hooks.h"
#include "python/interrupts.h"

enum {
    DEEPEST = 64,
    // Each is searched before all other code, and a loop may leave any number of them to the
    // garbage collector. A value that is stored in an older one acts as its array.
    KEPT_CLOSURES = 16,
    KEPT_CELLS = 256,
    FEW_ITEMS = 16,  // that are looked through at once, rather than noted
    MANY_ITEMS = 256 // of a container that is worth remembering to hold no value
};

// What is noted of one holder. The trace has these by the holders' ids.
typedef struct {
    PyObject_HEAD
    PyObject *holder;
    PyObject *keys[2];    // sets, of a dict's keys and of the names of attributes; or NULL
    PyObject *formers[2]; // dicts of the real arrays that were there before; or NULL
    PyObject *saved;      // if it has changed, what `explain` puts back, or None; else NULL
    Py_ssize_t first;     // of a list's items
    Py_ssize_t end;
    bool is_whole;
    int64_t kept_until; // so many more have been noted for good; or 0
    bool is_clean;      // but for the places that are noted here
} escape;

static void deallocate(PyObject *object) {
    escape *self = (escape *)object;
    for (int i = 0; i < 2; i++) {
        Py_XDECREF(self->keys[i]);
        Py_XDECREF(self->formers[i]);
    }
    Py_XDECREF(self->saved);
    Py_DECREF(self->holder);
    Py_TYPE(object)->tp_free(object);
}

PyTypeObject gntr_escape_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Escape",
    .tp_basicsize = sizeof(escape),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = deallocate,
};

// Borrowed; or NULL.
static escape *noted_of(const gntr_trace *trace, PyObject *holder) {
    PyObject *id = gntr_has_escapes(&trace->session) ? PyLong_FromVoidPtr(holder) : NULL;
    PyObject *found = id ? PyDict_GetItem(trace->session.escapes, id) : NULL;
    Py_XDECREF(id);
    return (escape *)found;
}

// Borrowed.
static escape *note(gntr_trace *trace, PyObject *holder) {
    trace->session.yielded_at = 0;
    escape *found = noted_of(trace, holder);
    if (found) {
        return found;
    }
    PyObject **all = &trace->session.escapes;
    if (*all && PyDict_GET_SIZE(*all) > trace->session.sweep_escapes_at) {
        gntr_sweep_escapes(trace);
        trace->session.sweep_escapes_at = 2 * PyDict_GET_SIZE(*all) + MANY_ITEMS;
    }
    *all = *all ? *all : PyDict_New();
    PyObject *id = *all ? PyLong_FromVoidPtr(holder) : NULL;
    escape *made = id ? (escape *)PyType_GenericAlloc(&gntr_escape_type, 0) : NULL;
    if (made) {
        made->holder = Py_NewRef(holder);
    }
    const bool ok = made && PyDict_SetItem(*all, id, (PyObject *)made) == 0;
    Py_XDECREF(made);
    Py_XDECREF(id);
    return ok ? made : NULL;
}

bool gntr_note_key(gntr_trace *trace, PyObject *holder, PyObject *key, bool is_attribute) {
    escape *noted = note(trace, holder);
    if (noted && !key) {
        noted->is_whole = true;
    }
    if (!noted || !key) {
        return noted != NULL;
    }
    PyObject **keys = &noted->keys[is_attribute];
    *keys = *keys ? *keys : PySet_New(NULL);
    return *keys && PySet_Add(*keys, key) == 0;
}

// A new reference; or NULL, with no exception.
static PyObject *item_at(PyObject *holder, PyObject *key, bool is_attribute) {
    if (!is_attribute) {
        return Py_XNewRef(PyDict_GetItem(holder, key));
    }
    PyObject *item =
        PyType_Check(holder) ? PyObject_GetAttr(holder, key) : PyObject_GenericGetAttr(holder, key);
    gnpy_ignore_failure();
    return item;
}

bool gntr_note_former(gntr_trace *trace, PyObject *holder, PyObject *key, bool is_attribute) {
    const bool is_plain = !is_attribute || !_PyType_Lookup(Py_TYPE(holder), key);
    PyObject *former = is_plain ? item_at(holder, key, is_attribute) : NULL;
    escape *noted = former && PyArray_Check(former) ? note(trace, holder) : NULL;
    if (noted) {
        PyObject **formers = &noted->formers[is_attribute];
        *formers = *formers ? *formers : PyDict_New();
        if (*formers) {
            PyDict_SetItem(*formers, key, former);
        }
    }
    Py_XDECREF(former);
    return !PyErr_Occurred();
}

bool gntr_note_items(gntr_trace *trace, PyObject *list, Py_ssize_t first, Py_ssize_t end) {
    escape *noted = note(trace, list);
    if (noted) {
        noted->first = noted->end ? gn_min(noted->first, first) : first;
        noted->end = gn_max(noted->end, end);
    }
    return noted != NULL;
}

bool gntr_note_shuffle(gntr_trace *trace, PyObject *items, Py_ssize_t farthest) {
    escape *noted = noted_of(trace, items);
    if (noted && noted->end) {
        const bool is_any = farthest == 0 || noted->end > PY_SSIZE_T_MAX - farthest;
        noted->is_whole |= is_any;
        noted->first = is_any ? 0 : gn_max(noted->first - farthest, 0);
        noted->end += is_any ? 0 : farthest;
    }
    return true;
}

bool gntr_note_for_good(gntr_trace *trace, PyObject *holder, PyObject *key) {
    const bool ok = gntr_note_key(trace, holder, key, false) &&
                    (!key || gntr_note_former(trace, holder, key, false));
    if (ok) {
        escape *noted = noted_of(trace, holder);
        const int64_t life = PyFunction_Check(holder) ? KEPT_CLOSURES
                             : PyCell_Check(holder)   ? KEPT_CELLS
                                                      : INT64_MAX / 2;
        noted->kept_until =
            noted->kept_until ? noted->kept_until : ++trace->session.noted_for_good + life;
    }
    return ok;
}

bool gntr_note_change(gntr_trace *trace, PyObject *holder) {
    escape *noted = (escape *)Py_XNewRef(note(trace, holder));
    if (noted && !noted->saved) {
        noted->saved = trace->mode == GNTR_EXPLAIN
                           ? gnpy_call_hook(GNPY_SAVE_FOR_UNDO, "(O)", holder)
                           : Py_NewRef(Py_None);
    }
    const bool ok = noted && noted->saved;
    Py_XDECREF(noted);
    return ok;
}

static bool is_named(const PyTypeObject *type, const char *name) {
    return type->tp_name[0] == name[0] && strcmp(type->tp_name, name) == 0;
}

// These keep what they are made with, and are seldom met.
static bool is_rare_holder(PyObject *thing) {
    const PyTypeObject *type = Py_TYPE(thing);
    const bool is_iterator =
        type->tp_iternext && PyIter_Check(thing) && type->tp_traverse && !PyGen_Check(thing) &&
        (!(type->tp_flags & Py_TPFLAGS_HEAPTYPE) || strncmp(type->tp_name, "itertools.", 10) == 0);
    return is_iterator || PyMethod_Check(thing) || PySlice_Check(thing) ||
           is_named(type, "functools.partial") || is_named(type, "types.SimpleNamespace") ||
           is_named(type, "collections.deque") || is_named(type, "dict_values") ||
           is_named(type, "dict_items");
}

static bool is_holder(PyObject *thing) {
    return PyType_HasFeature(Py_TYPE(thing), Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS |
                                                 Py_TPFLAGS_DICT_SUBCLASS) ||
           PyCell_Check(thing) || PyFunction_Check(thing) || is_rare_holder(thing);
}

static inline bool is_number_or_text(PyObject *thing) {
    return PyFloat_CheckExact(thing) || PyLong_CheckExact(thing) || PyUnicode_CheckExact(thing) ||
           thing == Py_None;
}

static bool may_hold_value(PyObject *thing, int *budget) {
    if (!PyList_CheckExact(thing) && !PyTuple_CheckExact(thing)) {
        return !is_number_or_text(thing) && (gntr_is_traced(thing) || is_holder(thing));
    }
    *budget -= (int)gn_min(Py_SIZE(thing) + 1, FEW_ITEMS + 1);
    bool may = *budget < 0;
    for (Py_ssize_t i = 0; !may && i < Py_SIZE(thing); i++) {
        may = may_hold_value(PySequence_Fast_GET_ITEM(thing, i), budget);
    }
    return may;
}

bool gntr_may_hold_value(const gntr_trace *trace, PyObject *thing) {
    int budget = FEW_ITEMS;
    return (trace->session.alive || PyFunction_Check(thing)) && may_hold_value(thing, &budget);
}

// `put` takes the holder, the key and the new item.
static bool walk_place(gntr_walk *walk, PyObject *holder, PyObject *key, PyObject *item,
                       int (*put)(PyObject *, PyObject *, PyObject *)) {
    if (!item || is_number_or_text(item)) {
        return true;
    }
    Py_INCREF(item);
    Py_XINCREF(key);
    PyObject *made = gntr_walk_through(walk, item);
    const bool ok = made && (made == item || put(holder, key, made) == 0);
    Py_XDECREF(made);
    Py_XDECREF(key);
    Py_DECREF(item);
    return ok;
}

// A tuple too is changed in place: the array that it gets is what it was meant to hold all along.
static bool walk_items(gntr_walk *walk, PyObject *items, Py_ssize_t first, Py_ssize_t end) {
    for (Py_ssize_t i = first; i < end && i < Py_SIZE(items); i++) {
        PyObject *item = PySequence_Fast_GET_ITEM(items, i);
        if (!item || is_number_or_text(item)) {
            continue;
        }
        Py_INCREF(item);
        PyObject *made = gntr_walk_through(walk, item);
        if (made && i < Py_SIZE(items) && PySequence_Fast_GET_ITEM(items, i) == item) {
            Py_SETREF(PySequence_Fast_ITEMS(items)[i], Py_NewRef(made));
        }
        Py_DECREF(item);
        if (!gnpy_went_well(made)) {
            return false;
        }
    }
    return true;
}

static int put_in_cell(PyObject *cell, PyObject *Py_UNUSED(key), PyObject *item) {
    return PyCell_Set(cell, item);
}

static int put_in_attribute(PyObject *holder, PyObject *name, PyObject *item) {
    return PyType_Check(holder) ? PyType_Type.tp_setattro(holder, name, item)
                                : PyObject_GenericSetAttr(holder, name, item);
}

// For what cannot be given anything else, though its contents can.
static bool walk_within(gntr_walk *walk, PyObject *thing) {
    return !thing || !is_holder(thing) || gnpy_went_well(gntr_walk_through(walk, thing));
}

static int visit_referent(PyObject *thing, void *walk) {
    return walk_within(walk, thing) ? 0 : -1;
}

static bool walk_deque(gntr_walk *walk, PyObject *deque, Py_ssize_t first, Py_ssize_t end) {
    const Py_ssize_t length = PyObject_Length(deque);
    PyObject *all = first == 0 && end >= length ? PySequence_List(deque) : NULL;
    bool ok = !PyErr_Occurred();
    for (Py_ssize_t i = first; ok && i < gn_min(end, length); i++) {
        PyObject *item = PySequence_GetItem(all ? all : deque, i);
        PyObject *made = item ? gntr_walk_through(walk, item) : NULL;
        ok = made && (made == item || PySequence_SetItem(deque, i, made) == 0);
        Py_XDECREF(made);
        Py_XDECREF(item);
    }
    Py_XDECREF(all);
    return ok;
}

// A function's cells can be given a value again, by the frame that made it.
static bool walk_function(gntr_walk *walk, PyObject *function) {
    PyObject *closure = PyFunction_GET_CLOSURE(function);
    return (!closure || !walk->trace || gntr_note_for_good(walk->trace, function, NULL)) &&
           walk_within(walk, closure) && walk_within(walk, PyFunction_GET_DEFAULTS(function)) &&
           walk_within(walk, PyFunction_GET_KW_DEFAULTS(function));
}

static bool walk_slice(gntr_walk *walk, PySliceObject *slice) {
    PyObject **const bounds[] = {&slice->start, &slice->stop, &slice->step};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(bounds); i++) {
        PyObject *made = gntr_walk_through(walk, *bounds[i]);
        if (!made) {
            return false;
        }
        Py_SETREF(*bounds[i], made);
    }
    return true;
}

static bool walk_contents(gntr_walk *walk, PyObject *holder) {
    if (PyList_Check(holder) || PyTuple_Check(holder)) {
        return walk_items(walk, holder, 0, PY_SSIZE_T_MAX);
    }
    if (PyDict_Check(holder)) {
        bool ok = true;
        PyObject *key = NULL;
        PyObject *item = NULL;
        for (Py_ssize_t at = 0; ok && PyDict_Next(holder, &at, &key, &item);) {
            ok = walk_place(walk, holder, key, item, PyDict_SetItem);
        }
        return ok;
    }
    if (PyCell_Check(holder)) {
        return walk_place(walk, holder, NULL, PyCell_GET(holder), put_in_cell);
    }
    if (PyFunction_Check(holder)) {
        return walk_function(walk, holder);
    }
    if (PySlice_Check(holder)) {
        return walk_slice(walk, (PySliceObject *)holder);
    }
    if (!PyIter_Check(holder) && PySequence_Check(holder) && !PyAnySet_Check(holder)) {
        return walk_deque(walk, holder, 0, PY_SSIZE_T_MAX);
    }
    return !is_rare_holder(holder) ||
           Py_TYPE(holder)->tp_traverse(holder, visit_referent, walk) == 0;
}

// -1 after a failure. The outermost few levels are cheaper to go through twice than to remember.
static int is_new(gntr_walk *walk, PyObject *holder) {
    if (walk->depth < 2 || Py_REFCNT(holder) <= 2) {
        return true;
    }
    walk->seen = walk->seen ? walk->seen : PySet_New(NULL);
    PyObject *id = walk->seen ? PyLong_FromVoidPtr(holder) : NULL;
    const Py_ssize_t before = id ? PySet_GET_SIZE(walk->seen) : 0;
    const bool ok = id && PySet_Add(walk->seen, id) == 0;
    Py_XDECREF(id);
    return ok ? PySet_GET_SIZE(walk->seen) > before : -1;
}

static bool is_large(PyObject *holder) {
    return PyDict_Check(holder)
               ? PyDict_GET_SIZE(holder) > MANY_ITEMS
               : (PyList_Check(holder) || PyTuple_Check(holder)) && Py_SIZE(holder) > MANY_ITEMS;
}

// A large container is gone through once, since any later store to it is noted.
static bool walk_holder(gntr_walk *walk, PyObject *holder) {
    const bool is_remembered = walk->trace && !walk->wants_arrays && is_large(holder);
    const escape *noted = is_remembered ? noted_of(walk->trace, holder) : NULL;
    if ((noted && noted->is_clean) || (is_remembered && !walk->trace->session.alive)) {
        return true;
    }
    if (is_remembered && walk->skips_large && walk->depth > 0) {
        walk->is_cut_short = true;
        return true;
    }
    walk->is_cut_short |= walk->depth >= DEEPEST;
    const int enters = walk->depth < DEEPEST ? is_new(walk, holder) : false;
    if (enters <= 0) {
        return enters == 0;
    }
    walk->depth++;
    const bool ok = walk_contents(walk, holder);
    walk->depth--;
    if (!ok || !is_remembered || !walk->cleans) {
        return ok;
    }
    escape *made = note(walk->trace, holder);
    if (made) {
        made->is_clean = true;
    }
    return made != NULL;
}

// Converted code binds ndarray's own methods to values.
static PyObject *walk_method(gntr_walk *walk, PyObject *method) {
    PyObject *self = walk->visit(walk, PyMethod_GET_SELF(method));
    PyObject *made = self == PyMethod_GET_SELF(method) ? Py_NewRef(method) : NULL;
    made =
        made || !self ? made : PyObject_GetAttr(self, PyDescr_NAME(PyMethod_GET_FUNCTION(method)));
    Py_XDECREF(self);
    return made;
}

PyObject *gntr_walk_through(gntr_walk *walk, PyObject *thing) {
    if (is_number_or_text(thing)) {
        return Py_NewRef(thing);
    }
    if (PyMethod_Check(thing) && gntr_is_traced(PyMethod_GET_SELF(thing)) &&
        (Py_IS_TYPE(PyMethod_GET_FUNCTION(thing), &PyMethodDescr_Type) ||
         Py_IS_TYPE(PyMethod_GET_FUNCTION(thing), &PyWrapperDescr_Type))) {
        return walk_method(walk, thing);
    }
    return !is_holder(thing) || walk_holder(walk, thing) ? walk->visit(walk, thing) : NULL;
}

static bool walk_key(gntr_walk *walk, const escape *noted, PyObject *key, bool is_attribute) {
    const objobjargproc put = is_attribute ? put_in_attribute : PyDict_SetItem;
    PyObject *item = item_at(noted->holder, key, is_attribute);
    bool ok = walk_place(walk, noted->holder, key, item, put);
    PyObject *formers = ok && walk->restores ? noted->formers[is_attribute] : NULL;
    PyObject *former = formers ? PyDict_GetItem(formers, key) : NULL;
    if (former) {
        Py_XSETREF(item, item_at(noted->holder, key, is_attribute));
        ok = !item || !gntr_is_traced(item) || put(noted->holder, key, former) == 0;
    }
    Py_XDECREF(item);
    return ok;
}

static bool walk_keys(gntr_walk *walk, const escape *noted, bool is_attribute) {
    PyObject *keys = noted->keys[is_attribute] ? PySequence_List(noted->keys[is_attribute]) : NULL;
    bool ok = !PyErr_Occurred();
    for (Py_ssize_t i = 0; ok && keys && i < PyList_GET_SIZE(keys); i++) {
        ok = walk_key(walk, noted, PyList_GET_ITEM(keys, i), is_attribute);
    }
    Py_XDECREF(keys);
    return ok;
}

static bool forget(gntr_trace *trace, escape *noted) {
    if (noted->kept_until > trace->session.noted_for_good) {
        return true;
    }
    for (int i = 0; i < 2; i++) {
        Py_CLEAR(noted->keys[i]);
        Py_CLEAR(noted->formers[i]);
    }
    noted->end = 0;
    noted->kept_until = 0;
    noted->is_whole = false;
    if (noted->is_clean || noted->saved || noted_of(trace, noted->holder) != noted) {
        return true;
    }
    PyObject *id = PyLong_FromVoidPtr(noted->holder);
    const bool ok = id && PyDict_DelItem(trace->session.escapes, id) == 0;
    Py_XDECREF(id);
    return ok;
}

bool gntr_walk_escapes(gntr_walk *walk) {
    if (!gntr_has_escapes(&walk->trace->session)) {
        return true;
    }
    PyObject *all = PyDict_Values(walk->trace->session.escapes);
    bool ok = all != NULL;
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(all); i++) {
        escape *noted = (escape *)PyList_GET_ITEM(all, i);
        ok = (noted->is_whole
                  ? walk_contents(walk, noted->holder)
                  : (!noted->end || (PyList_Check(noted->holder) ? walk_items : walk_deque)(
                                        walk, noted->holder, noted->first, noted->end)) &&
                        walk_keys(walk, noted, false)) &&
             walk_keys(walk, noted, true) && (!walk->cleans || forget(walk->trace, noted));
    }
    Py_XDECREF(all);
    return ok;
}

// Ends the walk there, with no exception.
static PyObject *stop_at_work(gntr_walk *Py_UNUSED(walk), PyObject *thing) {
    const bool is_work = gntr_is_value(thing) ? gntr_root_of((gntr_value *)thing)->memory.node >= 0
                                              : gntr_is_traced(thing);
    return is_work ? NULL : Py_NewRef(thing);
}

bool gntr_has_escaped_work(gntr_trace *trace) {
    gntr_walk walk = {.trace = trace, .visit = stop_at_work};
    const bool has = !gntr_walk_escapes(&walk);
    gntr_walk_end(&walk);
    gnpy_ignore_failure(); // if memory is short, it may have
    return has;
}

// One that is let go may have been all that held another.
void gntr_sweep_escapes(gntr_trace *trace) {
    for (bool has_dropped = true; has_dropped && gntr_has_escapes(&trace->session);) {
        PyObject *ids = PyDict_Keys(trace->session.escapes);
        has_dropped = false;
        for (Py_ssize_t i = 0; ids && i < PyList_GET_SIZE(ids); i++) {
            PyObject *id = PyList_GET_ITEM(ids, i);
            const escape *noted = (escape *)PyDict_GetItem(trace->session.escapes, id);
            if (noted && Py_REFCNT(noted->holder) == 1) {
                has_dropped |= PyDict_DelItem(trace->session.escapes, id) == 0;
            }
        }
        Py_XDECREF(ids);
    }
    gnpy_ignore_failure(); // they only stay for longer
}

// Marks as unchanged what only `thing` refers to.
static int leave_out(PyObject *thing, void *context) {
    gntr_walk *walk = context;
    escape *noted = noted_of(walk->trace, thing);
    if (Py_REFCNT(thing) > 1 + (noted != NULL) || !PyObject_IS_GC(thing) ||
        walk->depth >= DEEPEST) {
        return 0;
    }
    if (noted) {
        Py_CLEAR(noted->saved);
    }
    walk->depth++;
    Py_TYPE(thing)->tp_traverse(thing, leave_out, walk);
    walk->depth--;
    return 0;
}

PyObject *gntr_changed(gntr_trace *trace, PyObject *box) {
    gntr_sweep_escapes(trace);
    if (PyList_Check(box)) {
        Py_TYPE(box)->tp_traverse(box, leave_out, &(gntr_walk){.trace = trace});
    }
    PyObject *changed = PyList_New(0);
    PyObject *each = NULL;
    for (Py_ssize_t at = 0; changed && trace->session.escapes &&
                            PyDict_Next(trace->session.escapes, &at, NULL, &each);) {
        const escape *noted = (escape *)each;
        PyObject *pair = noted->saved ? PyTuple_Pack(2, noted->holder, noted->saved) : NULL;
        if (noted->saved && (!pair || PyList_Append(changed, pair) < 0)) {
            Py_CLEAR(changed);
        }
        Py_XDECREF(pair);
    }
    return changed;
}
