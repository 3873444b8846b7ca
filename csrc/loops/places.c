#include "loops/places.h"

#include "array/selection.h"
#include "loops/blocks.h"
#include "loops/variables.h"
#include "python/device_array.h"
#include "session/escapes.h"

static PyObject *item_of(PyObject *holder, PyObject *key) {
    return PyDict_CheckExact(holder) ? Py_XNewRef(PyDict_GetItemWithError(holder, key))
                                     : PyObject_GetItem(holder, key);
}

static PyObject *reach(const gnlp_places *places, const gnlp_place *place, PyObject *variables) {
    PyObject *parent = place->parent < 0 ? NULL : places->border.objects[place->parent];
    if (!parent && place->way >= GNLP_ITEM) {
        return NULL;
    }
    switch (place->way) {
    case GNLP_VARIABLE:
        return variables ? item_of(variables, place->key) : NULL;
    case GNLP_ROOT:
        return Py_NewRef(places->roots[PyLong_AsLong(place->key) % GNLP_ROOTS]);
    case GNLP_CONSTANT:
        return Py_NewRef(place->key);
    case GNLP_ITEM:
        return item_of(parent, place->key);
    case GNLP_ATTRIBUTE:
        return PyObject_GetAttr(parent, place->key);
    case GNLP_CLASS_ATTRIBUTE:
        return Py_XNewRef(_PyType_Lookup((PyTypeObject *)parent, place->key));
    case GNLP_CALL:
        return PyObject_CallOneArg(place->key, parent);
    default:
        return NULL;
    }
}

// NULL with no exception if there is none. An empty cell raises ValueError.
static PyObject *object_at(const gnlp_places *places, const gnlp_place *place,
                           PyObject *variables) {
    const bool is_unread = place->type.count == 1 && place->type.form->kind == GNLP_KEPT;
    PyObject *object = is_unread && !place->is_restored && !place->is_parent
                           ? NULL
                           : reach(places, place, variables);
    if (!object && (PyErr_ExceptionMatches(PyExc_LookupError) ||
                    PyErr_ExceptionMatches(PyExc_AttributeError) ||
                    PyErr_ExceptionMatches(PyExc_ValueError))) {
        PyErr_Clear();
    }
    return object;
}

static int64_t elements_in(PyObject *object) {
    if (PyArray_Check(object)) {
        return PyArray_SIZE((PyArrayObject *)object);
    }
    if (gntr_is_value(object)) {
        return gn_view_size(&((gntr_value *)object)->view);
    }
    if (gnpy_is_device_array(object)) {
        return gn_view_size(&((gnpy_device_array *)object)->view);
    }
    if (!gntr_is_selection(object)) {
        return 0;
    }
    // One that has no length yet counts as all that it selects from.
    const gntr_selection *selection = (gntr_selection *)object;
    if (selection->started && PyTuple_Check(selection->started)) {
        return elements_in(PyTuple_GET_ITEM(selection->started, 0));
    }
    PyObject *array = selection->values ? selection->values : selection->compacted;
    return array ? elements_in(array) : 0;
}

static bool are_apart(const gnlp_places *places) {
    PyObject *pairs = places->variant->apart;
    for (Py_ssize_t i = 0; i + 1 < PyTuple_GET_SIZE(pairs); i += 2) {
        if (places->border.objects[PyLong_AsLong(PyTuple_GET_ITEM(pairs, i))] ==
            places->border.objects[PyLong_AsLong(PyTuple_GET_ITEM(pairs, i + 1))]) {
            return false;
        }
    }
    return true;
}

static int take(gnlp_places *places, int number) {
    const gnlp_place *place = &places->variant->place[number];
    return gnlp_take(&places->border, &place->type, places->border.objects[number],
                     places->words + place->first_word);
}

int gnlp_find_places(gnlp_places *places) {
    const gnlp_variant *variant = places->variant;
    places->words = PyMem_Calloc(variant->words + variant->places + 1, sizeof(long));
    if (!places->words) {
        PyErr_NoMemory();
        return -1;
    }
    places->border.objects = (PyObject **)(places->words + variant->words);
    PyObject *variables = gnlp_open_variables(places->frame);
    int holds = variables ? true : -1;
    for (int i = 0; holds > 0 && i < variant->places; i++) {
        PyObject *object = object_at(places, &variant->place[i], variables);
        places->border.objects[i] = object;
        if (!object && PyErr_Occurred()) {
            holds = -1;
        } else if (variant->place[i].is_parent) {
            holds = object ? take(places, i) : false;
        } else if (object) {
            places->largest = gn_max(places->largest, elements_in(object));
        }
    }
    gnlp_close_variables(places->frame, variables, false);
    return holds > 0 ? are_apart(places) : holds;
}

int gnlp_take_places(gnlp_places *places) {
    int holds = true;
    for (int i = 0; holds > 0 && i < places->variant->places; i++) {
        holds = places->variant->place[i].is_parent ? true : take(places, i);
    }
    return holds;
}

bool gnlp_are_unchanged(gnlp_places *places) {
    bool are = true;
    for (int i = 0; are && i < places->variant->places; i++) {
        const gnlp_place *place = &places->variant->place[i];
        const bool is_stored =
            place->way == GNLP_ITEM ||
            (place->way == GNLP_ATTRIBUTE && place->type.form->kind != GNLP_KEPT &&
             places->variant->place[place->parent].way != GNLP_CALL &&
             !PyRange_Check(places->border.objects[place->parent]));
        PyObject *now = is_stored ? object_at(places, place, NULL) : NULL;
        are = !is_stored || now == places->border.objects[i] ||
              (now && place->type.form->kind == GNLP_EXACT && PyUnicode_CheckExact(now));
        Py_XDECREF(now);
    }
    return are && !PyErr_Occurred();
}

static bool put(gnlp_places *places, const gnlp_place *place, PyObject *variables,
                PyObject *object) {
    PyObject *parent = place->parent < 0 ? variables : places->border.objects[place->parent];
    if (place->way == GNLP_RESULT) {
        Py_XSETREF(places->result, Py_NewRef(object));
        return true;
    }
    gntr_trace *trace = places->border.trace;
    if (places->border.residents && place->parent >= 0 && gntr_may_hold_value(trace, object) &&
        !gntr_note_key(trace, parent, place->key, place->way == GNLP_ATTRIBUTE)) {
        return false;
    }
    return (place->way == GNLP_ATTRIBUTE ? PyObject_SetAttr(parent, place->key, object)
                                         : PyObject_SetItem(parent, place->key, object)) == 0;
}

// Of the frame, or else all others.
static bool write_some(gnlp_places *places, PyObject *variables) {
    bool ok = true;
    for (int i = 0; ok && i < places->variant->places; i++) {
        const gnlp_place *place = &places->variant->place[i];
        if (place->is_written && (place->way == GNLP_VARIABLE) == (variables != NULL)) {
            PyObject *object =
                gnlp_make(&places->border, &place->type, places->words + place->first_word);
            ok = object ? put(places, place, variables, object) : !PyErr_Occurred();
            Py_XDECREF(object);
        }
    }
    return ok;
}

bool gnlp_write_places(gnlp_places *places) {
    PyObject *variables = write_some(places, NULL) ? gnlp_open_variables(places->frame) : NULL;
    const bool ok = variables && write_some(places, variables);
    gnlp_close_variables(places->frame, variables, true);
    return ok;
}

bool gnlp_append_items(gnlp_places *places, const long *words, long count) {
    bool ok = true;
    for (long at = 0; ok && at < count;) {
        PyObject *list = gnlp_pointer_in(words[at++]);
        const gnlp_type *type = &places->variant->type[words[at++]];
        PyObject *item = gnlp_make(&places->border, type, words + at);
        ok = item && PyList_Append(list, item) == 0;
        Py_XDECREF(item);
        at += type->words;
    }
    return ok;
}

bool gnlp_restore_places(const gnlp_places *places) {
    bool ok = true;
    for (int i = 0; ok && i < places->variant->places; i++) {
        const gnlp_place *place = &places->variant->place[i];
        ok = !place->is_restored || PyObject_SetAttr(places->border.objects[place->parent],
                                                     place->key, places->border.objects[i]) == 0;
    }
    return ok;
}

void gnlp_release_places(gnlp_places *places) {
    gnlp_free_owners(&places->border);
    places->largest = 0;
    for (int i = 0; places->words && i < places->variant->places; i++) {
        Py_XDECREF(places->border.objects[i]);
    }
    PyMem_Free(places->words);
    places->words = NULL;
    Py_CLEAR(places->result);
}
