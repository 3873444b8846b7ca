// Calls of what is known. Each letter of a GNCV_PREPARED callee says what it does with an argument,
// and the last one stands for the rest:
//   -  keeps it, or looks only at its type       m  asks for its length
//   v  computes with it                          c  compares it
//   k  hashes it                                 p  prints it
//   i  iterates over it                          n  asks it for its next item
//   j  computes with its items                   l  hashes its items
//   x  as j if it is alone, and else as v        d  takes its keys and items, or reverses it
//   f  calls it                                  t  takes its id
//   o  is a method of it, and records a step if that is a value
//   a  takes values for its arrays, and may call anything else
// These are for a container that changes, as the first argument:
//   A  appends to it       K  stores under the second argument       W  anything else
// Of the keywords, `key` is called. The others are kept, unless the last letter is one of "vpa".
#include "convert/callees.h"
#include "convert/idle.h"
#include "convert/iteration.h"
#include "convert/steps.h"
#include "python/hooks.h"
#include "session/escapes.h"
#include "session/rounds.h"
#include "python/interrupts.h"

enum {
    FEW_ARGUMENTS = 12,
    MANY_ITEMS = 200
};

typedef struct {
    gntr_trace *trace;
    const gncv_known *known;
    PyObject *function;
    PyObject *const *given;
    Py_ssize_t count; // by position
    Py_ssize_t all;   // with the keywords' values
    PyObject *keywords;
} call;

static PyObject *as_it_is(const call *now, PyObject *function) {
    return PyObject_Vectorcall(function, now->given, now->count, now->keywords);
}

static PyObject *as_other(const call *now, const gncv_conduct *conduct) {
    return gncv_call_other(now->trace, conduct, now->function, now->given, now->count,
                           now->keywords);
}

static PyObject *with(const call *now, PyObject *function, PyObject *arguments) {
    return PyObject_Vectorcall(function, PySequence_Fast_ITEMS(arguments), now->count,
                               now->keywords);
}

static bool are_plain(const call *now, Py_ssize_t first) {
    for (Py_ssize_t i = first; i < now->all; i++) {
        if (!gncv_is_plain(now->given[i])) {
            return false;
        }
    }
    return true;
}

static bool before_effect(const call *now) {
    now->trace->session.can_replay &= !now->known->conduct.has_effect;
    return !now->known->conduct.has_effect || gncv_before_store(now->trace, NULL);
}

static char letter_for(const call *now, Py_ssize_t place) {
    const char *letters = PyBytes_AS_STRING(now->known->letters);
    const Py_ssize_t last = PyBytes_GET_SIZE(now->known->letters) - 1;
    if (place < now->count) {
        const char letter = letters[gn_min(place, last)];
        return letter == 'x' ? "vj"[now->count == 1] : letter;
    }
    if (strchr("vpa", letters[last])) {
        return letters[last];
    }
    const bool is_key = PyUnicode_CompareWithASCIIString(
                            PyTuple_GET_ITEM(now->keywords, place - now->count), "key") == 0;
    return is_key && strpbrk(letters, "jxcf") ? 'f' : '-';
}

// NULL with no exception if it is an object, whose own code would run.
static PyObject *prepare(gntr_trace *trace, char letter, PyObject *thing) {
    const gncv_kind kind = gncv_kind_of(thing);
    const bool is_object = kind == GNCV_OBJECT || kind == GNCV_ITERATOR;
    switch (letter) {
    case 'm':
        return kind == GNCV_OBJECT ? NULL : Py_NewRef(thing);
    case 'v':
    case 'p':
        return is_object ? NULL
                         : gncv_fit_for(trace, thing, letter == 'p' ? GNCV_PRINTED : GNCV_COMPARED);
    case 'c':
        return gncv_fit_for(trace, thing, GNCV_SOUGHT);
    case 'k':
        return gncv_fit_for(trace, thing, GNCV_HASHED);
    case 'i':
        return gncv_iterable(thing);
    case 'n':
        return gncv_guarded(thing);
    case 'j':
    case 'l':
        return gncv_items_fit_for(thing, letter == 'l' ? GNCV_HASHED : GNCV_COMPARED);
    case 'd':
        if (gncv_is_array(kind)) {
            return gncv_traced(trace, thing, GNCV_TARGET);
        }
        gncv_note_consumed(thing);
        return gncv_is_inert(thing) ? Py_NewRef(thing) : NULL;
    case 'o':
        return gntr_is_traced(thing) ? Py_NewRef(thing) : NULL;
    case 'f':
        return gncv_resolve(thing, NULL);
    case 't':
        return gncv_lasting_identity(trace, thing);
    case 'a':
        return gncv_look(trace, &thing, 1).has_object && !gncv_yield_all(trace)
                   ? NULL
                   : gncv_traced(trace, thing, GNCV_TARGET);
    default:
        return Py_NewRef(thing);
    }
}

static bool is_list_or_deque(PyObject *thing) {
    return PyList_Check(thing) || strcmp(Py_TYPE(thing)->tp_name, "collections.deque") == 0;
}

// `length` is what a list or a deque had before; or -1.
static bool note_contents(const call *now, char letter, Py_ssize_t length) {
    gntr_trace *trace = now->trace;
    PyObject *holder = now->given[0];
    bool holds = false;
    for (Py_ssize_t i = 1; !holds && i < now->all; i++) {
        holds = gntr_may_hold_value(trace, now->given[i]) ||
                (trace->session.alive && strchr("id", letter_for(now, i)));
    }
    const Py_ssize_t grown = length < 0 ? 0 : Py_SIZE(holder) - length;
    // A deque that is full drops an item from its other end.
    if (length >= 0 && (letter == 'W' || grown == 0) &&
        !gntr_note_shuffle(trace, holder,
                           letter == 'A' && !strchr("id", letter_for(now, 1)) ? 1 : labs(grown))) {
        return false;
    }
    if (!holds) {
        return true;
    }
    if (letter == 'A' && length >= 0 &&
        (PyList_Check(holder) || !strchr("id", letter_for(now, 1)))) {
        return gntr_note_items(trace, holder, gn_max(length - !grown, 0), length + grown);
    }
    return gntr_note_key(trace, holder, letter == 'K' && now->count > 1 ? now->given[1] : NULL,
                         false);
}

// NULL with no exception if one is an object.
static PyObject *prepared_arguments(const call *now) {
    PyObject *prepared = PyTuple_New(now->all);
    for (Py_ssize_t i = 0; prepared && i < now->all; i++) {
        PyObject *each = prepare(now->trace, letter_for(now, i), now->given[i]);
        PyTuple_SET_ITEM(prepared, i, each);
        if (!each) {
            Py_CLEAR(prepared);
        }
    }
    return prepared;
}

static PyObject *call_prepared(const call *now) {
    const char first = now->count ? PyBytes_AS_STRING(now->known->letters)[0] : '-';
    const bool changes = first >= 'A' && first <= 'Z';
    if (!before_effect(now) || (changes && !gncv_before_store(now->trace, now->given[0]))) {
        return NULL;
    }
    const bool is_kept = changes || first == '-' ||
                         ((first == 'm' || first == 'i') &&
                          (PyList_CheckExact(now->given[0]) || PyTuple_CheckExact(now->given[0]) ||
                           PyDict_CheckExact(now->given[0])));
    const bool is_ready = are_plain(now, now->count && is_kept);
    if (is_ready && (!changes || !gntr_has_escapes(&now->trace->session))) {
        return as_it_is(now, now->function);
    }
    PyObject *prepared = prepared_arguments(now);
    if (!prepared) {
        if (PyErr_Occurred()) {
            return NULL;
        }
        return now->known->replacement == Py_None ? as_other(now, &gncv_unknown)
                                                  : as_it_is(now, now->known->replacement);
    }
    const Py_ssize_t length =
        changes && is_list_or_deque(now->given[0]) ? Py_SIZE(now->given[0]) : -1;
    PyObject *result = with(now, now->function, prepared);
    call done = *now;
    done.given = PySequence_Fast_ITEMS(prepared);
    const gnpy_exception raised = gnpy_set_aside();
    const bool ok = !changes || note_contents(&done, first, length);
    if (!gnpy_take_up(raised) || !ok) {
        Py_CLEAR(result);
    }
    Py_DECREF(prepared);
    return result;
}

// It makes no more elements than this, as far as its numbers show; or more than `few`.
static double most_elements(PyObject *const *things, Py_ssize_t count, double few) {
    double most = 1;
    for (Py_ssize_t i = 0; i < count && most <= few; i++) {
        if (PyTuple_CheckExact(things[i]) || PyList_CheckExact(things[i])) {
            most *= fmax(
                (double)Py_SIZE(things[i]),
                Py_SIZE(things[i]) > NPY_MAXDIMS || !PyTuple_CheckExact(things[i])
                    ? 0
                    : most_elements(PySequence_Fast_ITEMS(things[i]), Py_SIZE(things[i]), few));
        } else if (PyNumber_Check(things[i]) && !PyArray_Check(things[i]) &&
                   !gntr_is_traced(things[i])) {
            const double size = fabs(PyFloat_AsDouble(things[i]));
            most *= PyErr_Occurred() || size == 0 ? 1 : fmax(size, 1 / size);
            gnpy_ignore_failure();
        } else if (PySlice_Check(things[i])) {
            most = INFINITY;
        }
    }
    return most;
}

static PyObject *in_numpy(const call *now, const gncv_sight *sight) {
    gntr_trace *trace = now->trace;
    for (Py_ssize_t i = 0; sight->state == GNTR_IDLE && i < now->all; i++) {
        if (PyArray_Check(now->given[i])) {
            gntr_touch(trace, now->given[i]);
        }
    }
    trace->session.middling_steps += sight->largest > GNTR_SMALL;
    trace->session.can_replay &= sight->largest < 0 && !sight->has_bare;
    const bool ok =
        gncv_before_store(trace, NULL) &&
        (!trace->session.rounds.is_direct || gntr_note_direct(trace, gn_max(sight->largest, 2)));
    gntr_count_step(&trace->session, sight->largest);
    if (ok && now->known->accumulates) {
        return gncv_accumulate(sight, now->function, now->given, now->count, now->keywords);
    }
    return ok ? as_it_is(now, now->function) : NULL;
}

// A ufunc reads its inputs at once. Any other callee may return a view of its first argument.
static gncv_role role_of(const call *now, Py_ssize_t place) {
    const gncv_known *known = now->known;
    if (known->how != GNCV_UFUNC) {
        return place == 0 ? GNCV_TARGET : GNCV_ARGUMENT;
    }
    const bool is_input =
        place < now->count &&
        PyBytes_AS_STRING(known->letters)[gn_min(place, PyBytes_GET_SIZE(known->letters) - 1)] ==
            'v';
    return is_input ? GNCV_OPERAND : GNCV_TARGET;
}

static PyObject *first_value(PyObject *const *things, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        const bool is_nested = PyList_CheckExact(things[i]) || PyTuple_Check(things[i]);
        PyObject *found = is_nested
                              ? first_value(PySequence_Fast_ITEMS(things[i]), Py_SIZE(things[i]))
                              : things[i];
        if (found && gntr_is_value(found)) {
            return found;
        }
    }
    return NULL;
}

// NumPy looks for the protocol only among some arguments, and would write to the others unseen.
static PyObject *dispatch(const call *now, PyObject *value, PyObject *values) {
    PyObject *named = PyDict_New();
    for (Py_ssize_t i = now->count; named && i < now->all; i++) {
        if (PyDict_SetItem(named, PyTuple_GET_ITEM(now->keywords, i - now->count),
                           PyTuple_GET_ITEM(values, i)) < 0) {
            Py_CLEAR(named);
        }
    }
    PyObject *positional = named ? PyTuple_GetSlice(values, 0, now->count) : NULL;
    PyObject *no_types = positional ? PyTuple_New(0) : NULL;
    PyObject *result =
        no_types ? PyObject_VectorcallMethod(
                       GNCV_NAME("__array_function__"),
                       (PyObject *[]){value, now->function, no_types, positional, named}, 5, NULL)
                 : NULL;
    Py_XDECREF(no_types);
    Py_XDECREF(positional);
    Py_XDECREF(named);
    return result;
}

static PyObject *on_values(const call *now, const gncv_sight *sight, PyObject *values) {
    PyObject *const *each = PySequence_Fast_ITEMS(values);
    PyObject *value = now->known->how == GNCV_FUNCTION && !sight->has_selection
                          ? first_value(each, now->all)
                          : NULL;
    if (value) {
        return dispatch(now, value, values);
    }
    if (now->known->how == GNCV_METHOD && now->count > 0) {
        return gntr_is_traced(each[0]) && (!gntr_is_value(each[0]) ||
                                           gncv_special(each[0], PyDescr_NAME(now->function)))
                   ? PyObject_VectorcallMethod(PyDescr_NAME(now->function), each, now->count,
                                               now->keywords)
                   : as_other(now, &gncv_may_write);
    }
    return with(now, now->known->how == GNCV_CREATOR ? now->known->replacement : now->function,
                values);
}

static PyObject *values_for(const call *now, bool takes_all) {
    PyObject *values = PyTuple_New(now->all);
    for (Py_ssize_t i = 0; values && i < now->all; i++) {
        PyObject *each =
            gncv_traced(now->trace, now->given[i], takes_all ? GNCV_TARGET : role_of(now, i));
        PyTuple_SET_ITEM(values, i, each);
        if (!each) {
            Py_CLEAR(values);
        }
    }
    return values;
}

// While the trace is direct, and some of them are still values.
static PyObject *on_real_arrays(const call *now, const gncv_sight *sight) {
    gntr_session *session = &now->trace->session;
    gntr_count_step(session, sight->largest_value);
    const bool keeps_order =
        now->known->accumulates && session->undecided_loops && !session->refusal;
    PyObject *table = keeps_order ? gnpy_hook(GNPY_IN_ORDER) : NULL;
    PyObject *ordered = table ? PyDict_GetItem(table, now->function) : NULL;
    call again = *now;
    again.function = ordered ? ordered : now->function;
    return (table || !keeps_order) && gntr_note_direct(now->trace, gn_max(sight->largest_value, 2))
               ? as_other(&again, &gncv_may_write)
               : NULL;
}

static PyObject *call_numpy(const call *now);

// Takes over the tuple of other arguments, which may be NULL after a failure.
static PyObject *call_again(const call *now, PyObject *arguments) {
    call again = *now;
    again.given = arguments ? PySequence_Fast_ITEMS(arguments) : NULL;
    PyObject *result = arguments ? call_numpy(&again) : NULL;
    Py_XDECREF(arguments);
    return result;
}

static PyObject *call_numpy(const call *now) {
    const gncv_known *known = now->known;
    const gntr_session *session = &now->trace->session;
    const gncv_sight sight = gncv_look(now->trace, now->given, now->all);
    PyObject *borrowed = sight.has_object ? gncv_with_borrowed(now->given, now->all) : NULL;
    if (borrowed || PyErr_Occurred()) {
        return call_again(now, borrowed);
    }
    if (sight.has_object || (sight.has_swapped && known->keeps_byte_order)) {
        return as_other(now, &gncv_may_write);
    }
    // What a loop has collected. To trace each item would take far longer than NumPy does.
    if (sight.longest_list > MANY_ITEMS && !session->is_strict && !session->symbols &&
        gn_max(sight.largest, sight.largest_value) <= GNCV_MIDDLING) {
        return as_other(now, &gncv_may_write);
    }
    if (known->how == GNCV_UFUNC && !gncv_reconsider(&sight)) {
        return NULL;
    }
    const bool may_make_much =
        known->how == GNCV_CREATOR && !sight.has_traced &&
        (!session->small_steps || most_elements(now->given, now->all, GNTR_SMALL) > GNTR_SMALL);
    if (!may_make_much &&
        gncv_is_for_numpy(&sight, GNCV_WRITES | (known->accumulates ? GNCV_ACCUMULATES : 0))) {
        return in_numpy(now, &sight);
    }
    if (session->rounds.is_direct && sight.has_traced && session->small_steps) {
        return on_real_arrays(now, &sight);
    }
    PyObject *replayed = known->accumulates ? gncv_replay_small(&sight, now->function, now->given,
                                                                now->count, now->keywords)
                                            : NULL;
    if (replayed || PyErr_Occurred()) {
        return replayed;
    }
    PyObject *values = values_for(now, false);
    if (values && sight.largest >= 0 && !first_value(PySequence_Fast_ITEMS(values), now->all)) {
        Py_SETREF(values, values_for(now, !session->rounds.is_direct));
    }
    PyObject *result = values ? on_values(now, &sight, values) : NULL;
    Py_XDECREF(values);
    return result;
}

static PyObject *call_special(const call *now, PyObject *function, PyObject *self) {
    PyObject *callee = gncv_resolve(function, self);
    PyObject *result = callee ? as_it_is(now, callee) : NULL;
    Py_XDECREF(callee);
    return result;
}

static PyObject *construct(const call *now) {
    PyTypeObject *type = (PyTypeObject *)now->function;
    const bool is_plain = type->tp_new == PyBaseObject_Type.tp_new;
    PyObject *make =
        is_plain ? PyTuple_New(0) : PyObject_GetAttr(now->function, GNCV_NAME("__new__"));
    PyObject *made = NULL;
    if (make) {
        made = is_plain ? type->tp_new(type, make, NULL) : call_special(now, make, now->function);
        Py_DECREF(make);
    }
    if (!made || !PyObject_TypeCheck(made, type) ||
        Py_TYPE(made)->tp_init == PyBaseObject_Type.tp_init) {
        return made;
    }
    PyObject *initialise = gncv_special(made, GNCV_NAME("__init__"));
    const descrgetfunc bind =
        PyFunction_Check(initialise) ? NULL : Py_TYPE(initialise)->tp_descr_get;
    PyObject *function =
        bind ? bind(initialise, made, (PyObject *)Py_TYPE(made)) : Py_NewRef(initialise);
    PyObject *returned =
        function ? call_special(now, function, PyFunction_Check(initialise) ? made : NULL) : NULL;
    Py_XDECREF(function);
    if (returned && returned != Py_None) {
        PyErr_Format(PyExc_TypeError, "__init__() should return None, not '%s'",
                     Py_TYPE(returned)->tp_name);
    }
    if (returned != Py_None) {
        Py_CLEAR(made);
    }
    Py_XDECREF(returned);
    return made;
}

static PyObject *call_idle(const call *now) {
    PyObject *result =
        gncv_call_idle(now->trace, now->function, now->given, now->count, now->keywords);
    PyObject *copy = result || PyErr_Occurred() ? NULL : gncv_copy_of(now->trace, now->function);
    result = copy ? as_it_is(now, copy) : result;
    Py_XDECREF(copy);
    return result;
}

// A small step is not even offered, since Python would take longer than the callee does. The letter
// "n" stands for a callee whose numbers may be a shape.
static PyObject *call_ruled(const call *now) {
    const gntr_session *session = &now->trace->session;
    const gncv_sight sight = gncv_look(now->trace, now->given, now->all);
    const bool makes_much = *PyBytes_AS_STRING(now->known->letters) == 'n' &&
                            most_elements(now->given, now->all, GNCV_MIDDLING) > GNCV_MIDDLING;
    if (makes_much || sight.has_traced ||
        sight.largest > (session->small_steps ? GNCV_MIDDLING : -1)) {
        PyObject *offer = PyMethod_New(now->known->replacement, now->function);
        PyObject *result = offer ? as_it_is(now, offer) : NULL;
        Py_XDECREF(offer);
        if (result != Py_NotImplemented) {
            return result;
        }
        Py_DECREF(result);
    }
    PyObject *callee = gncv_callee_by(now->trace, now->function, now->known->otherwise);
    PyObject *result = callee ? as_it_is(now, callee) : NULL;
    Py_XDECREF(callee);
    return result;
}

static PyObject *perform(const call *now) {
    const gncv_known *known = now->known;
    if (!now->trace) {
        return as_it_is(now, now->function);
    }
    switch (known->how) {
    case GNCV_PREPARED:
        return call_prepared(now);
    case GNCV_OTHER:
        return as_other(now, &known->conduct);
    case GNCV_RULED:
        return call_ruled(now);
    case GNCV_IDLE:
        return call_idle(now);
    case GNCV_CONSTRUCTOR:
        return construct(now);
    default:
        return call_numpy(now);
    }
}

PyObject *gncv_call_known(PyObject *object, PyObject *const *arguments, size_t flags,
                          PyObject *keywords) {
    const gncv_callee *callee = (gncv_callee *)object;
    const Py_ssize_t count = PyVectorcall_NARGS(flags);
    call now = {
        gntr_converted(), callee->known, callee->function,
        arguments,        count,         count + (keywords ? PyTuple_GET_SIZE(keywords) : 0),
        keywords};
    if (!callee->self) {
        return perform(&now);
    }
    PyObject *room[FEW_ARGUMENTS];
    PyObject **all = now.all < FEW_ARGUMENTS ? room : PyMem_New(PyObject *, now.all + 1);
    if (!all) {
        return PyErr_NoMemory();
    }
    all[0] = callee->self;
    for (Py_ssize_t i = 0; i < now.all; i++) {
        all[i + 1] = arguments[i];
    }
    now.given = all;
    now.count++;
    now.all++;
    PyObject *result = perform(&now);
    if (all != room) {
        PyMem_Free((void *)all);
    }
    return result;
}
