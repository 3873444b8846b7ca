#include "convert/items.h"

#include "convert/callees.h"
#include "convert/iteration.h"
#include "convert/operators.h"
#include "convert/steps.h"
#include "python/hooks.h"
#include "session/escapes.h"

static inline bool is_bound(PyObject *thing) {
    return thing == Py_None || PyLong_CheckExact(thing);
}

static inline bool is_basic_part(PyObject *key) {
    const PySliceObject *slice = PySlice_Check(key) ? (PySliceObject *)key : NULL;
    return slice ? is_bound(slice->start) && is_bound(slice->stop) && is_bound(slice->step)
                 : gncv_is_plain(key) || key == Py_Ellipsis;
}

static inline bool is_basic(PyObject *key) {
    if (!PyTuple_CheckExact(key)) {
        return is_basic_part(key);
    }
    bool is = true;
    for (Py_ssize_t i = 0; is && i < PyTuple_GET_SIZE(key); i++) {
        is = is_basic_part(PyTuple_GET_ITEM(key, i));
    }
    return is;
}

static bool is_ready(PyObject *thing) {
    return gntr_is_value(thing) && !((gntr_value *)thing)->outcome &&
           ((gntr_value *)thing)->trace == gntr_innermost;
}

// A slice's bounds may be arrays of no dimensions, which Python reads itself.
static PyObject *fit_key(gntr_trace *trace, PyObject *key) {
    if (!PySlice_Check(key)) {
        return gncv_fit_for(trace, key, GNCV_HASHED);
    }
    const PySliceObject *slice = (PySliceObject *)key;
    PyObject *bounds = PyTuple_Pack(3, slice->start, slice->stop, slice->step);
    PyObject *fit = bounds ? gncv_fit_for(trace, bounds, GNCV_HASHED) : NULL;
    Py_XDECREF(bounds);
    return gnpy_went_well(fit) ? Py_NewRef(key) : NULL;
}

static bool fit_slices(gntr_trace *trace, PyObject *key) {
    const bool is_several = PyTuple_CheckExact(key);
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < (is_several ? PyTuple_GET_SIZE(key) : 1); i++) {
        PyObject *each = is_several ? PyTuple_GET_ITEM(key, i) : key;
        ok = !PySlice_Check(each) || is_basic(each) || gnpy_went_well(fit_key(trace, each));
    }
    return ok;
}

static PyObject *item_of_container(PyObject *thing, PyObject *key) {
    PyObject *missing = PyDict_Check(thing) && !PyDict_CheckExact(thing)
                            ? gncv_special(thing, GNCV_NAME("__missing__"))
                            : NULL;
    const int has_key = missing ? PyDict_Contains(thing, key) : true;
    if (has_key <= 0) {
        return has_key < 0 ? NULL : gncv_invoke_special(missing, (PyObject *[]){thing, key}, 2);
    }
    return PyObject_GetItem(thing, key);
}

// A view reads nothing, so it stays real if no value could be like it, as with an np.memmap's or
// another byte order; or if NumPy will take its steps. Otherwise NULL, with no exception.
static PyObject *real_view(gntr_trace *trace, PyArrayObject *array, PyObject *key) {
    const bool is_special = !PyArray_CheckExact(array) || PyArray_ISBYTESWAPPED(array);
    const bool is_brief = gncv_is_brief(&trace->session) && PyArray_SIZE(array) > GNCV_MIDDLING;
    PyObject *view = is_special || is_brief ? PyObject_GetItem((PyObject *)array, key) : NULL;
    const bool is_view =
        view && PyArray_Check(view) && !PyArray_CHKFLAGS((PyArrayObject *)view, NPY_ARRAY_OWNDATA);
    const bool is_small =
        view && (!is_view || PyArray_SIZE((PyArrayObject *)view) <= GNCV_MIDDLING);
    if (!(is_special && is_view) && !(is_brief && is_small)) {
        Py_CLEAR(view);
    }
    return view;
}

PyObject *gncv_item(PyObject *thing, PyObject *key) {
    if ((PyList_CheckExact(thing) || PyDict_CheckExact(thing)) && gncv_is_plain(key)) {
        return Py_TYPE(thing)->tp_as_mapping->mp_subscript(thing, key);
    }
    const bool is_usual = PyList_CheckExact(thing) || PyTuple_CheckExact(thing) ||
                          PyDict_CheckExact(thing) || PyUnicode_CheckExact(thing) ||
                          is_ready(thing);
    gntr_trace *trace = is_usual && is_basic(key) ? NULL : gntr_converted();
    if (!trace) {
        return PyObject_GetItem(thing, key);
    }
    gntr_value *value = is_basic(key) ? gncv_known_value(trace, thing) : NULL;
    if (value) {
        PyObject *item = PyObject_GetItem(Py_NewRef(value), key);
        Py_DECREF(value);
        return item;
    }
    const gncv_kind kind = gncv_kind_of(thing);
    PyObject *view =
        kind == GNCV_ARRAY && PyArray_Check(thing) && is_basic(key) && !PyBool_Check(key)
            ? real_view(trace, (PyArrayObject *)thing, key)
            : NULL;
    if (view || PyErr_Occurred()) {
        return view;
    }
    if (gncv_is_array(kind)) {
        PyObject *function = GNCV_OPERATOR("getitem");
        return function && fit_slices(trace, key)
                   ? gncv_step(trace, function, (PyObject *[]){thing, key}, 2, GNCV_TARGET, 0)
                   : NULL;
    }
    PyObject *special = gncv_special(thing, GNCV_NAME("__getitem__"));
    const bool is_dicts = special && PyDict_Check(thing) &&
                          special == _PyType_Lookup(&PyDict_Type, GNCV_NAME("__getitem__"));
    if (special && !is_dicts && (kind == GNCV_OBJECT || kind == GNCV_QUIET)) {
        return gncv_invoke_special(special, (PyObject *[]){thing, key}, 2);
    }
    PyObject *fit = fit_key(trace, key);
    PyObject *item = fit ? item_of_container(thing, fit) : NULL;
    Py_XDECREF(fit);
    return item;
}

static int set_plainly(PyObject *thing, PyObject *key, PyObject *value) {
    return value ? PyObject_SetItem(thing, key, value) : PyObject_DelItem(thing, key);
}

static bool note_item(gntr_trace *trace, PyObject *holder, PyObject *key, PyObject *value) {
    const bool moves_others = PyList_Check(holder) && (!value || PySlice_Check(key));
    if (moves_others && !gntr_note_shuffle(trace, holder, !PySlice_Check(key))) {
        return false;
    }
    if (!value || !(gntr_may_hold_value(trace, value) || (moves_others && trace->session.alive))) {
        return true;
    }
    if (!PyList_Check(holder) || moves_others) {
        return gntr_note_key(trace, holder, PyDict_Check(holder) ? key : NULL, false);
    }
    Py_ssize_t index = PyNumber_AsSsize_t(key, NULL);
    index += index < 0 ? PyList_GET_SIZE(holder) : 0;
    return !PyErr_Occurred() && gntr_note_items(trace, holder, index, index + 1);
}

static int set_in_container(gntr_trace *trace, PyObject *holder, PyObject *key, PyObject *value) {
    if (!gncv_before_store(trace, holder)) {
        return -1;
    }
    if (value && gncv_is_plain(key) && gncv_is_plain(value)) {
        return PyObject_SetItem(holder, key, value);
    }
    PyObject *fit = fit_key(trace, key);
    PyObject *given = fit && value && PySlice_Check(key) && PyList_Check(holder)
                          ? gncv_iterable(value)
                          : Py_XNewRef(value);
    const bool replaces = given && PyDict_Check(holder) && gntr_is_traced(given);
    const bool ok = fit && (given || !value) &&
                    (!replaces || gntr_note_former(trace, holder, fit, false)) &&
                    set_plainly(holder, fit, given) == 0 && note_item(trace, holder, fit, given);
    Py_XDECREF(given);
    Py_XDECREF(fit);
    return ok ? 0 : -1;
}

int gncv_set_item(PyObject *thing, PyObject *key, PyObject *value) {
    gntr_trace *trace = gntr_converted();
    if (!trace ||
        (is_ready(thing) && is_basic(key) && value && (gncv_is_number(value) || is_ready(value)))) {
        return set_plainly(thing, key, value);
    }
    gntr_value *known = value && (gncv_is_number(value) || is_ready(value)) && is_basic(key)
                            ? gncv_known_value(trace, thing)
                            : NULL;
    if (known) {
        const int outcome = PyObject_SetItem(Py_NewRef(known), key, value);
        Py_DECREF(known);
        return outcome;
    }
    const gncv_kind kind =
        PyList_CheckExact(thing) || PyDict_CheckExact(thing) ? GNCV_CONTAINER : gncv_kind_of(thing);
    if (kind == GNCV_CONTAINER) {
        return set_in_container(trace, thing, key, value);
    }
    PyObject *const all[] = {thing, key, value};
    PyObject *special =
        gncv_special(thing, value ? GNCV_NAME("__setitem__") : GNCV_NAME("__delitem__"));
    PyObject *function = GNCV_OPERATOR("setitem");
    if (gncv_is_array(kind) && value) {
        return function && fit_slices(trace, key) &&
                       gnpy_went_well(gncv_step(trace, function, all, 3, GNCV_TARGET, GNCV_WRITES))
                   ? 0
                   : -1;
    }
    if (!special || gncv_is_array(kind)) {
        return set_plainly(thing, key, value);
    }
    return gnpy_went_well(gncv_invoke_special(special, all, value ? 3 : 2)) ? 0 : -1;
}
