// _core.Value: the methods and attributes with which Python works on a traced value.
#include "array/write.h"
#include "python/dtype.h"
#include "python/ndarray.h"
#include "record/number.h"
#include "session/frame.h"
#include "session/homes.h"
#include "session/materialise.h"

#include <structmember.h>

// (offset, shape, strides[, read-only])
static PyObject *make_view(PyObject *self, PyObject *arguments) {
    gn_view layout;
    int64_t offset = 0;
    int read_only = false;
    if (!gnpy_parse_view(arguments, &offset, &layout, &read_only)) {
        return NULL;
    }
    layout.dtype = ((gntr_value *)self)->view.dtype;
    gntr_value *view =
        gnpy_check_size(&layout) ? gntr_value_view((gntr_value *)self, offset, &layout) : NULL;
    if (view) {
        view->is_read_only |= read_only;
    }
    return (PyObject *)view;
}

// (dtype, order, whether it is a scalar if it has no dimensions)
static PyObject *make_copy(PyObject *object, PyObject *arguments) {
    gntr_value *self = (gntr_value *)object;
    gn_view view;
    view.dtype = self->view.dtype;
    PyObject *given_order = NULL;
    int as_scalar = false;
    gn_axis_order order;
    if (!PyArg_ParseTuple(arguments, "O&Op", gnpy_dtype_converter, &view.dtype, &given_order,
                          &as_scalar)) {
        return NULL;
    }
    view.rank = self->view.rank;
    memcpy(view.shape, self->view.shape, view.rank * sizeof *view.shape);
    int64_t node = gntr_node_of(self);
    if (node < 0 || !gntr_parse_order(given_order, view.rank, &order)) {
        return NULL;
    }
    node = gntr_record_cast(&self->trace->record, node, view.dtype);
    gntr_value *copy = gntr_value_new(self->trace, node, &view, &order);
    if (copy) {
        copy->is_scalar &= as_scalar;
    }
    return (PyObject *)copy;
}

// (whether it is the imaginary one; or None for the whole numbers of which this is a part)
static PyObject *make_part(PyObject *self, PyObject *which) {
    const gntr_complex_part part = which == Py_True ? GNTR_IMAGINARY : GNTR_REAL;
    return (PyObject *)gntr_value_part((gntr_value *)self, which == Py_None ? GNTR_WHOLE : part);
}

static PyObject *is_same_as(PyObject *object, PyObject *given) {
    gntr_value *self = (gntr_value *)object;
    gntr_value *other = gntr_value_in(self->trace, given);
    return other && gntr_node_of(self) >= 0 && gntr_node_of(other) >= 0
               ? PyBool_FromLong(gntr_are_same(&self->trace->record, self->node, other->node))
               : NULL;
}

static PyObject *write_all(PyObject *object, PyObject *given) {
    gntr_value *self = (gntr_value *)object;
    gntr_value *source = gntr_value_in(self->trace, given);
    const bool written = source && gntr_write(self, NULL, source, false);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(written);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return gnpy_shape_tuple(&((gntr_value *)self)->view);
}

static int set_shape(PyObject *self, PyObject *shape, void *Py_UNUSED(closure)) {
    PyObject *done = PyObject_CallMethod(self, "_set_shape", "(O)", shape ? shape : Py_None);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

// Other than itself.
static bool has_views(gntr_value *self) {
    return gntr_root_of(self)->memory.views > (self->base != NULL);
}

// It takes the other's layout and memory. Its own memory must be that one, or have no views.
static PyObject *become(PyObject *object, PyObject *given) {
    gntr_value *self = (gntr_value *)object;
    gntr_value *other = gntr_value_in(self->trace, given);
    if (!other) {
        return NULL;
    }
    gntr_value *root = gntr_root_of(other);
    if (root != gntr_root_of(self)) {
        if (has_views(self)) {
            return PyErr_Format(PyExc_ValueError, "another array shares its memory");
        }
        gntr_settle(self);
        if (self->base) {
            self->base->memory.views--;
        }
        Py_XSETREF(self->base, (gntr_value *)Py_NewRef(root));
        root->memory.views++;
    }
    gn_view_copy(&self->view, &other->view);
    self->offset = other->offset;
    self->twin = NULL;
    self->node = -1;
    Py_RETURN_NONE;
}

// (ndarray) After the call, for an array that has been changed in place.
static PyObject *prepare_scatter(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return gntr_prepare_scatter((gntr_value *)self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *stand_for(PyObject *object, PyObject *array) {
    gntr_value *self = (gntr_value *)object;
    if (self->trace->session.token || !PyArray_Check(array)) {
        return gntr_raise_escaped();
    }
    if (!gnpy_view_ndarray((PyArrayObject *)array, &self->view)) {
        return NULL;
    }
    Py_XSETREF(self->outcome, Py_NewRef(array));
    Py_RETURN_NONE;
}

static PyObject *get_is_read_only(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(((gntr_value *)self)->is_read_only);
}

static int set_is_read_only(PyObject *object, PyObject *flag, void *Py_UNUSED(closure)) {
    gntr_value *self = (gntr_value *)object;
    if (flag != Py_True && self->is_read_only && self->base && !gntr_is_nested(&self->view)) {
        PyErr_SetString(PyExc_TypeError, "in a fused function, a view whose elements overlap "
                                         "cannot be made writeable. Write to a copy.");
        return -1;
    }
    self->is_read_only = flag == Py_True;
    return 0;
}

static PyObject *get_has_views(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(has_views((gntr_value *)self));
}

static PyObject *materialise(PyObject *self, PyObject *access) {
    const long how = PyLong_AsLong(access);
    return PyErr_Occurred() ? NULL : gntr_materialise((gntr_value *)self, (gntr_access)how);
}

static PyObject *get_store(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *store = (PyObject *)gntr_root_of((gntr_value *)self)->memory.store;
    return Py_NewRef(store ? store : Py_None);
}

static PyObject *get_refuses_writes(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(gntr_root_of((gntr_value *)self)->memory.refuses_writes);
}

static PyObject *get_version(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(gntr_version_of((gntr_value *)self));
}

static PyObject *get_is_pending(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(gntr_root_of((gntr_value *)self)->memory.node >= 0);
}

static PyObject *get_constant(PyObject *self, void *Py_UNUSED(closure)) {
    const gntr_value *root = gntr_root_of((gntr_value *)self);
    const gntr_record *record = &root->trace->record;
    int64_t node = root->memory.node;
    while (node >= 0 && gntr_head_of(record, node).kind == GNTR_VIEW) {
        node = record->nodes.words[node + GNTR_HEAD_WORDS + gntr_head_of(record, node).rank];
    }
    PyObject *number = node >= 0 ? gntr_constant_at(record, node, true) : NULL;
    return number || PyErr_Occurred() ? number : Py_NewRef(Py_None);
}

static int set_is_wanted(PyObject *self, PyObject *flag, void *Py_UNUSED(closure)) {
    gntr_root_of((gntr_value *)self)->memory.is_wanted = flag == Py_True;
    return 0;
}

// The real array is the buffer's owner, so this needs nothing released.
static int get_buffer(PyObject *self, Py_buffer *buffer, int flags) {
    PyObject *array = PyObject_CallMethod(self, "_as_buffer", NULL);
    buffer->obj = NULL;
    const int outcome = array ? PyObject_GetBuffer(array, buffer, flags) : -1;
    Py_XDECREF(array);
    return outcome;
}

static void deallocate(PyObject *object) {
    gntr_value *self = (gntr_value *)object;
    gntr_unlink(self);
    gntr_settle(self);
    if (self->base) {
        self->base->memory.views--;
    }
    Py_XDECREF(self->memory.store);
    Py_XDECREF(self->outcome);
    Py_XDECREF(self->base);
    Py_XDECREF(self->trace);
    gntr_value_free(self);
}

static PyGetSetDef properties[] = {
    {"shape", get_shape, set_shape, "The length of each axis.", NULL},
    {"_version", get_version, NULL, NULL, NULL},
    {"_store", get_store, NULL, NULL, NULL},
    {"_refuses_writes", get_refuses_writes, NULL, NULL, NULL},
    {"_is_read_only", get_is_read_only, set_is_read_only, NULL, NULL},
    {"_has_views", get_has_views, NULL, NULL, NULL},
    {"_constant", get_constant, NULL, NULL, NULL},
    {"_is_pending", get_is_pending, NULL, NULL, NULL},
    {"_is_wanted", NULL, set_is_wanted, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMemberDef members[] = {
    {"_trace", T_OBJECT, offsetof(gntr_value, trace), READONLY, NULL},
    {"_twin", T_OBJECT, offsetof(gntr_value, twin), READONLY, NULL},
    {"_base", T_OBJECT, offsetof(gntr_value, base), READONLY, NULL},
    {"_offset", T_LONGLONG, offsetof(gntr_value, offset), READONLY, NULL},
    {"_position", T_INT, offsetof(gntr_value, position), READONLY, NULL},
    {"_which_part", T_INT, offsetof(gntr_value, part), READONLY, NULL},
    {"_is_scalar", T_BOOL, offsetof(gntr_value, is_scalar), READONLY, NULL},
    {"_is_weak", T_BOOL, offsetof(gntr_value, is_weak), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

static PyMethodDef methods[] = {
    {"_view", make_view, METH_VARARGS, NULL},
    {"_copy", make_copy, METH_VARARGS, NULL},
    {"_write", write_all, METH_O, NULL},
    {"_materialise", materialise, METH_O, NULL},
    {"_part", make_part, METH_O, NULL},
    {"_is_same_as", is_same_as, METH_O, NULL},
    {"_prepare_scatter", prepare_scatter, METH_NOARGS, NULL},
    {"_become", become, METH_O, NULL},
    {"_stand_for", stand_for, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyBufferProcs buffer_methods = {get_buffer, NULL};

PyTypeObject gntr_value_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Value",
    .tp_basicsize = sizeof(gntr_value),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = deallocate,
    .tp_as_buffer = &buffer_methods,
    .tp_getset = properties,
    .tp_members = members,
    .tp_methods = methods,
};
