#include "loops/site.h"

#include "convert/callees.h"
#include "convert/iteration.h"
#include "loops/choice.h"
#include "loops/laps.h"
#include "loops/outlook.h"
#include "loops/variables.h"
#include "python/interrupts.h"

static PyObject *create_site(PyTypeObject *type, PyObject *arguments,
                             PyObject *Py_UNUSED(keywords)) {
    gnlp_site *site = (gnlp_site *)type->tp_alloc(type, 0);
    PyObject *source = NULL;
    if (site && PyArg_ParseTuple(arguments, "Olpp", &source, &site->weight, &site->can_leave,
                                 &site->has_else)) {
        site->source = Py_NewRef(source);
        return (PyObject *)site;
    }
    Py_XDECREF(site);
    return NULL;
}

static void deallocate_site(PyObject *self) {
    gnlp_site *site = (gnlp_site *)self;
    for (unsigned i = 0; i < site->variants; i++) {
        Py_DECREF(site->variant[i]);
    }
    Py_XDECREF(site->no_kernel);
    for (unsigned i = 0; i < site->kernels; i++) {
        Py_DECREF(site->kernel[i]);
    }
    Py_XDECREF(site->source);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject site_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Site",
    .tp_basicsize = sizeof(gnlp_site),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create_site,
    .tp_dealloc = deallocate_site,
};

PyObject *gnlp_ask(gnlp_entry *entry, gnpy_hook_name hook, PyObject *how) {
    PyObject *variables = how ? gnlp_copy_variables(PyEval_GetFrame()) : NULL;
    entry->trace->session.is_handing = true;
    PyObject *answer =
        variables ? gnpy_call_hook(hook, "(OOOO(OOO)O)", entry->trace, entry->site->source,
                                   PyEval_GetFrame(), variables, entry->roots[GNLP_GLOBALS],
                                   entry->roots[GNLP_RECIPE], entry->roots[GNLP_CELLS], how)
                  : NULL;
    entry->trace->session.is_handing = false;
    Py_XDECREF(variables);
    Py_XDECREF(how);
    return answer;
}

// Recipes.

static bool is_recipe(PyObject *thing) {
    return PyTuple_CheckExact(thing) && PyTuple_GET_SIZE(thing) == GNLP_RECIPE_PARTS &&
           PyTuple_GET_ITEM(thing, GNLP_MARK) == (PyObject *)&site_type;
}

// A new reference. A recipe gives its own up, since a replay asks who else holds an iterator.
static PyObject *made_by(PyObject *thing) {
    if (!is_recipe(thing)) {
        return Py_NewRef(thing);
    }
    PyObject *made = PyTuple_GET_ITEM(thing, GNLP_MADE);
    PyTuple_SET_ITEM(thing, GNLP_MADE, Py_NewRef(Py_None));
    return made;
}

// (callee, its arguments)
static PyObject *recipe(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count,
                        PyObject *keywords) {
    const Py_ssize_t all = count - 1 + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    PyObject *callee =
        gnpy_expect_arguments(gn_min(count, 1), 1) ? gncv_resolve(argument[0], NULL) : NULL;
    PyObject *given = callee ? PyTuple_New(all) : NULL;
    PyObject *passed = given ? PyTuple_New(all) : NULL;
    for (Py_ssize_t i = 0; passed && i < all; i++) {
        PyObject *each = argument[i + 1];
        // An iterator is of no use to a compiled loop.
        PyTuple_SET_ITEM(given, i, Py_NewRef(PyIter_Check(each) ? Py_None : each));
        PyTuple_SET_ITEM(passed, i, made_by(each));
    }
    PyObject *made =
        passed ? PyObject_Vectorcall(callee, PySequence_Fast_ITEMS(passed), count - 1, keywords)
               : NULL;
    PyObject *kept = made ? PyTuple_Pack(GNLP_RECIPE_PARTS, &site_type, argument[0], given,
                                         keywords ? keywords : Py_None, made)
                          : NULL;
    Py_XDECREF(callee);
    Py_XDECREF(given);
    Py_XDECREF(passed);
    Py_XDECREF(made);
    return kept;
}

static int64_t length_of(PyObject *thing);

static int64_t length_of_recipe(PyObject *callee, PyObject *arguments) {
    const bool is_product = callee != (PyObject *)&PyEnum_Type &&
                            callee != (PyObject *)&PyZip_Type &&
                            callee != (PyObject *)&PyReversed_Type;
    if (!is_product || !PyTuple_GET_SIZE(arguments)) {
        return PyTuple_GET_SIZE(arguments) ? length_of(PyTuple_GET_ITEM(arguments, 0)) : -1;
    }
    PyObject *first = PyTuple_GET_ITEM(arguments, 0);
    PyObject *factors =
        PyTuple_GET_SIZE(arguments) == 1 && PyTuple_CheckExact(first) ? first : arguments;
    double length = 1;
    for (Py_ssize_t i = 0; length > 0 && i < PyTuple_GET_SIZE(factors); i++) {
        PyObject *each = PyTuple_GET_ITEM(factors, i);
        length *= PyLong_CheckExact(each) ? PyLong_AsDouble(each) : (double)length_of(each);
    }
    return length < 0 || length > INT32_MAX ? -1 : (int64_t)length;
}

// Only an estimate; or -1, perhaps with an exception.
static int64_t length_of(PyObject *thing) {
    if (is_recipe(thing)) {
        return length_of_recipe(PyTuple_GET_ITEM(thing, GNLP_CALLEE),
                                PyTuple_GET_ITEM(thing, GNLP_ARGUMENTS));
    }
    const bool has_one = PyRange_Check(thing) || PyList_CheckExact(thing) ||
                         PyTuple_CheckExact(thing) || PyArray_CheckExact(thing) ||
                         gntr_is_value(thing);
    return has_one ? PyObject_Length(thing) : -1;
}

// Entries.

// Takes over `thing`.
static PyObject *iterator_of(PyObject *thing, PyObject *pattern) {
    PyObject *iterable = thing ? gncv_unpacking(thing, pattern) : NULL;
    PyObject *iterator = iterable ? PyObject_GetIter(iterable) : NULL;
    Py_XDECREF(thing);
    Py_XDECREF(iterable);
    return iterator;
}

// Past the rounds that were compiled.
static bool catch_up(gnlp_entry *self) {
    PyObject *source = self->roots[GNLP_RECIPE];
    if (PyRange_Check(source) || PyArray_CheckExact(source) || gntr_is_value(source)) {
        PyObject *rest = PySequence_GetSlice(source, self->round, PY_SSIZE_T_MAX);
        PyObject *iterator = iterator_of(rest, self->pattern);
        if (iterator) {
            Py_SETREF(self->iterator, iterator);
        }
        return iterator != NULL;
    }
    while (self->items < self->round && gnpy_went_well(PyIter_Next(self->iterator))) {
        self->items++;
    }
    return !PyErr_Occurred();
}

static PyObject *next_item(PyObject *object) {
    gnlp_entry *self = (gnlp_entry *)object;
    gntr_session *session = &self->trace->session;
    const bool is_due = gntr_loop_work(session) >= self->due && gntr_converted() == self->trace;
    if (is_due && (!gnlp_choose(self) || self->has_ended ||
                   (self->iterator && self->items < self->round && !catch_up(self)))) {
        return NULL;
    }
    session->loops.operations += self->site->weight;
    self->items = ++self->round;
    self->python_rounds++;
    return self->iterator ? Py_TYPE(self->iterator)->tp_iternext(self->iterator) : PyTuple_New(0);
}

static void deallocate_entry(PyObject *object) {
    gnlp_entry *self = (gnlp_entry *)object;
    gnlp_end_laps(self);
    gnlp_leave(self);
    Py_XDECREF(self->iterator);
    for (int i = 0; i < GNLP_ROOTS; i++) {
        Py_XDECREF(self->roots[i]);
    }
    Py_DECREF(self->pattern);
    Py_DECREF(self->site);
    Py_DECREF(self->trace);
    PyObject_Free(self);
}

static PyTypeObject entry_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Rounds",
    .tp_basicsize = sizeof(gnlp_entry),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = next_item,
    .tp_dealloc = deallocate_entry,
};

enum {
    SITE,
    THING, // or the site again, in a `while`
    PATTERN,
    CLOSURE, // a function that has the cells which the loop names; or None
    ARGUMENTS
};

static PyObject *loop(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    if (!gnpy_expect_arguments(count, ARGUMENTS) || !Py_IS_TYPE(argument[SITE], &site_type)) {
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_TypeError, "expected a site");
    }
    PyObject *thing = argument[THING];
    const bool is_while = thing == argument[SITE];
    gntr_trace *trace = gntr_converted();
    PyObject *iterator = NULL;
    if (!is_while) {
        iterator =
            PyRange_Check(thing) && argument[PATTERN] == Py_None ? PyObject_GetIter(thing) : NULL;
        PyObject *made = iterator || !is_recipe(thing) ? NULL : made_by(thing);
        PyObject *iterable =
            iterator ? NULL : gncv_unpacking(made ? made : thing, argument[PATTERN]);
        iterator = iterable ? PyObject_GetIter(iterable) : iterator;
        Py_XDECREF(made);
        Py_XDECREF(iterable);
    }
    if (!trace || (!is_while && !iterator)) {
        return is_while ? gnpy_call_hook(GNPY_REPEAT, "(())") : iterator;
    }
    gnlp_entry *self = PyObject_Malloc(sizeof *self);
    if (!self) {
        Py_XDECREF(iterator);
        return PyErr_NoMemory();
    }
    PyObject *cells = PyFunction_Check(argument[CLOSURE]) ? argument[CLOSURE] : Py_None;
    *self = (gnlp_entry){.site = (gnlp_site *)Py_NewRef(argument[SITE]),
                         .trace = (gntr_trace *)Py_NewRef(trace),
                         .iterator = iterator,
                         .pattern = Py_NewRef(argument[PATTERN]),
                         .roots = {Py_NewRef(PyEval_GetGlobals()),
                                   Py_NewRef(is_while ? Py_None : thing), Py_NewRef(cells)},
                         .length = is_while ? -1 : length_of(thing)};
    gnpy_ignore_failure();
    PyObject_Init((PyObject *)self, &entry_type);
    gnlp_enter(self);
    return (PyObject *)self;
}

// The `else` of a loop asks these, since the rounds that left it may have run elsewhere.
static PyObject *has_ended_by(PyObject *Py_UNUSED(module), PyObject *ending) {
    gntr_trace *trace = gntr_converted();
    const bool has = trace && trace->session.ending == PyLong_AsLong(ending);
    if (has) {
        trace->session.ending = GN_FINISHED;
    }
    return PyBool_FromLong(has);
}

static PyObject *returned(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    gntr_trace *trace = gntr_converted();
    PyObject *result = trace ? trace->session.returned : NULL;
    if (result) {
        trace->session.returned = NULL;
    }
    return result ? result : Py_NewRef(Py_None);
}

static PyObject *real(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    if (!gnpy_expect_arguments(count, 2)) {
        return NULL;
    }
    gntr_session *session = &((gntr_trace *)argument[0])->session;
    const bool was_handing = session->is_handing;
    session->is_handing = false;
    PyObject *made = gncv_real_array((gntr_trace *)argument[0], argument[1], false);
    session->is_handing = was_handing;
    return made;
}

static PyMethodDef hooks[] = {
    GNPY_FASTCALL("loop", loop),
    GNPY_METHOD("recipe", recipe, METH_FASTCALL | METH_KEYWORDS),
    {"has_ended_by", has_ended_by, METH_O, NULL},
    {"returned", returned, METH_NOARGS, NULL},
    GNPY_FASTCALL("real", real),
    {NULL, NULL, 0, NULL},
};

bool gnlp_add_loops(PyObject *module) {
    PyObject *all = PyObject_GetAttrString(module, "hooks");
    const bool ok =
        all && PyType_Ready(&entry_type) == 0 && PyModule_AddType(module, &site_type) == 0 &&
        PyModule_AddType(module, &gnlp_variant_type) == 0 && PyModule_AddFunctions(all, hooks) == 0;
    Py_XDECREF(all);
    return ok;
}
