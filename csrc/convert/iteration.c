#include "convert/iteration.h"

#include "convert/attributes.h"
#include "convert/callees.h"
#include "convert/items.h"
#include "python/interrupts.h"

enum {
    DEEPEST = 16
};

typedef enum {
    INERT,    // the source is such an iterator
    GUARDED,  // its `__next__` is called as any method is
    BY_INDEX, // it is subscripted, until that raises IndexError
} source_kind;

typedef struct {
    PyObject_HEAD
    PyObject *source;  // NULL once an index has been out of range
    PyObject *pattern; // into which each item is unpacked; or NULL
    Py_ssize_t index;
    source_kind kind;
    int use; // a gncv_use; or -1
} items;

static bool is_inert(PyObject *thing, int depth);

// An iterator of Python's holds the iterators that it draws on, or a tuple of those, and any
// function that it calls. Whatever else it holds is an item.
static int check_referent(PyObject *thing, void *context) {
    int depth = *(int *)context + 1;
    if (PyTuple_CheckExact(thing) && depth < DEEPEST) {
        return Py_TYPE(thing)->tp_traverse(thing, check_referent, &depth);
    }
    if (PyIter_Check(thing)) {
        return !is_inert(thing, depth);
    }
    PyObject *function = PyMethod_Check(thing) ? PyMethod_GET_FUNCTION(thing) : thing;
    const bool is_resolved =
        Py_IS_TYPE(function, &gncv_callee_type) ||
        (PyFunction_Check(function) && gncv_is_converted_code(PyFunction_GET_CODE(function)));
    const bool is_own_class =
        PyType_Check(thing) && gncv_kind_of_type((PyTypeObject *)thing) == GNCV_ITERATOR;
    return PyCallable_Check(thing) && !is_resolved && !is_own_class;
}

static bool is_inert(PyObject *thing, int depth) {
    if (PyGen_CheckExact(thing)) {
        PyObject *code = PyObject_GetAttr(thing, GNCV_NAME("gi_code"));
        const bool is = code && gncv_is_converted_code(code);
        Py_XDECREF(code);
        gnpy_ignore_failure();
        return is;
    }
    const gncv_kind kind = Py_IS_TYPE(thing, &gncv_items_type) ? GNCV_ATOM : gncv_kind_of(thing);
    if (kind != GNCV_ITERATOR) {
        return kind == GNCV_ATOM || kind == GNCV_CONTAINER;
    }
    const traverseproc traverse = Py_TYPE(thing)->tp_traverse;
    return depth < DEEPEST && (!traverse || traverse(thing, check_referent, &depth) == 0);
}

bool gncv_is_inert(PyObject *thing) {
    return PyList_CheckExact(thing) || PyTuple_CheckExact(thing) || PyRange_Check(thing) ||
           is_inert(thing, 0);
}

// Takes over `source`.
static PyObject *items_of(PyObject *source, source_kind kind, PyObject *pattern, int use) {
    items *self = source ? PyObject_GC_New(items, &gncv_items_type) : NULL;
    if (!self) {
        Py_XDECREF(source);
        return NULL;
    }
    self->source = source;
    self->pattern = Py_XNewRef(pattern);
    self->index = 0;
    self->kind = kind;
    self->use = use;
    PyObject_GC_Track(self);
    return (PyObject *)self;
}

void gncv_note_consumed(PyObject *thing) {
    if (gntr_innermost && gntr_innermost->session.symbols && Py_REFCNT(thing) > 1 &&
        PyIter_Check(thing)) {
        gntr_innermost->session.can_replay = false;
    }
}

PyObject *gncv_guarded(PyObject *iterator) {
    gncv_note_consumed(iterator);
    return !PyIter_Check(iterator) || gncv_is_inert(iterator)
               ? Py_NewRef(iterator)
               : items_of(Py_NewRef(iterator), GUARDED, NULL, -1);
}

static bool has_axis(PyObject *array) {
    const bool has = PyObject_Length(array) >= 0;
    if (!has && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
    }
    return has;
}

// As `iter`. What has no iterator comes back as it is, for Python to word the error.
static PyObject *iterator_of(PyObject *thing) {
    if (gncv_is_array(gncv_kind_of(thing))) {
        if (has_axis(thing)) {
            return items_of(Py_NewRef(thing), BY_INDEX, NULL, -1);
        }
        return PyErr_Occurred() ? NULL : Py_NewRef(thing);
    }
    PyObject *special = gncv_special(thing, GNCV_NAME("__iter__"));
    if (Py_TYPE(thing)->tp_iter == PyObject_SelfIter || special == Py_None ||
        (!special && !PySequence_Check(thing))) {
        return Py_NewRef(thing);
    }
    PyObject *iterator = special ? gncv_invoke_special(special, &thing, 1)
                                 : items_of(Py_NewRef(thing), BY_INDEX, NULL, -1);
    if (iterator && !PyIter_Check(iterator)) {
        Py_SETREF(iterator,
                  PyErr_Format(PyExc_TypeError, "iter() returned non-iterator of type '%s'",
                               Py_TYPE(iterator)->tp_name));
    }
    return iterator;
}

PyObject *gncv_iterable(PyObject *thing) {
    gncv_note_consumed(thing);
    if (gncv_is_inert(thing) || !gntr_converted()) {
        return Py_NewRef(thing);
    }
    PyObject *iterator = iterator_of(thing);
    if (iterator) {
        Py_SETREF(iterator, gncv_guarded(iterator));
    }
    return iterator;
}

static PyObject *mapped(PyObject *thing, PyObject *pattern, int use) {
    PyObject *iterable = gncv_iterable(thing);
    PyObject *made = iterable ? items_of(PyObject_GetIter(iterable), INERT, pattern, use) : NULL;
    Py_XDECREF(iterable);
    return made;
}

PyObject *gncv_items_fit_for(PyObject *thing, gncv_use use) {
    return gncv_kind_of(thing) == GNCV_ATOM ? Py_NewRef(thing) : mapped(thing, NULL, (int)use);
}

// One too many is enough for Python's error, and there may be no end.
static PyObject *first_items(PyObject *iterable, Py_ssize_t targets) {
    PyObject *iterator = PyObject_GetIter(iterable);
    PyObject *list = iterator ? PyList_New(0) : NULL;
    while (list && (targets < 0 || PyList_GET_SIZE(list) <= targets)) {
        PyObject *item = PyIter_Next(iterator);
        if (!item) {
            break;
        }
        if (PyList_Append(list, item) < 0) {
            Py_CLEAR(list);
        }
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    if (PyErr_Occurred()) {
        Py_CLEAR(list);
    }
    return list;
}

// A pattern is empty, unless targets are nested. Then it has their number, or -1 with a star, and
// the index and the pattern of each that is unpacked in turn.
static PyObject *unpacked(PyObject *thing, PyObject *pattern) {
    PyObject *iterable = gncv_iterable(thing);
    if (!iterable || !PyTuple_GET_SIZE(pattern) ||
        (!Py_TYPE(iterable)->tp_iter && !PySequence_Check(iterable))) {
        return iterable;
    }
    PyObject *list = first_items(iterable, PyLong_AsSsize_t(PyTuple_GET_ITEM(pattern, 0)));
    Py_DECREF(iterable);
    for (Py_ssize_t i = 1; list && i < PyTuple_GET_SIZE(pattern); i += 2) {
        Py_ssize_t index = PyLong_AsSsize_t(PyTuple_GET_ITEM(pattern, i));
        index += index < 0 ? PyList_GET_SIZE(list) : 0;
        if (index >= 0 && index < PyList_GET_SIZE(list)) {
            PyObject *inner =
                unpacked(PyList_GET_ITEM(list, index), PyTuple_GET_ITEM(pattern, i + 1));
            if (!inner || PyList_SetItem(list, index, inner) < 0) {
                Py_CLEAR(list);
            }
        }
    }
    return list;
}

static PyObject *next_by_index(items *self) {
    if (!self->source) {
        return NULL;
    }
    const bool is_over =
        gncv_is_array(gncv_kind_of(self->source)) && self->index >= PyObject_Length(self->source);
    PyObject *index = is_over ? NULL : PyLong_FromSsize_t(self->index++);
    PyObject *source = Py_NewRef(self->source);
    PyObject *item = index ? gncv_item(source, index) : NULL;
    Py_DECREF(source);
    Py_XDECREF(index);
    if (!item && (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_IndexError))) {
        PyErr_Clear();
        Py_CLEAR(self->source);
    }
    return item;
}

static PyObject *next_item(PyObject *object) {
    items *self = (items *)object;
    if (self->kind == BY_INDEX) {
        return next_by_index(self);
    }
    if (self->kind == GUARDED) {
        return gncv_invoke_special(gncv_special(self->source, GNCV_NAME("__next__")), &self->source,
                                   1);
    }
    PyObject *item = Py_TYPE(self->source)->tp_iternext(self->source);
    if (item && self->pattern) {
        Py_SETREF(item, unpacked(item, self->pattern));
    } else if (item && self->use >= 0 && !gncv_is_number(item)) {
        Py_SETREF(item, gncv_fit_for(gntr_converted(), item, (gncv_use)self->use));
    }
    return item;
}

// `yield from` looks for these.
static PyObject *get_attribute(PyObject *object, PyObject *name) {
    const items *self = (items *)object;
    const bool is_generators = self->kind == GUARDED && PyUnicode_READ_CHAR(name, 0) != '_';
    return is_generators ? gncv_method(self->source, name) : PyObject_GenericGetAttr(object, name);
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((items *)self)->source);
    return 0;
}

static void deallocate(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((items *)self)->source);
    Py_XDECREF(((items *)self)->pattern);
    PyObject_GC_Del(self);
}

PyTypeObject gncv_items_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Items",
    .tp_basicsize = sizeof(items),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = next_item,
    .tp_getattro = get_attribute,
    .tp_traverse = traverse,
    .tp_dealloc = deallocate,
};

static PyObject *iterate(PyObject *Py_UNUSED(module), PyObject *thing) {
    return gncv_iterable(thing);
}

static PyObject *iterator(PyObject *Py_UNUSED(module), PyObject *thing) {
    PyObject *found =
        gncv_is_inert(thing) || !gntr_converted() ? Py_NewRef(thing) : iterator_of(thing);
    if (found && !PyIter_Check(found)) {
        Py_SETREF(found, PyObject_GetIter(found));
    }
    return found;
}

static PyObject *unpack(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    return gnpy_expect_arguments(count, 2) ? unpacked(argument[0], argument[1]) : NULL;
}

PyObject *gncv_unpacking(PyObject *thing, PyObject *pattern) {
    return pattern == Py_None ? gncv_iterable(thing) : mapped(thing, pattern, -1);
}

static PyObject *unpack_each(PyObject *Py_UNUSED(module), PyObject *const *argument,
                             Py_ssize_t count) {
    return gnpy_expect_arguments(count, 2) ? gncv_unpacking(argument[0], argument[1]) : NULL;
}

static PyObject *trust(PyObject *Py_UNUSED(module), PyObject *thing) {
    return items_of(PyObject_GetIter(thing), INERT, NULL, -1);
}

static PyObject *is_inert_hook(PyObject *Py_UNUSED(module), PyObject *thing) {
    return PyBool_FromLong(gncv_is_inert(thing));
}

PyMethodDef gncv_iteration_hooks[] = {
    {"iterate", iterate, METH_O, NULL},
    {"iterator", iterator, METH_O, NULL},
    GNPY_FASTCALL("unpack", unpack),
    GNPY_FASTCALL("unpack_each", unpack_each),
    {"trust", trust, METH_O, NULL},
    {"is_inert", is_inert_hook, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
