// Loops and unpacking. An iterator may run any code, and an array's reads its memory.
#pragma once

#include "convert/other.h"

// Whether Python itself can iterate over it, and run nothing but converted code.
bool gncv_is_inert(PyObject *thing);
// To take items from an iterator that anything else refers to is an effect.
void gncv_note_consumed(PyObject *thing);
// A new reference to what is inert, and gives the same items.
PyObject *gncv_iterable(PyObject *thing);
// The same, with each item unpacked by a pattern, unless that is None.
PyObject *gncv_unpacking(PyObject *thing, PyObject *pattern);
// The same for what is an iterator already.
PyObject *gncv_guarded(PyObject *iterator);
// The same, and each item is fit for that use.
PyObject *gncv_items_fit_for(PyObject *thing, gncv_use use);

// Borrowed: what `is` goes by.
static inline PyObject *gncv_identity(PyObject *thing) {
    const gntr_value *value = gntr_is_value(thing) ? (gntr_value *)thing : NULL;
    if (value && value->outcome) {
        return value->outcome;
    }
    return value && value->twin ? value->twin : thing;
}

extern PyTypeObject gncv_items_type;
extern PyMethodDef gncv_iteration_hooks[];
