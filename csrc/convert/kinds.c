#include "convert/kinds.h"

#include "python/device_array.h"
#include "python/hooks.h"
#include "python/interrupts.h"

enum {
    TYPE_BITS = 9
};

bool gncv_is_exiting;

static struct {
    PyTypeObject *type; // owned
    gncv_kind kind;
} known_types[1 << TYPE_BITS];

gncv_kind gncv_kind_of_type(PyTypeObject *type) {
    const uint64_t place = (uintptr_t)type * 0x9E3779B97F4A7C15 >> (64 - TYPE_BITS);
    if (known_types[place].type == type) {
        return known_types[place].kind;
    }
    PyObject *answer = gnpy_call_hook(GNPY_KIND_OF_TYPE, "(O)", type);
    if (!answer) {
        gnpy_ignore_failure();
        return GNCV_OBJECT; // the safe guess
    }
    const gncv_kind kind = (gncv_kind)PyLong_AsLong(answer);
    Py_DECREF(answer);
    if (!gncv_is_exiting) {
        known_types[place].kind = kind;
        Py_XSETREF(known_types[place].type, (PyTypeObject *)Py_NewRef(type));
    }
    return kind;
}

void gncv_forget_types(void) {
    gncv_is_exiting = true;
    for (size_t i = 0; i < Py_ARRAY_LENGTH(known_types); i++) {
        Py_CLEAR(known_types[i].type);
    }
}

// A store's window, and each view of one, is written at once by the store's own values.
static bool is_window(PyArrayObject *array) {
    PyObject *base = PyArray_BASE(array);
    base = base && PyArray_Check(base) ? PyArray_BASE((PyArrayObject *)base) : base;
    return base && PyTuple_CheckExact(base);
}

static gncv_kind kind_of_ndarray(PyArrayObject *array) {
    const int type = PyArray_TYPE(array);
    if (type <= NPY_DOUBLE || type == NPY_CFLOAT || type == NPY_CDOUBLE) {
        return is_window(array) ? GNCV_BARE : GNCV_ARRAY;
    }
    return PyDataType_REFCHK(PyArray_DESCR(array)) ? GNCV_OBJECT : GNCV_BARE;
}

PyObject *gncv_borrowed(PyObject *thing) {
    PyObject *all = gntr_converted() ? gntr_innermost->session.borrowed : NULL;
    PyObject *id = all ? PyLong_FromVoidPtr(thing) : NULL;
    PyObject *pair = id ? PyDict_GetItem(all, id) : NULL;
    Py_XDECREF(id);
    return pair ? PyTuple_GET_ITEM(pair, 1) : NULL;
}

gncv_kind gncv_kind_of(PyObject *thing) {
    if (gncv_is_plain(thing)) {
        return GNCV_ATOM;
    }
    if (gntr_is_traced(thing)) {
        return GNCV_TRACED;
    }
    const gncv_kind kind =
        PyArray_CheckExact(thing) ? GNCV_ARRAY : gncv_kind_of_type(Py_TYPE(thing));
    if (kind == GNCV_ARRAY && gntr_innermost && gntr_innermost->session.is_script &&
        gnpy_is_device_array(thing)) {
        return GNCV_OBJECT;
    }
    if (kind == GNCV_FOREIGN) {
        return gncv_borrowed(thing) ? GNCV_TRACED : GNCV_OBJECT;
    }
    return kind == GNCV_ARRAY && PyArray_Check(thing) ? kind_of_ndarray((PyArrayObject *)thing)
                                                      : kind;
}

bool gncv_is_pythons_own(const PyTypeObject *type) {
    return !(type->tp_flags & Py_TPFLAGS_HEAPTYPE) &&
           (!strchr(type->tp_name, '.') || strncmp(type->tp_name, "types.", 6) == 0);
}

bool gncv_is_faceless(PyObject *thing) {
    const PyTypeObject *type = Py_TYPE(thing);
    const PyNumberMethods *number = type->tp_as_number;
    const PySequenceMethods *sequence = type->tp_as_sequence;
    const PyMappingMethods *mapping = type->tp_as_mapping;
    return PyMethod_Check(thing) || PyCFunction_Check(thing) ||
           (type->tp_richcompare == PyBaseObject_Type.tp_richcompare &&
            type->tp_hash == PyBaseObject_Type.tp_hash && !type->tp_iter &&
            !(number && (number->nb_bool || number->nb_add || number->nb_multiply)) &&
            !(sequence && (sequence->sq_length || sequence->sq_contains)) &&
            !(mapping && (mapping->mp_length || mapping->mp_subscript)));
}
