#include "loops/variant.h"

#include "python/dtype.h"
#include "python/ufunc_loop.h"

static bool read_place(gnlp_variant *variant, PyObject *record, int places) {
    const int number = variant->places++;
    gnlp_place *place = &variant->place[number];
    PyObject *type = NULL;
    if (!PyArg_ParseTuple(record, "iiOOppi", &place->way, &place->parent, &place->key, &type,
                          &place->is_written, &place->is_restored, &place->role) ||
        !gnlp_read_type(type, places, &place->type)) {
        return false;
    }
    if (place->parent >= number || (place->parent < 0) != (place->way < GNLP_ITEM)) {
        PyErr_SetString(PyExc_ValueError, "a loop's place is not sound");
        return false;
    }
    if (place->parent >= 0) {
        variant->place[place->parent].is_parent = true;
    }
    place->first_word = variant->words;
    variant->words += place->type.words;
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

static bool read_variant(gnlp_variant *variant) {
    PyObject *places = NULL;
    PyObject *types = NULL;
    PyObject *loops = NULL;
    PyObject *traits = NULL;
    gnlp_kernel *kernel = &variant->kernel;
    unsigned long address = 0;
    if (!PyArg_ParseTuple(variant->record, "kO!O!O!O!O!pppOO", &address, &PyTuple_Type,
                          &variant->reasons, &PyTuple_Type, &places, &PyTuple_Type, &variant->apart,
                          &PyTuple_Type, &types, &PyTuple_Type, &loops, &variant->has_array_steps,
                          &variant->shapes_change, &variant->reads_lists, &variant->dependence,
                          &traits) ||
        (traits != Py_None &&
         !PyArg_ParseTuple(traits, "ssdpiiipippp", &kernel->type, &kernel->definition,
                           &kernel->extra_seconds, &kernel->is_divided, &kernel->round_height,
                           &kernel->addends, &kernel->divisions, &kernel->has_inner_loops,
                           &kernel->inner_divisions, &kernel->only_sweeps, &kernel->takes_aliases,
                           &kernel->is_uniform))) {
        return false;
    }
    memcpy((void *)&variant->run, &address, sizeof variant->run);
    const int count = (int)PyTuple_GET_SIZE(places);
    variant->place = PyMem_Calloc(count + 1, sizeof *variant->place);
    variant->type = PyMem_Calloc(PyTuple_GET_SIZE(types) + 1, sizeof *variant->type);
    variant->loops = PyMem_Calloc(PyTuple_GET_SIZE(loops) + 1, sizeof *variant->loops);
    bool ok = (variant->place && variant->type && variant->loops) || PyErr_NoMemory();
    for (int i = 0; ok && i < count; i++) {
        ok = read_place(variant, PyTuple_GET_ITEM(places, i), count);
    }
    for (int i = 0; ok && i < PyTuple_GET_SIZE(types); i++) {
        ok = gnlp_read_type(PyTuple_GET_ITEM(types, i), count, &variant->type[variant->types++]);
    }
    for (int i = 0; ok && i < PyTuple_GET_SIZE(loops); i++) {
        ok = read_loop(PyTuple_GET_ITEM(loops, i), &variant->loops[i]);
    }
    return ok;
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    gnlp_variant *variant = (gnlp_variant *)type->tp_alloc(type, 0);
    if (variant) {
        variant->record = Py_NewRef(arguments);
    }
    if (variant && !read_variant(variant)) {
        Py_CLEAR(variant);
    }
    return (PyObject *)variant;
}

static void deallocate(PyObject *self) {
    gnlp_variant *variant = (gnlp_variant *)self;
    for (int i = 0; i < variant->places; i++) {
        gnlp_free_type(&variant->place[i].type);
    }
    for (int i = 0; i < variant->types; i++) {
        gnlp_free_type(&variant->type[i]);
    }
    PyMem_Free(variant->place);
    PyMem_Free(variant->type);
    PyMem_Free(variant->loops);
    Py_XDECREF(variant->record);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject gnlp_variant_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Variant",
    .tp_basicsize = sizeof(gnlp_variant),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = deallocate,
};
