#include "convert/hooks.h"

#include "array/leftovers.h"
#include "convert/attributes.h"
#include "convert/callees.h"
#include "convert/items.h"
#include "convert/iteration.h"
#include "convert/operators.h"
#include "convert/steps.h"
#include "python/device_array.h"
#include "python/devices.h"
#include "python/hooks.h"
#include "python/options.h"
#include "session/escapes.h"
#include "python/interrupts.h"

enum {
    FEW_ARGUMENTS = 16,
    MOST_ARGUMENTS = 256 // that a call looks through for arrays on a device, however large they are
};

#define HOOK(name, wanted)                                                                         \
    static PyObject *name##_with(PyObject *const *argument);                                       \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *const *argument,                  \
                          Py_ssize_t count) {                                                      \
        return gnpy_expect_arguments(count, wanted) ? name##_with(argument) : NULL;                \
    }                                                                                              \
    static PyObject *name##_with(PyObject *const *argument)

static PyObject *none_if(int outcome) {
    return outcome < 0 ? NULL : Py_NewRef(Py_None);
}

static bool check_name(PyObject *name) {
    return PyUnicode_Check(name) ||
           PyErr_Format(PyExc_TypeError, "attribute name must be string, not '%s'",
                        Py_TYPE(name)->tp_name);
}

static PyObject *call(PyObject *Py_UNUSED(module), PyObject *function) {
    return gncv_resolve(function, NULL);
}

HOOK(method, 2) {
    return check_name(argument[1]) ? gncv_method(argument[0], argument[1]) : NULL;
}

// As `getattr`.
static PyObject *attribute(PyObject *Py_UNUSED(module), PyObject *const *argument,
                           Py_ssize_t count) {
    PyObject *found = (count == 3 || gnpy_expect_arguments(count, 2)) && check_name(argument[1])
                          ? gncv_attribute(argument[0], argument[1])
                          : NULL;
    if (!found && count == 3 && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        return Py_NewRef(argument[2]);
    }
    return found;
}

HOOK(own_attribute, 2) {
    return check_name(argument[1]) ? gncv_own_attribute(argument[0], argument[1]) : NULL;
}

HOOK(set_own_attribute, 3) {
    return check_name(argument[1])
               ? none_if(gncv_set_own_attribute(argument[0], argument[1], argument[2]))
               : NULL;
}

HOOK(item, 2) {
    return gncv_item(argument[0], argument[1]);
}

// The value comes first, since Python works that out first.
HOOK(set_attribute, 3) {
    return check_name(argument[2])
               ? none_if(gncv_set_attribute(argument[1], argument[2], argument[0]))
               : NULL;
}

HOOK(set_item, 3) {
    return none_if(gncv_set_item(argument[1], argument[2], argument[0]));
}

// `a[i] += x` is update_item(fetch_item(a, i), x, iadd).
static PyObject *fetched(PyObject *const *argument, PyObject *found) {
    PyObject *place = found ? PyTuple_Pack(3, argument[0], argument[1], found) : NULL;
    Py_XDECREF(found);
    return place;
}

static PyObject *update(PyObject *const *argument, objobjargproc put) {
    PyObject *const *place = PySequence_Fast_ITEMS(argument[0]);
    PyObject *made =
        PyObject_Vectorcall(argument[2], (PyObject *[]){place[2], argument[1]}, 2, NULL);
    const int outcome = made ? put(place[0], place[1], made) : -1;
    Py_XDECREF(made);
    return none_if(outcome);
}

HOOK(fetch_attribute, 2) {
    return fetched(argument, gncv_attribute(argument[0], argument[1]));
}

HOOK(fetch_item, 2) {
    return fetched(argument, gncv_item(argument[0], argument[1]));
}

HOOK(update_attribute, 3) {
    return update(argument, gncv_set_attribute);
}

HOOK(update_item, 3) {
    return update(argument, gncv_set_item);
}

// Any other store, as to a loop's variable or by `del`, goes to one of these, which passes it on.
typedef struct {
    PyObject_HEAD
    PyObject *thing;
} target;

static int set_target_attribute(PyObject *self, PyObject *name, PyObject *value) {
    return gncv_set_attribute(((target *)self)->thing, name, value);
}

static int set_target_item(PyObject *self, PyObject *key, PyObject *value) {
    return gncv_set_item(((target *)self)->thing, key, value);
}

static void deallocate_target(PyObject *self) {
    Py_DECREF(((target *)self)->thing);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject target_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Target",
    .tp_basicsize = sizeof(target),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_setattro = set_target_attribute,
    .tp_as_mapping = &(PyMappingMethods){.mp_ass_subscript = set_target_item},
    .tp_dealloc = deallocate_target,
};

static PyObject *target_in(PyObject *Py_UNUSED(module), PyObject *thing) {
    target *self = PyObject_New(target, &target_type);
    if (self) {
        self->thing = Py_NewRef(thing);
    }
    return (PyObject *)self;
}

static PyObject *compared(PyObject *Py_UNUSED(module), PyObject *thing) {
    return gncv_fit_for(gntr_converted(), thing, GNCV_COMPARED);
}

static PyObject *hashed(PyObject *Py_UNUSED(module), PyObject *thing) {
    return gncv_fit_for(gntr_converted(), thing, GNCV_HASHED);
}

static PyObject *printed(PyObject *Py_UNUSED(module), PyObject *thing) {
    return gncv_fit_for(gntr_converted(), thing, GNCV_PRINTED);
}

// For `**`, which looks into any other mapping with that one's own code.
static PyObject *mapping(PyObject *module, PyObject *thing) {
    return PyDict_CheckExact(thing) ? Py_NewRef(thing) : compared(module, thing);
}

static PyObject *make_real(gntr_walk *Py_UNUSED(walk), PyObject *thing) {
    return gntr_is_traced(thing) ? gntr_real_by_python(thing) : Py_NewRef(thing);
}

// A generator may be resumed by other code, or after its call has ended.
static PyObject *yielded(PyObject *Py_UNUSED(module), PyObject *thing) {
    if (gncv_is_plain(thing) || gntr_converted()) {
        return Py_NewRef(thing);
    }
    gntr_walk walk = {.visit = make_real};
    PyObject *real = gntr_walk_through(&walk, thing);
    gntr_walk_end(&walk);
    return real;
}

// ([function]) The other code that follows may keep the variables of that function's closure.
static PyObject *yield_all(PyObject *Py_UNUSED(module), PyObject *const *argument,
                           Py_ssize_t count) {
    gntr_trace *trace = gntr_converted();
    PyObject *cells = trace && count && PyFunction_Check(argument[0])
                          ? PyFunction_GET_CLOSURE(argument[0])
                          : NULL;
    bool ok = true;
    for (Py_ssize_t i = 0; ok && cells && i < PyTuple_GET_SIZE(cells); i++) {
        ok = gntr_note_for_good(trace, PyTuple_GET_ITEM(cells, i), NULL);
    }
    return ok && (!trace || gncv_yield_all(trace)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *type_of(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count,
                         PyObject *keywords) {
    return count == 1 && !keywords && gntr_is_traced(argument[0])
               ? PyObject_GetAttr(argument[0], GNCV_NAME("__class__"))
               : PyObject_Vectorcall((PyObject *)&PyType_Type, argument, count, keywords);
}

// A function that is called on a device's arrays was written for NumPy's.
HOOK(is_instance, 2) {
    PyObject *thing = argument[0];
    PyObject *kind = gntr_is_traced(thing) ? PyObject_GetAttr(thing, GNCV_NAME("__class__")) : NULL;
    int is = kind ? PyObject_IsSubclass(kind, argument[1]) : -1;
    Py_XDECREF(kind);
    if (is < 0) {
        gnpy_ignore_failure(); // a protocol with attributes can test only an instance
        is = PyObject_IsInstance(thing, argument[1]);
    }
    if (is == 0 && gntr_converted() &&
        (gnpy_is_device_array(thing) ? gntr_innermost->session.resident_on != GN_AUTO
                                     : gncv_borrowed(thing) != NULL)) {
        is = PyObject_IsSubclass((PyObject *)&PyArray_Type, argument[1]);
    }
    return is < 0 ? NULL : PyBool_FromLong(is);
}

// (trace, array, role) For a rule.
HOOK(traced, 3) {
    const long role = PyLong_AsLong(argument[2]);
    return PyErr_Occurred() ? NULL
                            : gncv_traced((gntr_trace *)argument[0], argument[1], (gncv_role)role);
}

// The trace, if the code that asks is converted and being recorded.
static PyObject *converted(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return Py_NewRef(gntr_converted() ? (PyObject *)gntr_innermost : Py_None);
}

// The same, also while other code runs.
static PyObject *around(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    const bool has =
        gntr_innermost && gntr_innermost->session.is_converted && !gntr_innermost->session.is_busy;
    return Py_NewRef(has ? (PyObject *)gntr_innermost : Py_None);
}

static bool find_arrays(PyObject *thing, PyObject *found, int *budget) {
    const gncv_kind kind =
        gncv_is_plain(thing) || PyArray_CheckExact(thing) || gntr_is_traced(thing)
            ? GNCV_ATOM
            : gncv_kind_of_type(Py_TYPE(thing));
    bool ok =
        (kind != GNCV_FOREIGN && !gnpy_is_device_array(thing)) || PyList_Append(found, thing) == 0;
    PyObject *item = NULL;
    --*budget;
    for (Py_ssize_t at = 0;
         ok && *budget > 0 && PyDict_CheckExact(thing) && PyDict_Next(thing, &at, NULL, &item);) {
        ok = find_arrays(item, found, budget);
    }
    const bool is_sequence = PyList_CheckExact(thing) || PyTuple_Check(thing);
    for (Py_ssize_t i = 0; ok && *budget > 0 && is_sequence && i < Py_SIZE(thing); i++) {
        ok = find_arrays(PySequence_Fast_GET_ITEM(thing, i), found, budget);
    }
    return ok;
}

// Later, two views of one buffer would come to share a store only by ending a segment.
static bool join_overlapping(gntr_trace *trace, PyObject *arguments) {
    PyObject *const *each = PySequence_Fast_ITEMS(arguments);
    const Py_ssize_t count = gn_min(Py_SIZE(arguments), FEW_ARGUMENTS);
    bool ok = true;
    for (Py_ssize_t i = 1; ok && i < count; i++) {
        for (Py_ssize_t j = 0; ok && j < i && PyArray_CheckExact(each[i]); j++) {
            if (PyArray_CheckExact(each[j]) && each[j] != each[i]) {
                const gntr_alias spans[] = {gntr_span_of(each[i]), gntr_span_of(each[j])};
                ok = !gntr_spans_overlap(&spans[0], &spans[1]) ||
                     (gnpy_went_well(gncv_traced(trace, each[j], GNCV_TARGET)) &&
                      gnpy_went_well(gncv_traced(trace, each[i], GNCV_TARGET)));
            }
        }
    }
    return ok;
}

// (trace, arguments, keywords) Returns a list of the DeviceArrays and foreign arrays among them.
HOOK(begin, 3) {
    gntr_trace *trace = (gntr_trace *)argument[0];
    gntr_session *session = &trace->session;
    gn_call options;
    PyObject *recorder = NULL;
    int budget = MOST_ARGUMENTS;
    PyObject *found = gnpy_call_begin(&options, &recorder) &&
                              gnpy_parse_device(session->device, &options.options.device)
                          ? PyList_New(0)
                          : NULL;
    Py_XDECREF(recorder);
    if (!found || !find_arrays(argument[1], found, &budget) ||
        !find_arrays(argument[2], found, &budget)) {
        Py_XDECREF(found);
        return NULL;
    }
    session->is_converted = true;
    session->is_profiled = options.profiling;
    session->is_reported = session->is_strict || options.profiling || trace->mode == GNTR_EXPLAIN;
    const bool records_all = session->is_reported || session->symbols ||
                             options.options.device != GN_AUTO || PyList_GET_SIZE(found);
    session->is_for_gpu = (options.options.device != GN_CPU && options.options.device != GN_AUTO) ||
                          PyList_GET_SIZE(found);
    session->small_steps = records_all ? GNTR_NO_SMALL_STEP : GNTR_EXACT_SMALL_STEPS;
    if (!join_overlapping(trace, argument[1])) {
        Py_CLEAR(found);
    }
    return found;
}

static PyMethodDef hooks[] = {
    {"call", call, METH_O, NULL},
    GNPY_FASTCALL("method", method),
    GNPY_FASTCALL("attribute", attribute),
    GNPY_FASTCALL("own_attribute", own_attribute),
    GNPY_FASTCALL("set_own_attribute", set_own_attribute),
    GNPY_FASTCALL("item", item),
    GNPY_FASTCALL("set_attribute", set_attribute),
    GNPY_FASTCALL("set_item", set_item),
    GNPY_FASTCALL("fetch_attribute", fetch_attribute),
    GNPY_FASTCALL("fetch_item", fetch_item),
    GNPY_FASTCALL("update_attribute", update_attribute),
    GNPY_FASTCALL("update_item", update_item),
    {"target", target_in, METH_O, NULL},
    {"compared", compared, METH_O, NULL},
    {"hashed", hashed, METH_O, NULL},
    {"printed", printed, METH_O, NULL},
    {"mapping", mapping, METH_O, NULL},
    {"yielded", yielded, METH_O, NULL},
    GNPY_FASTCALL("yield_all", yield_all),
    GNPY_METHOD("type_of", type_of, METH_FASTCALL | METH_KEYWORDS),
    GNPY_FASTCALL("is_instance", is_instance),
    GNPY_FASTCALL("traced", traced),
    {"around", around, METH_NOARGS, NULL},
    {"converted", converted, METH_NOARGS, NULL},
    GNPY_FASTCALL("begin", begin),
    {"forget", gncv_forget, METH_NOARGS, NULL},
    {"verdict", gncv_verdict, METH_O, NULL},
    {"remember", gncv_remember, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

bool gncv_add_hooks(PyObject *module) {
    PyObject *all = PyModule_New("gpunum._core.hooks");
    const bool ok = all && PyType_Ready(&target_type) == 0 && PyType_Ready(&gncv_items_type) == 0 &&
                    PyType_Ready(&gncv_callee_type) == 0 && PyType_Ready(&gntr_escape_type) == 0 &&
                    PyModule_AddType(module, &gncv_known_type) == 0 &&
                    PyModule_AddFunctions(all, hooks) == 0 &&
                    PyModule_AddFunctions(all, gncv_operator_hooks) == 0 &&
                    PyModule_AddFunctions(all, gncv_iteration_hooks) == 0 &&
                    PyModule_AddObjectRef(module, "hooks", all) == 0;
    Py_XDECREF(all);
    return ok;
}
