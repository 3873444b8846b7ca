#include "array/leftovers.h"

#include "python/hooks.h"
#include "session/aliases.h"
#include "session/escapes.h"
#include "session/materialise.h"
#include "python/interrupts.h"

typedef struct {
    gntr_walk walk;
    PyObject *found; // a dict of the pending values, by id
    bool is_returned;
    bool is_lenient;
    bool has_lost;
} search;

bool gntr_can_adopt(PyObject *thing, Py_ssize_t references) {
    PyArrayObject *array = (PyArrayObject *)thing;
    const int type = PyArray_CheckExact(thing) ? PyArray_TYPE(array) : NPY_OBJECT;
    return (type <= NPY_DOUBLE || type == NPY_CFLOAT || type == NPY_CDOUBLE) &&
           Py_REFCNT(thing) == references && PyArray_ISONESEGMENT(array) &&
           PyArray_ISNOTSWAPPED(array) &&
           PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA | NPY_ARRAY_WRITEABLE) &&
           !((PyArrayObject_fields *)array)->weakreflist;
}

PyObject *gntr_real_by_python(PyObject *traced) {
    PyObject *outcome = gntr_is_value(traced) ? ((gntr_value *)traced)->outcome : NULL;
    return outcome ? Py_NewRef(outcome) : PyObject_CallMethod(traced, "_real", NULL);
}

static bool is_ours(const gntr_trace *trace, PyObject *thing) {
    const gntr_value *value = (gntr_value *)thing;
    return gntr_is_value(thing) && value->trace == trace && !value->is_weak && !value->outcome;
}

// A result is a new array of the call's own, in its container and in the walk's hands.
static PyObject *as_result(gntr_trace *trace, PyObject *thing) {
    if (gntr_can_adopt(thing, 2)) {
        if (PyArray_NDIM((PyArrayObject *)thing) == 0) {
            return PyArray_Return((PyArrayObject *)Py_NewRef(thing));
        }
        if (trace->session.resident_on != GN_AUTO || trace->session.symbols) {
            return (PyObject *)gntr_value_of_array(trace, thing, GNTR_OWNED);
        }
    }
    gntr_value *value = is_ours(trace, thing) ? (gntr_value *)thing : NULL;
    const gntr_store *store = value ? gntr_root_of(value)->memory.store : NULL;
    const bool is_own = value && !(store && (store->home || store->is_borrowed));
    return is_own && value->view.rank == 0 && !value->is_scalar
               ? (PyObject *)gntr_value_element(value, 0, false)
               : Py_NewRef(thing);
}

static PyObject *collect(gntr_walk *walk, PyObject *given) {
    search *now = (search *)walk;
    if (gntr_is_traced(given) && !gntr_is_value(given)) {
        const bool is_open = walk->trace->session.token;
        PyObject *parts = PyObject_CallMethod(given, is_open ? "_array" : "_parts", NULL);
        PyObject *made = parts ? gntr_walk_through(walk, parts) : NULL;
        Py_XDECREF(parts);
        return is_open || !gnpy_went_well(made) ? made : Py_NewRef(given);
    }
    PyObject *thing = now->is_returned ? as_result(walk->trace, given) : Py_NewRef(given);
    if (thing && is_ours(walk->trace, thing) &&
        gntr_root_of((gntr_value *)thing)->memory.node >= 0) {
        PyObject *id = PyLong_FromVoidPtr(thing);
        if (!id || PyDict_SetItem(now->found, id, thing) < 0) {
            Py_CLEAR(thing);
        }
        Py_XDECREF(id);
    }
    return thing;
}

PyObject *gntr_trace_leftovers(gntr_trace *self, PyObject *box) {
    gntr_sweep(self);
    search now = {.walk = {.trace = self, .visit = collect, .skips_large = true},
                  .found = PyDict_New(),
                  .is_returned = true};
    bool ok = now.found && gnpy_went_well(gntr_walk_through(&now.walk, box));
    now.is_returned = false;
    ok = ok && gntr_walk_escapes(&now.walk);
    PyObject *values = ok ? PyDict_Values(now.found) : NULL;
    PyObject *leftovers = values ? PyList_AsTuple(values) : NULL;
    Py_XDECREF(values);
    Py_XDECREF(now.found);
    gntr_walk_end(&now.walk);
    return leftovers;
}

// One value gives one array, wherever it is met.
static PyObject *delivered(gntr_value *value) {
    PyObject *real = value->twin ? Py_NewRef(value->twin) : gntr_twin_of(value, GNTR_DELIVER);
    Py_XSETREF(value->outcome, Py_XNewRef(real));
    return real;
}

static PyObject *make_real(gntr_walk *walk, PyObject *thing) {
    search *now = (search *)walk;
    if (!gntr_is_traced(thing)) {
        return Py_NewRef(thing);
    }
    const bool is_own = is_ours(walk->trace, thing);
    const bool is_lost =
        now->is_lenient && is_own && gntr_root_of((gntr_value *)thing)->memory.node >= 0;
    PyObject *real = NULL;
    if (!is_lost) {
        real = is_own ? delivered((gntr_value *)thing) : gntr_real_by_python(thing);
    }
    if (!real && now->is_lenient && (is_lost || (PyErr_Occurred() && !gnpy_is_interrupted()))) {
        gnpy_ignore_failure(); // it says so when it is used
        now->has_lost = true;
        return Py_NewRef(thing);
    }
    return real;
}

// Whether any is referred to by more than its views, its alias and so many references of ours.
static bool has_loose_values(const gntr_trace *trace, Py_ssize_t held) {
    Py_ssize_t references = 0;
    for (const gntr_value *each = trace->session.alive; each; each = each->older) {
        references += Py_REFCNT(each) - (each->base ? 0 : each->memory.views);
    }
    return references > held + trace->session.aliases.count;
}

PyObject *gntr_trace_settle(gntr_trace *self, PyObject *arguments) {
    PyObject *box = NULL;
    int is_lenient = false;
    Py_ssize_t held = 0;
    if (!PyArg_ParseTuple(arguments, "O|pn", &box, &is_lenient, &held)) {
        return NULL;
    }
    search now = {
        .walk = {.trace = self, .visit = make_real, .restores = is_lenient, .skips_large = true},
        .is_lenient = is_lenient};
    bool ok = true;
    for (bool goes_on = true; ok && goes_on; now.walk.skips_large = false) {
        ok = gnpy_went_well(gntr_walk_through(&now.walk, box)) && gntr_walk_escapes(&now.walk);
        gntr_walk_end(&now.walk);
        goes_on = now.walk.skips_large && now.walk.is_cut_short && has_loose_values(self, held);
    }
    return ok ? PyBool_FromLong(now.has_lost) : NULL;
}
