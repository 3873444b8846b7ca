#include "convert/other.h"

#include "array/leftovers.h"
#include "convert/steps.h"
#include "python/device_array.h"
#include "python/hooks.h"
#include "session/escapes.h"
#include "session/materialise.h"
#include "session/weights.h"

const gncv_conduct gncv_unknown = {.reach = GNCV_TOUCHES_ALL, .has_effect = true};
const gncv_conduct gncv_may_write = {.reach = GNCV_WRITES_ARGUMENTS, .has_effect = true};

// Less would be dwarfed by its report.
static const double noticed_seconds = 200e-6;

typedef struct {
    gntr_walk walk;
    gntr_access access;
    gncv_use use;
    bool has_object;
    bool took_array; // that was traced
} giving;

static PyObject *real_for_traced(giving *now, PyObject *thing) {
    gntr_value *value = (gntr_value *)thing;
    if (!gntr_is_value(thing)) {
        PyObject *array = PyObject_CallMethod(thing, "_array", NULL);
        PyObject *real = array ? gntr_walk_through(&now->walk, array) : NULL;
        Py_XDECREF(array);
        return real;
    }
    if (value->trace != now->walk.trace || value->is_weak) {
        return gntr_real_by_python(thing);
    }
    now->took_array |= value->view.rank > 0;
    return gntr_twin_of(value, now->access);
}

PyObject *gncv_lasting_identity(gntr_trace *trace, PyObject *thing) {
    const gntr_value *value = gntr_is_value(thing) ? (gntr_value *)thing : NULL;
    if (!gntr_is_traced(thing) || (value && (value->is_scalar || value->twin))) {
        return Py_NewRef(value && value->twin ? value->twin : thing);
    }
    giving now = {.walk = {.trace = trace}, .access = GNTR_DELIVER};
    PyObject *array = value ? Py_NewRef(thing) : PyObject_CallMethod(thing, "_array", NULL);
    if (array && gntr_is_value(array)) {
        Py_SETREF(array, real_for_traced(&now, array));
    }
    return array;
}

// The real array, once its memory is right for that access. In `explain` it is a copy.
static PyObject *made_current(gntr_trace *trace, PyObject *array, gntr_access access) {
    const gntr_state state = gntr_state_of(trace, array);
    const bool writes = access == GNTR_LEND;
    const bool is_copied = gnpy_is_device_array(array) || trace->mode == GNTR_EXPLAIN;
    if (!is_copied && state <= (writes ? GNTR_IDLE : GNTR_READABLE)) {
        gntr_touch(trace, array);
        return Py_NewRef(array);
    }
    gntr_value *value = gntr_look_up(trace, array);
    PyObject *real = value ? gntr_materialise(value, access) : NULL;
    Py_XDECREF(value);
    if (real && !is_copied) {
        Py_SETREF(real, Py_NewRef(array));
    }
    return real;
}

static PyObject *give(gntr_walk *walk, PyObject *thing) {
    giving *now = (giving *)walk;
    if (gntr_is_traced(thing)) {
        return real_for_traced(now, thing);
    }
    const gncv_kind kind = walk->wants_arrays ? gncv_kind_of(thing) : GNCV_ATOM;
    if (kind == GNCV_ARRAY && PyArray_Check(thing) && walk->trace->mode != GNTR_EXPLAIN) {
        return made_current(walk->trace, thing, now->access);
    }
    now->has_object |= kind == GNCV_BARE ? gntr_state_of(walk->trace, thing) != GNTR_UNKNOWN
                                         : kind > GNCV_CONTAINER;
    return Py_NewRef(thing);
}

PyObject *gncv_real_array(gntr_trace *trace, PyObject *thing, bool writes) {
    giving now = {.walk = {.trace = trace, .visit = give},
                  .access = writes ? GNTR_LEND : GNTR_SHOW};
    if (trace && gntr_is_traced(thing)) {
        PyObject *real = real_for_traced(&now, thing);
        gntr_walk_end(&now.walk);
        return real;
    }
    const bool is_ours = trace && gncv_kind_of(thing) == GNCV_ARRAY &&
                         (PyArray_Check(thing) ||
                          (gnpy_is_device_array(thing) && trace->session.resident_on != GN_AUTO));
    return is_ours ? made_current(trace, thing, now.access) : Py_NewRef(thing);
}

bool gncv_yield_all(gntr_trace *trace) {
    gntr_session *session = &trace->session;
    session->can_replay = false;
    if (!session->alive && !trace->record.tally.checks) {
        return true;
    }
    gntr_sweep(trace);
    giving now = {.walk = {.trace = trace, .visit = give, .cleans = true}, .access = GNTR_DELIVER};
    const bool ok = gntr_walk_escapes(&now.walk);
    gntr_walk_end(&now.walk);
    return ok && gntr_yield_homes(trace);
}

// A call on DeviceArrays takes them for NumPy's, so most other code is given a copy on the host.
static PyObject *give_argument(giving *now, const gncv_conduct *conduct, PyObject *argument) {
    gntr_trace *trace = now->walk.trace;
    const bool is_mirrored = gnpy_is_device_array(argument) && !conduct->takes_devices &&
                             trace->session.resident_on != GN_AUTO;
    const bool is_copied = trace->mode == GNTR_EXPLAIN && PyArray_Check(argument) &&
                           gncv_kind_of(argument) == GNCV_ARRAY;
    if (is_mirrored || is_copied) {
        now->took_array |= is_mirrored;
        return made_current(trace, argument,
                            conduct->reach == GNCV_READS_ARGUMENTS ? GNTR_SHOW : GNTR_LEND);
    }
    PyObject *real = gntr_walk_through(&now->walk, argument);
    if (real && conduct->calls_back && trace->mode == GNTR_CALL &&
        (PyFunction_Check(real) || PyMethod_Check(real))) {
        Py_SETREF(real, gnpy_call_hook(GNPY_CALLBACK, "(OO)", trace, real));
    }
    if (real && trace->mode == GNTR_EXPLAIN && real == argument && conduct->has_effect &&
        gncv_kind_of(real) != GNCV_ATOM && !gntr_note_change(trace, real)) {
        Py_CLEAR(real);
    }
    return real;
}

// A tuple of the real arguments.
static PyObject *give_arguments(giving *now, const gncv_conduct *conduct, PyObject *function,
                                PyObject *const *arguments, Py_ssize_t count) {
    gntr_trace *trace = now->walk.trace;
    const bool touches_all = conduct->reach == GNCV_TOUCHES_ALL;
    const bool writes =
        conduct->reach == GNCV_WRITES_ARGUMENTS || (touches_all && trace->mode == GNTR_EXPLAIN);
    now->walk.wants_arrays = !touches_all;
    now->access = writes ? GNTR_LEND : GNTR_SHOW;
    now->access = conduct->takes_devices && !writes ? GNTR_DELIVER : now->access;
    PyObject *given = PyTuple_New(count);
    for (Py_ssize_t i = 0; given && i < count; i++) {
        PyObject *real = give_argument(now, conduct, arguments[i]);
        PyTuple_SET_ITEM(given, i, real);
        if (!real) {
            Py_CLEAR(given);
        }
    }
    now->has_object |= touches_all || now->walk.is_cut_short;
    now->walk.wants_arrays = false;
    if (given && (now->has_object ? !gnpy_went_well(gntr_walk_through(&now->walk, function)) ||
                                        !gncv_yield_all(trace)
                                  : conduct->has_effect && !gncv_before_store(trace, NULL))) {
        Py_CLEAR(given);
    }
    gntr_walk_end(&now->walk);
    return given;
}

// So that it can stay on a GPU while other code runs.
static PyObject *adopted(gntr_trace *trace, PyObject *result) {
    const bool is_wanted = gntr_can_adopt(result, 1) && !trace->session.rounds.is_direct &&
                           PyArray_NDIM((PyArrayObject *)result) > 0 &&
                           (!trace->session.small_steps || PyArray_SIZE((PyArrayObject *)result) >
                                                               gncv_most_small(&trace->session));
    if (is_wanted) {
        Py_SETREF(result, (PyObject *)gntr_value_of_array(trace, result, GNTR_OWNED));
    }
    return result;
}

static bool report(const giving *now, const gncv_conduct *conduct, PyObject *function,
                   PyObject *things, int64_t fetched, double seconds) {
    return gnpy_went_well(gnpy_call_hook(GNPY_NOTE_OTHER_CODE, "(OOOiLdi)", now->walk.trace,
                                         function, things, now->took_array, (long long)fetched,
                                         seconds, conduct->reach != GNCV_WRITES_ARGUMENTS));
}

PyObject *gncv_call_other(gntr_trace *trace, const gncv_conduct *conduct, PyObject *function,
                          PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    if (!trace) {
        return PyObject_Vectorcall(function, arguments, count, keywords);
    }
    gntr_session *session = &trace->session;
    const int64_t fetched = session->fetched;
    giving now = {.walk = {.trace = trace, .visit = give, .cleans = true}};
    session->can_replay &= !conduct->has_effect;
    PyObject *given = give_arguments(&now, conduct, function, arguments,
                                     count + (keywords ? PyTuple_GET_SIZE(keywords) : 0));
    const bool is_step = conduct->reach != GNCV_READS_ARGUMENTS && !session->rounds.is_direct;
    if (!given ||
        (is_step && session->is_strict && !report(&now, conduct, function, given, 0, 0))) {
        Py_XDECREF(given);
        return NULL;
    }
    const double started = is_step ? gn_now() : 0;
    const int64_t fetched_for_it = session->fetched - fetched;
    session->is_handing = true;
    PyObject *result = PyObject_Vectorcall(function, PySequence_Fast_ITEMS(given), count, keywords);
    session->is_handing = false;
    const double seconds = is_step ? gn_now() - started : 0;
    const gnpy_exception raised = gnpy_set_aside();
    bool ok = !now.has_object || gntr_recheck_homes(trace);
    const bool is_noticed =
        is_step && (session->is_reported || gntr_is_weighed(trace) || seconds > noticed_seconds);
    if (ok && result && (is_noticed || (fetched_for_it && (now.has_object || is_step)))) {
        PyObject *things = PyTuple_Pack(2, given, result);
        ok = things && report(&now, conduct, function, things, fetched_for_it, seconds);
        Py_XDECREF(things);
    }
    Py_DECREF(given);
    if (!gnpy_take_up(raised) || !ok) {
        Py_CLEAR(result);
    }
    return result ? adopted(trace, result) : NULL;
}

// Arrays of more than one element cannot be tested, so their numbers do not matter.
static PyObject *make_fit(gntr_walk *walk, PyObject *thing) {
    giving *now = (giving *)walk;
    const gntr_value *value = gntr_is_value(thing) ? (gntr_value *)thing : NULL;
    const gncv_kind kind = gncv_kind_of(thing);
    if (value && now->use == GNCV_HASHED && value->is_scalar && !walk->trace->session.symbols) {
        return real_for_traced(now, thing);
    }
    if (value && value->twin && now->use <= GNCV_SOUGHT && !walk->trace->session.symbols) {
        thing = value->twin;
    } else if (kind != GNCV_ARRAY) {
        const bool is_object = kind == GNCV_OBJECT || kind == GNCV_ITERATOR ||
                               (kind == GNCV_TRACED && !gntr_is_traced(thing));
        now->has_object |=
            kind == GNCV_BARE ? gntr_state_of(walk->trace, thing) != GNTR_UNKNOWN
                              : is_object && (now->use == GNCV_PRINTED || !gncv_is_faceless(thing));
        return Py_NewRef(thing);
    }
    const bool is_read = now->use == GNCV_PRINTED || !PyArray_Check(thing) ||
                         PyArray_SIZE((PyArrayObject *)thing) == 1;
    now->has_object |= is_read && !PyArray_Check(thing);
    const bool ok = !is_read || !PyArray_Check(thing) ||
                    gnpy_went_well(made_current(walk->trace, thing, GNTR_READ));
    return ok ? Py_NewRef(thing) : NULL;
}

PyObject *gncv_fit_for(gntr_trace *trace, PyObject *thing, gncv_use use) {
    if (!trace || gncv_is_plain(thing)) {
        return Py_NewRef(thing);
    }
    const gncv_kind kind = gncv_kind_of(thing);
    if (use != GNCV_HASHED && use != GNCV_SOUGHT && (kind == GNCV_ARRAY || kind == GNCV_TRACED)) {
        const gncv_sight sight = gncv_look(trace, &thing, 1);
        return gncv_is_for_numpy(&sight, 0) ? Py_NewRef(thing)
                                            : gncv_traced(trace, thing, GNCV_TARGET);
    }
    if (kind == GNCV_OBJECT && use != GNCV_PRINTED && gncv_is_faceless(thing)) {
        return Py_NewRef(thing);
    }
    giving now = {.walk = {.trace = trace, .visit = make_fit, .wants_arrays = true},
                  .access = GNTR_SHOW,
                  .use = use};
    PyObject *fit = gntr_walk_through(&now.walk, thing);
    gntr_walk_end(&now.walk);
    if (fit && (now.has_object || now.walk.is_cut_short) && !gncv_yield_all(trace)) {
        Py_CLEAR(fit);
    }
    return fit;
}
