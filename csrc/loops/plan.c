#include "loops/plan.h"

#include "python/dtype.h"
#include "python/ufunc_loop.h"

static bool read_place(gnlp_plan *plan, PyObject *record, int places) {
    const int number = plan->places++;
    gnlp_place *place = &plan->place[number];
    PyObject *type = NULL;
    if (!PyArg_ParseTuple(record, "iiOOpp", &place->way, &place->parent, &place->key, &type,
                          &place->is_written, &place->is_restored) ||
        !gnlp_read_type(type, places, &place->type)) {
        return false;
    }
    if (place->parent >= number || (place->parent < 0) != (place->way < GNLP_ITEM)) {
        PyErr_SetString(PyExc_ValueError, "a loop's place is not sound");
        return false;
    }
    if (place->parent >= 0) {
        plan->place[place->parent].is_parent = true;
    }
    place->first_word = plan->words;
    plan->words += place->type.words;
    return true;
}

// A ufunc, and the dtypes of its loop.
static bool read_loop(PyObject *record, gn_ufunc_loop *loop) {
    gn_tape_entry entry = {.arguments = (int)PyTuple_Size(record) - 1};
    bool ok = entry.arguments > 0 && entry.arguments <= GN_MAX_ENTRY_ARGUMENTS;
    for (int i = 0; ok && i < entry.arguments; i++) {
        ok = gnpy_parse_dtype(PyTuple_GET_ITEM(record, i + 1), &entry.dtype[i]);
    }
    ok = ok && gnpy_find_loop(PyTuple_GET_ITEM(record, 0), &entry);
    *loop = (gn_ufunc_loop){entry.loop, entry.data};
    return ok;
}

static bool read_plan(gnlp_plan *plan) {
    PyObject *places = NULL;
    PyObject *types = NULL;
    PyObject *loops = NULL;
    unsigned long address = 0;
    if (!PyArg_ParseTuple(plan->record, "kO!O!O!O!O!ppp", &address, &PyTuple_Type, &plan->reasons,
                          &PyTuple_Type, &places, &PyTuple_Type, &plan->apart, &PyTuple_Type,
                          &types, &PyTuple_Type, &loops, &plan->has_array_steps,
                          &plan->shapes_change, &plan->reads_lists)) {
        return false;
    }
    memcpy((void *)&plan->run, &address, sizeof plan->run);
    const int count = (int)PyTuple_GET_SIZE(places);
    plan->place = PyMem_Calloc(count + 1, sizeof *plan->place);
    plan->type = PyMem_Calloc(PyTuple_GET_SIZE(types) + 1, sizeof *plan->type);
    plan->loops = PyMem_Calloc(PyTuple_GET_SIZE(loops) + 1, sizeof *plan->loops);
    bool ok = (plan->place && plan->type && plan->loops) || PyErr_NoMemory();
    for (int i = 0; ok && i < count; i++) {
        ok = read_place(plan, PyTuple_GET_ITEM(places, i), count);
    }
    for (int i = 0; ok && i < PyTuple_GET_SIZE(types); i++) {
        ok = gnlp_read_type(PyTuple_GET_ITEM(types, i), count, &plan->type[plan->types++]);
    }
    for (int i = 0; ok && i < PyTuple_GET_SIZE(loops); i++) {
        ok = read_loop(PyTuple_GET_ITEM(loops, i), &plan->loops[i]);
    }
    return ok;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    gnlp_plan *plan = (gnlp_plan *)type->tp_alloc(type, 0);
    if (plan) {
        plan->record = Py_NewRef(arguments);
    }
    if (plan && !read_plan(plan)) {
        Py_CLEAR(plan);
    }
    return (PyObject *)plan;
}

static void deallocate(PyObject *self) {
    gnlp_plan *plan = (gnlp_plan *)self;
    for (int i = 0; i < plan->places; i++) {
        gnlp_free_type(&plan->place[i].type);
    }
    for (int i = 0; i < plan->types; i++) {
        gnlp_free_type(&plan->type[i]);
    }
    PyMem_Free(plan->place);
    PyMem_Free(plan->type);
    PyMem_Free(plan->loops);
    Py_XDECREF(plan->record);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject gnlp_plan_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Plan",
    .tp_basicsize = sizeof(gnlp_plan),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = deallocate,
};
