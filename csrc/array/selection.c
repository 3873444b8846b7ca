#include "array/selection.h"

#include "array/elementwise.h"
#include "array/write.h"
#include "python/hooks.h"
#include "session/trace.h"

#include <structmember.h>

enum {
    SNAPSHOT,
    GIVEN,
    VERSION
};

static PyObject *make(PyTypeObject *type, PyObject *values, PyObject *mask) {
    gntr_selection *made =
        type && values && mask ? (gntr_selection *)type->tp_alloc(type, 0) : NULL;
    if (made) {
        made->values = Py_NewRef(values);
        made->mask = Py_NewRef(mask);
    }
    return (PyObject *)made;
}

gntr_value *gntr_selected(PyObject *object) {
    PyObject *values = gntr_is_selection(object) ? ((gntr_selection *)object)->values : NULL;
    const gntr_trace *trace =
        values && gntr_is_value(values) ? ((gntr_value *)values)->trace : NULL;
    return trace && trace == gntr_current() && !trace->session.rounds.is_direct
               ? (gntr_value *)values
               : NULL;
}

// Later writes to the value do not reach it.
static gntr_value *copy_of(gntr_value *value) {
    gn_axis_order order;
    gn_own_order(&value->view, &order);
    const int64_t node = gntr_node_of(value);
    return gntr_value_new(
        value->trace,
        node < 0 ? -1 : gntr_record_cast(&value->trace->record, node, value->view.dtype),
        &value->view, &order);
}

PyObject *gntr_select(gntr_value *array, PyObject *key) {
    gntr_value *mask = (gntr_value *)key;
    if (!gntr_is_value(key) || mask->view.dtype != GN_BOOL || mask->trace != array->trace ||
        !gntr_has_segments(array->trace) || !array->view.rank ||
        !gn_same_shape(&array->view, &mask->view)) {
        return NULL;
    }
    PyTypeObject *type = (PyTypeObject *)gnpy_hook(GNPY_SELECTION);
    PyObject *values = type ? (PyObject *)copy_of(array) : NULL;
    PyObject *kept =
        values ? Py_BuildValue("NOL", copy_of(mask), key, (long long)gntr_version_of(mask)) : NULL;
    PyObject *made = make(type, values, kept);
    Py_XDECREF(values);
    Py_XDECREF(kept);
    return made;
}

static bool is_by(PyObject *selection, PyObject *mask, int64_t version) {
    PyObject *kept = ((gntr_selection *)selection)->mask;
    return PyTuple_GET_ITEM(kept, GIVEN) == mask && version >= 0 &&
           PyLong_AsLongLong(PyTuple_GET_ITEM(kept, VERSION)) == version;
}

PyObject *gntr_map_selections(PyObject *ufunc, PyObject *const *operands, int count) {
    PyObject *first = operands[gntr_is_selection(operands[0]) ? 0 : 1];
    gntr_value *values = gntr_selected(first);
    if (!values) {
        return NULL;
    }
    PyObject *mask = ((gntr_selection *)first)->mask;
    const int64_t version = PyLong_AsLongLong(PyTuple_GET_ITEM(mask, VERSION));
    PyObject *whole[2];
    for (int i = 0; i < count; i++) {
        gntr_value *own = gntr_selected(operands[i]);
        if (own && !(gn_same_shape(&own->view, &values->view) &&
                     is_by(operands[i], PyTuple_GET_ITEM(mask, GIVEN), version))) {
            return NULL;
        }
        whole[i] = own ? (PyObject *)own : operands[i];
    }
    PyObject *result = (PyObject *)gntr_record_ufunc(values->trace, ufunc, whole, count);
    PyObject *made = make(Py_TYPE(first), result, mask);
    Py_XDECREF(result);
    return made;
}

bool gntr_assign_selection(gntr_value *target, PyObject *key, PyObject *given) {
    gntr_value *values = gntr_selected(given);
    gntr_value *mask = (gntr_value *)key;
    const gn_dtype dtype = target->view.dtype;
    if (!values || !gntr_is_value(key) || !is_by(given, key, gntr_version_of(mask)) ||
        values->view.dtype != dtype || !gn_same_shape(&values->view, &target->view) ||
        !gn_same_shape(&mask->view, &target->view)) {
        return false;
    }
    PyObject *where = gnpy_hook(GNPY_WHERE);
    gntr_value *merged =
        where ? gntr_record_elementwise(target->trace, (int)PyLong_AsLong(where), dtype,
                                        (gntr_value *[]){mask, values, target},
                                        (gn_dtype[]){GN_BOOL, dtype, dtype}, 3)
              : NULL;
    const bool is_written = merged && gntr_write(target, NULL, merged, false);
    Py_XDECREF(merged);
    return is_written;
}

// (values, mask)
static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *values = NULL;
    PyObject *snapshot = NULL;
    PyObject *given = NULL;
    long long version = 0;
    if (!PyArg_ParseTuple(arguments, "O(OOL)", &values, &snapshot, &given, &version)) {
        return NULL;
    }
    PyObject *mask = Py_BuildValue("OOL", snapshot, given, version);
    PyObject *made = make(type, values, mask);
    Py_XDECREF(mask);
    return made;
}

static PyObject *forget(PyObject *object, PyObject *Py_UNUSED(none)) {
    gntr_selection *self = (gntr_selection *)object;
    Py_CLEAR(self->values);
    Py_CLEAR(self->mask);
    Py_RETURN_NONE;
}

static void deallocate(PyObject *object) {
    Py_DECREF(forget(object, NULL));
    Py_XDECREF(((gntr_selection *)object)->started);
    Py_XDECREF(((gntr_selection *)object)->compacted);
    Py_TYPE(object)->tp_free(object);
}

static PyMemberDef members[] = {
    {"_values", T_OBJECT, offsetof(gntr_selection, values), READONLY, NULL},
    {"_chooser", T_OBJECT, offsetof(gntr_selection, mask), READONLY, NULL},
    {"_started", T_OBJECT, offsetof(gntr_selection, started), 0, NULL},
    {"_compacted", T_OBJECT, offsetof(gntr_selection, compacted), 0, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyMethodDef methods[] = {{"_forget", forget, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};

PyTypeObject gntr_selection_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Masked",
    .tp_basicsize = sizeof(gntr_selection),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = create,
    .tp_dealloc = deallocate,
    .tp_members = members,
    .tp_methods = methods,
};
