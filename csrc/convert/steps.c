#include "convert/steps.h"

#include "array/leftovers.h"
#include "convert/other.h"
#include "python/device_array.h"
#include "python/hooks.h"
#include "session/escapes.h"
#include "session/queue.h"
#include "session/rounds.h"
#include "session/segment.h"
#include "python/interrupts.h"

enum {
    DEEPEST = NPY_MAXDIMS + 2,
    FEW_OPERANDS = 4,
    IN_PYTHON = 30 // operations, that a function of gpunum/_loops/ordered.py takes
};

static bool is_sequence(PyObject *thing) {
    return PyList_CheckExact(thing) || PyTuple_Check(thing);
}

static void look_at_array(gncv_sight *sight, PyObject *array) {
    const gntr_trace *trace = sight->trace;
    const int64_t size = PyArray_Check(array) ? PyArray_SIZE((PyArrayObject *)array) : INT64_MAX;
    const bool may_stay_real =
        PyArray_Check(array) && trace->mode != GNTR_EXPLAIN &&
        (size <= gncv_most_small(&trace->session) || trace->session.rounds.is_direct);
    const gntr_state state = may_stay_real ? gntr_state_of(trace, array) : GNTR_BEHIND;
    sight->has_swapped |= PyArray_Check(array) && PyArray_ISBYTESWAPPED((PyArrayObject *)array);
    sight->largest = gn_max(sight->largest, size);
    sight->state = state > sight->state ? state : sight->state;
}

static void look(gncv_sight *sight, PyObject *thing, int depth) {
    switch (gncv_kind_of(thing)) {
    case GNCV_ATOM:
    case GNCV_QUIET:
        break;
    case GNCV_TRACED:
        sight->has_traced = true;
        sight->largest_value =
            gn_max(sight->largest_value,
                   gntr_is_value(thing) ? gn_view_size(&((gntr_value *)thing)->view) : 0);
        sight->has_selection |= gntr_is_traced(thing) && !gntr_is_value(thing);
        break;
    case GNCV_ARRAY:
        look_at_array(sight, thing);
        break;
    case GNCV_BARE:
        sight->has_bare = true;
        sight->has_object |= gntr_state_of(sight->trace, thing) != GNTR_UNKNOWN;
        break;
    case GNCV_CONTAINER:
        sight->has_object |= !is_sequence(thing) || depth > DEEPEST;
        sight->longest_list = gn_max(sight->longest_list, sight->has_object ? 0 : Py_SIZE(thing));
        for (Py_ssize_t i = 0; !sight->has_object && i < Py_SIZE(thing); i++) {
            PyObject *item = PySequence_Fast_GET_ITEM(thing, i);
            if (!gncv_is_number(item)) {
                Py_INCREF(item);
                look(sight, item, depth + 1);
                Py_DECREF(item);
            }
        }
        break;
    default:
        sight->has_object = true;
    }
}

gncv_sight gncv_look(gntr_trace *trace, PyObject *const *things, Py_ssize_t count) {
    gncv_sight sight = {.trace = trace, .largest = -1};
    for (Py_ssize_t i = 0; i < count; i++) {
        look(&sight, things[i], 0);
    }
    // NumPy will take such a step, which must then be reported and undone as other code is.
    sight.has_object |=
        sight.has_bare && trace->session.is_reported && !sight.has_traced && sight.largest < 0;
    return sight;
}

static bool is_foreign_on_gpu(PyObject *thing) {
    return gncv_kind_of(thing) == GNCV_OBJECT &&
           gncv_kind_of_type(Py_TYPE(thing)) == GNCV_FOREIGN &&
           gnpy_has_attribute(thing, GNCV_NAME("__cuda_array_interface__"));
}

PyObject *gncv_with_borrowed(PyObject *const *things, Py_ssize_t count) {
    bool has_ours = false;
    bool has_foreign = false;
    for (Py_ssize_t i = 0; i < count; i++) {
        has_ours |= gncv_is_array(gncv_kind_of(things[i]));
    }
    for (Py_ssize_t i = 0; has_ours && i < count; i++) {
        has_foreign |= is_foreign_on_gpu(things[i]);
    }
    PyObject *all = has_foreign ? PyTuple_New(count) : NULL;
    for (Py_ssize_t i = 0; all && i < count; i++) {
        PyObject *each = is_foreign_on_gpu(things[i])
                             ? gnpy_call_hook(GNPY_AS_ARRAY, "(O)", things[i])
                             : Py_NewRef(things[i]);
        PyTuple_SET_ITEM(all, i, each);
        if (!each) {
            Py_CLEAR(all);
        }
    }
    return all;
}

bool gncv_is_for_numpy(const gncv_sight *sight, int traits) {
    const gntr_session *session = &sight->trace->session;
    if (sight->has_traced || sight->state > (traits & GNCV_WRITES ? GNTR_IDLE : GNTR_READABLE)) {
        return false;
    }
    const gntr_small_steps needed =
        traits & GNCV_ACCUMULATES ? GNTR_ALL_SMALL_STEPS : GNTR_EXACT_SMALL_STEPS;
    return sight->largest < 0 || session->rounds.is_direct ||
           (sight->largest <= gncv_most_small(session) && session->small_steps >= needed);
}

PyObject *gncv_replay_small(const gncv_sight *sight, PyObject *function, PyObject *const *arguments,
                            Py_ssize_t count, PyObject *keywords) {
    gntr_session *session = &sight->trace->session;
    const Py_ssize_t all = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    PyObject *given[1 + FEW_OPERANDS] = {function};
    bool can = all <= FEW_OPERANDS && gncv_is_brief(session) && !sight->has_bare &&
               gncv_is_for_numpy(sight, 0);
    for (Py_ssize_t i = 0; can && i < all; i++) {
        can = PyLong_CheckExact(arguments[i]) || (i < count && PyArray_CheckExact(arguments[i]));
        given[1 + i] = arguments[i];
    }
    PyObject *step = can ? gnpy_hook(GNPY_SMALL_STEP) : NULL;
    if (!step) {
        return NULL;
    }
    session->middling_steps++;
    session->is_handing = true;
    PyObject *result = PyObject_Vectorcall(step, given, 1 + count, keywords);
    session->is_handing = false;
    if (result == Py_NotImplemented) {
        Py_CLEAR(result);
    }
    return result;
}

PyObject *gncv_accumulate(const gncv_sight *sight, PyObject *function, PyObject *const *arguments,
                          Py_ssize_t count, PyObject *keywords) {
    gntr_session *session = &sight->trace->session;
    if (!session->undecided_loops || session->refusal || sight->largest < 0 || sight->has_bare) {
        return PyObject_Vectorcall(function, arguments, count, keywords);
    }
    PyObject *table = gnpy_hook(GNPY_IN_ORDER);
    PyObject *ordered = table ? PyDict_GetItem(table, function) : NULL;
    if (!ordered) {
        return table ? PyObject_Vectorcall(function, arguments, count, keywords) : NULL;
    }
    session->loops.work += PyFunction_Check(ordered) ? IN_PYTHON : 0;
    session->is_handing = true;
    PyObject *result = PyObject_Vectorcall(ordered, arguments, count, keywords);
    session->is_handing = false;
    return result;
}

static PyObject *traced_array(gntr_trace *trace, PyObject *array, gncv_role role) {
    const bool is_direct = trace->session.rounds.is_direct;
    const bool may_stay = role != GNCV_TARGET && PyArray_Check(array) &&
                          (is_direct || PyArray_SIZE((PyArrayObject *)array) <= GNTR_SMALL);
    if (may_stay && (is_direct || role == GNCV_ARGUMENT) &&
        gntr_state_of(trace, array) <= GNTR_READABLE) {
        return Py_NewRef(array);
    }
    // Then NumPy can write to it at any time, without ending the segment.
    if (may_stay && trace->session.small_steps && gntr_state_of(trace, array) <= GNTR_IDLE) {
        return (PyObject *)gntr_value_of_snapshot(trace, array);
    }
    return (PyObject *)gntr_look_up(trace, array);
}

static PyObject *traced_items(gntr_trace *trace, PyObject *items, gncv_role role) {
    PyObject *made = NULL;
    for (Py_ssize_t i = 0; i < Py_SIZE(items); i++) {
        PyObject *item = Py_NewRef(PySequence_Fast_GET_ITEM(items, i));
        PyObject *value = gncv_traced(trace, item, role == GNCV_OPERAND ? GNCV_ARGUMENT : role);
        const bool is_same = value == item;
        Py_DECREF(item);
        made = made || is_same || !value ? made : PySequence_List(items);
        if (is_same) {
            Py_DECREF(value);
        } else if (!value || !made || PyList_SetItem(made, i, value) < 0) {
            Py_XDECREF(made);
            return NULL;
        }
    }
    if (made && PyTuple_Check(items)) {
        Py_SETREF(made, PyList_AsTuple(made));
        return made;
    }
    return made ? made : Py_NewRef(items);
}

// One that belongs to another call, or that has become an array for good, is that array.
static PyObject *traced_anew(gntr_trace *trace, PyObject *thing, gncv_role role) {
    const gntr_value *value = gntr_is_value(thing) ? (gntr_value *)thing : NULL;
    if (value ? value->trace == trace && !value->outcome : gntr_is_traced(thing)) {
        return Py_NewRef(thing);
    }
    PyObject *real = value ? gntr_real_by_python(thing) : Py_NewRef(gncv_borrowed(thing));
    if (real) {
        Py_SETREF(real, gncv_traced(trace, real, role));
    }
    return real;
}

PyObject *gncv_traced(gntr_trace *trace, PyObject *thing, gncv_role role) {
    switch (gncv_kind_of(thing)) {
    case GNCV_ARRAY:
        return traced_array(trace, thing, role);
    case GNCV_TRACED:
        return traced_anew(trace, thing, role);
    case GNCV_CONTAINER:
        return is_sequence(thing) ? traced_items(trace, thing, role) : Py_NewRef(thing);
    default:
        return Py_NewRef(thing);
    }
}

bool gncv_before_change(gntr_trace *trace, PyObject *holder) {
    const bool is_watched = holder && (trace->session.symbols || trace->mode == GNTR_EXPLAIN);
    return (!trace->record.tally.checks ||
            (gntr_flush(trace, NULL, false) && gntr_catch_up(trace))) &&
           (!is_watched || gntr_note_change(trace, holder));
}

// A loop over elements must not look like one over the large array that they are in.
static bool note_direct(gntr_trace *trace, const gncv_sight *sight, bool is_subscript,
                        PyObject *part) {
    int64_t elements = gn_max(sight->largest, 2);
    if (is_subscript) {
        const int64_t otherwise = part == Py_None ? 1 : 2;
        elements = PyArray_Check(part) ? PyArray_SIZE((PyArrayObject *)part) : otherwise;
    }
    trace->session.middling_steps += sight->largest > GNTR_SMALL;
    gntr_count_step(&trace->session, sight->largest < 0 ? 1 : elements);
    return !trace->session.rounds.is_direct || gntr_note_direct(trace, elements);
}

static PyObject *in_numpy(const gncv_sight *sight, PyObject *function, PyObject *const *operands,
                          int count, bool is_subscript, int traits) {
    gntr_trace *trace = sight->trace;
    if (traits & GNCV_WRITES && PyArray_Check(operands[0])) {
        gntr_touch(trace, operands[0]);
        trace->session.can_replay = false;
        if (!gncv_before_store(trace, NULL)) {
            return NULL;
        }
    }
    PyObject *result = traits == GNCV_ACCUMULATES
                           ? gncv_accumulate(sight, function, operands, count, NULL)
                           : PyObject_Vectorcall(function, operands, count, NULL);
    PyObject *part = count == 3 && PyArray_Check(operands[2]) ? operands[2] : result;
    if (result && !note_direct(trace, sight, is_subscript, part)) {
        Py_CLEAR(result);
    }
    return result;
}

static bool holds_list(PyObject *key) {
    bool holds = PyList_Check(key);
    for (Py_ssize_t i = 0; !holds && PyTuple_Check(key) && i < PyTuple_GET_SIZE(key); i++) {
        holds = is_sequence(PyTuple_GET_ITEM(key, i));
    }
    return holds;
}

// A few rows of a large array, picked by indices before anything has been traced.
static bool is_small_part(const gncv_sight *sight, PyObject *const *operands) {
    PyArrayObject *array = (PyArrayObject *)operands[0];
    PyObject *key = operands[1];
    const bool is_indices = PyArray_Check(key) && PyArray_ISINTEGER((PyArrayObject *)key);
    if (!gncv_is_brief(&sight->trace->session) || sight->has_traced ||
        !PyArray_Check(operands[0]) || PyArray_SIZE(array) == 0 || PyArray_NDIM(array) == 0 ||
        !(is_indices || PyList_CheckExact(key))) {
        return false;
    }
    const int64_t rows = is_indices ? PyArray_SIZE((PyArrayObject *)key) : PyList_GET_SIZE(key);
    return rows * (PyArray_SIZE(array) / PyArray_DIM(array, 0)) <= GNCV_MIDDLING;
}

static bool is_of_subscript(int count, gncv_role role, int traits) {
    return role == GNCV_TARGET && (count == 3 || !(traits & GNCV_WRITES));
}

static PyObject *on_values(gntr_trace *trace, PyObject *function, PyObject *const *operands,
                           int count, gncv_role role, int traits) {
    const bool is_subscript = is_of_subscript(count, role, traits);
    PyObject *values[3] = {NULL, NULL, NULL};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        const bool is_key = is_subscript && i == 1 && !PyArray_Check(values[0]);
        const gncv_role other = is_key ? GNCV_ARGUMENT : GNCV_OPERAND;
        values[i] = gncv_traced(trace, operands[i], i == 0 ? role : other);
        ok = values[i] != NULL;
    }
    if (ok && count == 3 && gntr_is_value(values[0])) {
        const gncv_sight key = gncv_look(trace, &operands[1], 1);
        ok = (!key.has_traced && key.largest < 0 && !holds_list(operands[1])) ||
             gntr_prepare_scatter((gntr_value *)values[0]);
    }
    PyObject *result = ok ? PyObject_Vectorcall(function, values, count, NULL) : NULL;
    if (result && result == values[0] && traits & GNCV_WRITES) {
        Py_SETREF(result, Py_NewRef(operands[0]));
    }
    for (int i = 0; i < count; i++) {
        Py_XDECREF(values[i]);
    }
    return result;
}

PyObject *gncv_step(gntr_trace *trace, PyObject *function, PyObject *const *operands, int count,
                    gncv_role role, int traits) {
    const gncv_sight sight = gncv_look(trace, operands, count);
    const bool is_subscript = is_of_subscript(count, role, traits);
    const bool is_swapped_copy = is_subscript && count == 2 && sight.has_swapped &&
                                 PyArray_Check(operands[0]) &&
                                 PyArray_ISBYTESWAPPED((PyArrayObject *)operands[0]);
    // NumPy takes a write to an array that cannot be traced, and must be given real ones for it.
    if (sight.has_object || is_swapped_copy ||
        (sight.has_bare && traits & GNCV_WRITES && gncv_kind_of(operands[0]) == GNCV_BARE &&
         !gncv_is_for_numpy(&sight, 0))) {
        return gncv_call_other(trace, &gncv_may_write, function, operands, count, NULL);
    }
    if (!is_subscript && !gncv_reconsider(&sight)) {
        return NULL;
    }
    if (gncv_is_for_numpy(&sight, traits) ||
        (is_subscript && count == 2 && is_small_part(&sight, operands))) {
        return in_numpy(&sight, function, operands, count, is_subscript, traits);
    }
    PyObject *replayed = traits == GNCV_ACCUMULATES
                             ? gncv_replay_small(&sight, function, operands, count, NULL)
                             : NULL;
    if (replayed || PyErr_Occurred()) {
        return replayed;
    }
    return on_values(trace, function, operands, count, role, traits);
}
