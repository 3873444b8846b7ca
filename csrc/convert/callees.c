#include "convert/callees.h"

#include "convert/idle.h"
#include "convert/steps.h"
#include "python/hooks.h"
#include "session/escapes.h"

#if PY_VERSION_HEX < 0x030C0000
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

// A Python function's verdict stays with its code. It is a Known, or a tuple of these.
enum {
    CODE,
    MAY_WRITE,
    GLOBALS, // the names of those that it stores to
    CELLS,   // the places in its closure of those that it stores to
    PARTS
};

enum {
    CALLEE_BITS = 10,
    COPY_BITS = 5
};

static void drop_verdict(void *verdict) {
    Py_XDECREF((PyObject *)verdict);
}

static Py_ssize_t extra_index(void) {
    static Py_ssize_t index = -1;
    index = index < 0 ? PyUnstable_Eval_RequestCodeExtraIndex(drop_verdict) : index;
    return index;
}

static PyObject *verdict_in(PyObject *code) {
    void *verdict = NULL;
    PyUnstable_Code_GetExtra(code, extra_index(), &verdict);
    return verdict;
}

// Converted code is marked with True.
bool gncv_is_converted_code(PyObject *code) {
    return verdict_in(code) == Py_True;
}

static bool remember(PyObject *code, PyObject *verdict) {
    const bool is_copy = PyTuple_Check(verdict) && PyTuple_GET_SIZE(verdict) == PARTS;
    if (!is_copy && verdict != Py_True && !Py_IS_TYPE(verdict, &gncv_known_type)) {
        return PyErr_Format(PyExc_TypeError, "that is no verdict") != NULL;
    }
    return PyUnstable_Code_SetExtra(code, extra_index(), Py_NewRef(verdict)) == 0;
}

PyObject *gncv_remember(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *code = NULL;
    PyObject *verdict = NULL;
    return PyArg_ParseTuple(arguments, "O!O", &PyCode_Type, &code, &verdict) &&
                   remember(code, verdict)
               ? Py_NewRef(Py_None)
               : NULL;
}

// Whatever Python does to find out is no part of the call.
static PyObject *ask_python(PyObject *function) {
    gntr_trace *trace = gntr_converted();
    if (trace) {
        trace->session.is_handing = true;
    }
    PyObject *verdict = gnpy_call_hook(GNPY_CALLEE, "(O)", function);
    if (trace) {
        trace->session.is_handing = false;
    }
    return verdict;
}

static PyObject *verdict_of_function(PyObject *function) {
    PyObject *verdict = verdict_in(PyFunction_GET_CODE(function));
    if (verdict) {
        return Py_NewRef(verdict);
    }
    PyObject *code = Py_NewRef(PyFunction_GET_CODE(function));
    verdict = ask_python(function);
    if (verdict && !remember(code, verdict)) {
        Py_CLEAR(verdict);
    }
    Py_DECREF(code);
    return verdict;
}

PyObject *gncv_verdict(PyObject *Py_UNUSED(module), PyObject *function) {
    return PyFunction_Check(function) ? verdict_of_function(function)
                                      : PyErr_Format(PyExc_TypeError, "that is no Python function");
}

int gncv_is_converted(PyObject *function) {
    if (!function || !PyFunction_Check(function)) {
        return false;
    }
    PyObject *verdict = verdict_of_function(function);
    const int is = verdict ? PyTuple_Check(verdict) || verdict == Py_True : -1;
    Py_XDECREF(verdict);
    return is;
}

// The function's stores to these are plain ones, so the places are noted beforehand.
static bool note_stores(gntr_trace *trace, PyObject *function, PyObject *verdict) {
    PyObject *globals = PyFunction_GET_GLOBALS(function);
    PyObject *names = PyTuple_GET_ITEM(verdict, GLOBALS);
    PyObject *places = PyTuple_GET_ITEM(verdict, CELLS);
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(names); i++) {
        ok = gncv_before_store(trace, globals) &&
             gntr_note_for_good(trace, globals, PyTuple_GET_ITEM(names, i));
    }
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(places); i++) {
        PyObject *cell = PyTuple_GET_ITEM(PyFunction_GET_CLOSURE(function),
                                          PyLong_AsSsize_t(PyTuple_GET_ITEM(places, i)));
        ok = gncv_before_store(trace, cell) && gntr_note_for_good(trace, cell, NULL);
    }
    trace->session.may_write |= PyTuple_GET_ITEM(verdict, MAY_WRITE) == Py_True;
    return ok;
}

static bool is_copy_of(PyObject *copy, PyObject *function, PyObject *code) {
    return copy && PyFunction_GET_CODE(copy) == code &&
           PyFunction_GET_GLOBALS(copy) == PyFunction_GET_GLOBALS(function) &&
           PyFunction_GET_CLOSURE(copy) == PyFunction_GET_CLOSURE(function) &&
           PyFunction_GET_DEFAULTS(copy) == PyFunction_GET_DEFAULTS(function) &&
           PyFunction_GET_KW_DEFAULTS(copy) == PyFunction_GET_KW_DEFAULTS(function);
}

// The call keeps the copies that cannot be keeping a value alive.
static PyObject *copy_of(gntr_trace *trace, PyObject *function, PyObject *verdict) {
    PyObject *code = PyTuple_GET_ITEM(verdict, CODE);
    PyObject *copies = trace->session.copies;
    const Py_ssize_t place = (Py_ssize_t)((uintptr_t)code * 0x9E3779B97F4A7C15 >> (64 - COPY_BITS));
    if (copies && is_copy_of(PyList_GET_ITEM(copies, place), function, code)) {
        return Py_NewRef(PyList_GET_ITEM(copies, place));
    }
    const PyFunctionObject *original = (PyFunctionObject *)function;
    PyFunctionObject *copy = note_stores(trace, function, verdict)
                                 ? (PyFunctionObject *)PyFunction_NewWithQualName(
                                       code, original->func_globals, original->func_qualname)
                                 : NULL;
    if (!copy) {
        return NULL;
    }
    Py_SETREF(copy->func_name, Py_NewRef(original->func_name));
    copy->func_closure = Py_XNewRef(original->func_closure);
    copy->func_defaults = Py_XNewRef(original->func_defaults);
    copy->func_kwdefaults = Py_XNewRef(original->func_kwdefaults);
    if (!original->func_closure &&
        (!original->func_defaults || !gntr_may_hold_value(trace, original->func_defaults))) {
        trace->session.copies = copies = copies ? copies : PyList_New(1 << COPY_BITS);
        if (!copies || PyList_SetItem(copies, place, Py_NewRef(copy)) < 0) {
            Py_CLEAR(copy);
        }
    }
    return (PyObject *)copy;
}

// Takes over `function`.
static PyObject *bound(PyObject *function, PyObject *self) {
    if (function && self) {
        Py_SETREF(function, PyMethod_New(function, self));
    }
    return function;
}

static PyObject *callee_for(const gncv_known *known, PyObject *function, PyObject *self) {
    if (known->how == GNCV_INERT || known->how == GNCV_REPLACED) {
        return bound(Py_NewRef(known->how == GNCV_INERT ? function : known->replacement), self);
    }
    gncv_callee *callee = PyObject_New(gncv_callee, &gncv_callee_type);
    if (callee) {
        callee->vectorcall = gncv_call_known;
        callee->known = (gncv_known *)Py_NewRef((PyObject *)known);
        callee->function = Py_NewRef(function);
        callee->self = Py_XNewRef(self);
    }
    return (PyObject *)callee;
}

PyObject *gncv_callee_by(gntr_trace *trace, PyObject *function, PyObject *verdict) {
    return PyTuple_Check(verdict) ? copy_of(trace, function, verdict)
                                  : callee_for((gncv_known *)verdict, function, NULL);
}

PyObject *gncv_copy_of(gntr_trace *trace, PyObject *function) {
    PyObject *verdict = verdict_of_function(function);
    if (verdict) {
        Py_SETREF(verdict, PyTuple_Check(verdict) ? copy_of(trace, function, verdict)
                                                  : gncv_resolve(function, NULL));
    }
    return verdict;
}

static PyObject *resolve_function(gntr_trace *trace, PyObject *function, PyObject *self) {
    PyObject *verdict = verdict_of_function(function);
    if (!verdict || verdict == Py_True) {
        Py_XDECREF(verdict);
        return verdict ? bound(Py_NewRef(function), self) : NULL;
    }
    if (PyTuple_Check(verdict) && gncv_is_idle(trace, function)) {
        static gncv_known idle = {PyObject_HEAD_INIT(&gncv_known_type).how = GNCV_IDLE};
        Py_DECREF(verdict);
        return callee_for(&idle, function, self);
    }
    PyObject *callee = PyTuple_Check(verdict) ? bound(copy_of(trace, function, verdict), self)
                                              : callee_for((gncv_known *)verdict, function, self);
    Py_DECREF(verdict);
    return callee;
}

// Callables that are no Python functions, by their identity.
typedef struct {
    PyObject *function;
    gncv_known *known;
    PyObject *callee; // with nothing bound
} entry;

static entry entries[1 << CALLEE_BITS];

static entry *entry_for(PyObject *function) {
    return &entries[(uintptr_t)function * 0x9E3779B97F4A7C15 >> (64 - CALLEE_BITS)];
}

static void replace_entry(entry *place, entry with) {
    const entry old = *place;
    *place = with;
    Py_XDECREF(old.function);
    Py_XDECREF(old.known);
    Py_XDECREF(old.callee);
}

PyObject *gncv_forget(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    gncv_forget_types();
    for (size_t i = 0; i < Py_ARRAY_LENGTH(entries); i++) {
        replace_entry(&entries[i], (entry){NULL, NULL, NULL});
    }
    Py_RETURN_NONE;
}

// An instance that can be called may hold much memory, so only a class or a routine is kept.
static PyObject *resolve_anew(PyObject *function, PyObject *self) {
    PyObject *verdict = ask_python(function);
    if (verdict && !Py_IS_TYPE(verdict, &gncv_known_type)) {
        Py_SETREF(verdict, PyErr_Format(PyExc_TypeError, "that is no verdict"));
    }
    gncv_known *known = (gncv_known *)verdict;
    PyObject *callee = known ? callee_for(known, function, self) : NULL;
    PyObject *unbound = callee && gncv_special(function, GNCV_NAME("__name__"))
                            ? callee_for(known, function, NULL)
                            : NULL;
    if (unbound ||
        (callee && !PyErr_Occurred() && known->how != GNCV_OTHER && known->how != GNCV_REPLACED)) {
        replace_entry(entry_for(function),
                      (entry){Py_NewRef(function), (gncv_known *)Py_NewRef(verdict), unbound});
        if (gncv_is_exiting) {
            replace_entry(entry_for(function), (entry){NULL, NULL, NULL});
        }
    }
    Py_XDECREF(verdict);
    return callee;
}

// A method of a class that is written in C goes by the class's own descriptor.
static PyObject *resolve_built_in(PyObject *method) {
    static PyObject *descriptors[1 << COPY_BITS];
    const PyMethodDef *definition =
        PyCFunction_Check(method) ? ((PyCFunctionObject *)method)->m_ml : NULL;
    PyObject **known = &descriptors[(uintptr_t)definition * 0x9E3779B97F4A7C15 >> (64 - COPY_BITS)];
    if (*known && ((PyMethodDescrObject *)*known)->d_method == definition) {
        return gncv_resolve(*known, PyCFunction_GET_SELF(method));
    }
    PyObject *self = PyObject_GetAttr(method, GNCV_NAME("__self__"));
    PyObject *name = self ? PyObject_GetAttr(method, GNCV_NAME("__name__")) : NULL;
    PyObject *bases = name ? Py_TYPE(self)->tp_mro : NULL;
    PyObject *callee = NULL;
    for (Py_ssize_t i = 0; bases && !callee && !PyErr_Occurred() && i < PyTuple_GET_SIZE(bases);
         i++) {
        PyObject *descriptor = _PyType_Lookup((PyTypeObject *)PyTuple_GET_ITEM(bases, i), name);
        if (descriptor && (Py_IS_TYPE(descriptor, &PyMethodDescr_Type) ||
                           Py_IS_TYPE(descriptor, &PyWrapperDescr_Type))) {
            PyObject *again =
                Py_TYPE(descriptor)->tp_descr_get(descriptor, self, (PyObject *)Py_TYPE(self));
            callee = again && PyObject_RichCompareBool(again, method, Py_EQ) > 0
                         ? gncv_resolve(descriptor, self)
                         : NULL;
            Py_XDECREF(again);
            if (callee && definition && Py_IS_TYPE(descriptor, &PyMethodDescr_Type)) {
                Py_XSETREF(*known, Py_NewRef(descriptor));
            }
        }
    }
    Py_XDECREF(name);
    Py_XDECREF(self);
    return callee || PyErr_Occurred() ? callee : resolve_anew(method, NULL);
}

// Another partial, so that no frame of ours comes between the caller and the function.
static PyObject *resolve_partial(PyObject *partial) {
    PyObject *function = PyObject_GetAttr(partial, GNCV_NAME("func"));
    PyObject *callee = function ? gncv_resolve(function, NULL) : NULL;
    PyObject *first = callee ? PyTuple_Pack(1, callee) : NULL;
    PyObject *rest = first ? PyObject_GetAttr(partial, GNCV_NAME("args")) : NULL;
    PyObject *all = rest ? PySequence_Concat(first, rest) : NULL;
    PyObject *keywords = all ? PyObject_GetAttr(partial, GNCV_NAME("keywords")) : NULL;
    PyObject *made = keywords ? PyObject_Call((PyObject *)Py_TYPE(partial), all, keywords) : NULL;
    PyObject *const held[] = {function, callee, first, rest, all, keywords};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(held); i++) {
        Py_XDECREF(held[i]);
    }
    return made;
}

static bool is_bound_built_in(PyObject *function) {
    PyObject *self = PyCFunction_Check(function) ? PyCFunction_GET_SELF(function) : NULL;
    return self ? !PyModule_Check(self) && !PyType_Check(self)
                : strcmp(Py_TYPE(function)->tp_name, "method-wrapper") == 0;
}

PyObject *gncv_resolve(PyObject *function, PyObject *self) {
    gntr_trace *trace = gntr_converted();
    if (trace && PyFunction_Check(function)) {
        return resolve_function(trace, function, self);
    }
    const entry *found = entry_for(function);
    if (trace && found->function == function) {
        return self || !found->callee ? callee_for(found->known, function, self)
                                      : Py_NewRef(found->callee);
    }
    if (!trace || !Py_TYPE(function)->tp_call || Py_IS_TYPE(function, &gncv_callee_type)) {
        return bound(Py_NewRef(function), self);
    }
    if (PyMethod_Check(function)) {
        return bound(gncv_resolve(PyMethod_GET_FUNCTION(function), PyMethod_GET_SELF(function)),
                     self);
    }
    if (is_bound_built_in(function)) {
        return bound(resolve_built_in(function), self);
    }
    if (strcmp(Py_TYPE(function)->tp_name, "functools.partial") == 0) {
        return bound(resolve_partial(function), self);
    }
    PyObject *instance = function;
    PyObject *call = gncv_special(instance, GNCV_NAME("__call__"));
    return call && PyFunction_Check(call) ? bound(resolve_function(trace, call, instance), self)
                                          : resolve_anew(function, self);
}

PyObject *gncv_invoke(PyObject *function, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *callee = gncv_resolve(function, NULL);
    PyObject *result = callee ? PyObject_Vectorcall(callee, arguments, count, NULL) : NULL;
    Py_XDECREF(callee);
    return result;
}

PyObject *gncv_invoke_special(PyObject *special, PyObject *const *arguments, Py_ssize_t count) {
    const PyTypeObject *type = Py_TYPE(special);
    const bool takes_self = type->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR;
    PyObject *function =
        takes_self || !type->tp_descr_get
            ? Py_NewRef(special)
            : type->tp_descr_get(special, arguments[0], (PyObject *)Py_TYPE(arguments[0]));
    PyObject *result =
        function ? gncv_invoke(function, arguments + !takes_self, count - !takes_self) : NULL;
    Py_XDECREF(function);
    return result;
}

static PyObject *construct(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"how",        "letters",       "replacement", "reach",
                            "has_effect", "takes_devices", "accumulates", "keeps_byte_order",
                            "calls_back", "otherwise",     NULL};
    int how = 0;
    const char *letters = "-";
    PyObject *replacement = Py_None;
    PyObject *otherwise = Py_None;
    int reach = GNCV_TOUCHES_ALL;
    int flags[5] = {false};
    gncv_known *self =
        PyArg_ParseTupleAndKeywords(arguments, keywords, "i|sOipppppO", names, &how, &letters,
                                    &replacement, &reach, &flags[0], &flags[1], &flags[2],
                                    &flags[3], &flags[4], &otherwise)
            ? (gncv_known *)type->tp_alloc(type, 0)
            : NULL;
    if (self) {
        self->how = (gncv_how)how;
        self->conduct = (gncv_conduct){.reach = (gncv_reach)reach,
                                       .has_effect = flags[0],
                                       .takes_devices = flags[1],
                                       .calls_back = flags[4]};
        self->accumulates = flags[2];
        self->keeps_byte_order = flags[3];
        self->replacement = Py_NewRef(replacement);
        self->otherwise = Py_NewRef(otherwise);
        self->letters = PyBytes_FromString(*letters ? letters : "-");
    }
    if (self && !self->letters) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void deallocate_known(PyObject *self) {
    Py_XDECREF(((gncv_known *)self)->letters);
    Py_DECREF(((gncv_known *)self)->replacement);
    Py_DECREF(((gncv_known *)self)->otherwise);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject gncv_known_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Known",
    .tp_basicsize = sizeof(gncv_known),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = construct,
    .tp_dealloc = deallocate_known,
};

static void deallocate_callee(PyObject *object) {
    gncv_callee *self = (gncv_callee *)object;
    Py_DECREF((PyObject *)self->known);
    Py_DECREF(self->function);
    Py_XDECREF(self->self);
    Py_TYPE(object)->tp_free(object);
}

// Python names the callee in its errors about `*` and `**`.
static PyObject *callee_attribute(PyObject *self, PyObject *name) {
    return PyObject_GetAttr(((gncv_callee *)self)->function, name);
}

PyTypeObject gncv_callee_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Callee",
    .tp_basicsize = sizeof(gncv_callee),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(gncv_callee, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_getattro = callee_attribute,
    .tp_dealloc = deallocate_callee,
};
