// _core.Record: the methods with which Python adds to a trace's record. gpunum/_core.pyi has their
// signatures.
#include "array/elementwise.h"
#include "array/types.h"
#include "python/dtype.h"
#include "python/ndarray.h"
#include "record/number.h"
#include "session/homes.h"
#include "session/library.h"
#include "session/rounds.h"

#include <structmember.h>

// (array[, origin])
static PyObject *add_array(gntr_trace *self, PyObject *arguments) {
    PyObject *array = NULL;
    int origin = GNTR_ARGUMENT;
    return PyArg_ParseTuple(arguments, "O|i", &array, &origin)
               ? (PyObject *)gntr_add_array(self, array, (gntr_origin)origin)
               : NULL;
}

static PyObject *add_snapshot(gntr_trace *self, PyObject *array) {
    return PyArray_Check(array) ? (PyObject *)gntr_value_of_snapshot(self, array)
                                : PyErr_Format(PyExc_TypeError, "a snapshot is of an ndarray");
}

static bool read_number(PyObject *object, gntr_number *number) {
    if (!gntr_number_from(object, number)) {
        PyErr_Format(PyExc_OverflowError, "%R is not a number that a kernel can take", object);
    }
    return !PyErr_Occurred();
}

// (number, dtype)
static PyObject *add_scalar(gntr_trace *self, PyObject *arguments) {
    PyObject *object = NULL;
    gn_dtype dtype = GN_FLOAT64;
    gntr_number number;
    if (!PyArg_ParseTuple(arguments, "OO&", &object, gnpy_dtype_converter, &dtype) ||
        !read_number(object, &number)) {
        return NULL;
    }
    if (gn_is_complex(dtype)) {
        return PyErr_Format(PyExc_TypeError, "a complex number is recorded as its two parts");
    }
    if (!gntr_number_convert(&number, dtype)) {
        return PyErr_Format(PyExc_OverflowError, "Python integer %R out of bounds for %s", object,
                            gnpy_dtype_name(dtype));
    }
    return (PyObject *)gntr_value_of_number(self, gntr_record_number(&self->record, number), dtype);
}

// (number, position)
static PyObject *add_parameter(gntr_trace *self, PyObject *arguments) {
    PyObject *object = NULL;
    Py_ssize_t position = 0;
    gntr_number number;
    if (!PyArg_ParseTuple(arguments, "On", &object, &position) || !read_number(object, &number)) {
        return NULL;
    }
    gntr_value *value = gntr_value_of_number(
        self, gntr_record_parameter(&self->record, number, position), number.dtype);
    if (value) {
        value->is_weak = number.is_weak || PyBool_Check(object);
        value->position = (int)position;
    }
    return (PyObject *)value;
}

static PyObject *append_numbers(gntr_trace *self, PyObject *const *numbers, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        gntr_number number;
        if (!read_number(numbers[i], &number) || !gntr_append_number(&self->record, number)) {
            return NULL;
        }
    }
    Py_RETURN_NONE;
}

// Returns their number, or -1.
static int read_operands(const gntr_trace *self, PyObject *tuple, gntr_value **operands) {
    if (PyTuple_GET_SIZE(tuple) > GNTR_MAX_OPERANDS) {
        PyErr_SetString(PyExc_ValueError, "a node has too many operands");
        return -1;
    }
    for (int i = 0; i < PyTuple_GET_SIZE(tuple); i++) {
        operands[i] = gntr_value_in(self, PyTuple_GET_ITEM(tuple, i));
        if (!operands[i] || gntr_node_of(operands[i]) < 0) {
            return -1;
        }
    }
    return (int)PyTuple_GET_SIZE(tuple);
}

// (the operation's number, dtype, operands, their dtypes)
static PyObject *add_elementwise(gntr_trace *self, PyObject *arguments) {
    int operation = 0;
    gn_dtype dtype = GN_FLOAT64;
    PyObject *given = NULL;
    PyObject *given_dtypes = NULL;
    if (!PyArg_ParseTuple(arguments, "iO&O!O", &operation, gnpy_dtype_converter, &dtype,
                          &PyTuple_Type, &given, &given_dtypes)) {
        return NULL;
    }
    gntr_value *operands[GNTR_MAX_OPERANDS];
    gn_dtype dtypes[GNTR_MAX_OPERANDS] = {GN_FLOAT64};
    const int count = read_operands(self, given, operands);
    bool ok = count >= 0;
    for (int i = 0; ok && i < count; i++) {
        PyObject *each = PyTuple_GetItem(given_dtypes, i);
        ok = each && gnpy_parse_dtype(each, &dtypes[i]);
    }
    return ok ? (PyObject *)gntr_record_elementwise(self, operation, dtype, operands, dtypes, count)
              : NULL;
}

// (detail, dtype, shape, operands[, order, whether it is a check, sweeps, whether it is a Call]). A
// node that is lowered to several makes so many more sweeps, over its own elements and its last
// operand's.
static PyObject *add_other(gntr_trace *self, PyObject *arguments) {
    PyObject *detail = NULL;
    gn_view view;
    view.dtype = GN_FLOAT64;
    PyObject *shape = NULL;
    PyObject *given = NULL;
    PyObject *given_order = Py_None;
    int is_check = false;
    int sweeps = 0;
    int is_call = false;
    if (!PyArg_ParseTuple(arguments, "OO&OO!|Opip", &detail, gnpy_dtype_converter, &view.dtype,
                          &shape, &PyTuple_Type, &given, &given_order, &is_check, &sweeps,
                          &is_call)) {
        return NULL;
    }
    gn_axis_order order;
    view.rank = gnpy_parse_integers(shape, view.shape);
    const bool ok = view.rank >= 0 && gntr_parse_order(given_order, view.rank, &order) &&
                    (!is_call || gntr_expect_call(self, given, &view));
    const int64_t number = ok ? gntr_number_detail(&self->record, detail) : -1;
    gntr_value *operands[GNTR_MAX_OPERANDS];
    const int count = number < 0 ? -1 : read_operands(self, given, operands);
    if (count < 0) {
        return NULL;
    }
    gntr_node node;
    gntr_node_begin(&node, is_call ? GNTR_LIBRARY : GNTR_OTHER, &view, count, number);
    for (int i = 0; i < count; i++) {
        gntr_node_add(&node, operands[i]->node);
        const bool is_table = sweeps && count == 2 && i == 0; // of which a gather reads only a part
        gntr_tally_operand(&self->record, is_table ? &view : &operands[i]->view);
    }
    for (int i = 0; count && i < sweeps; i++) {
        gntr_tally_operand(&self->record, &view);
        gntr_tally_operand(&self->record, &operands[count - 1]->view);
    }
    self->record.tally.sweeps += sweeps;
    self->record.tally.passes += sweeps;
    self->record.tally.checks += is_check;
    if (count > 0 && gn_view_size(&view) <= 2) { // a complex total is two
        gntr_note_total(self, gn_view_size(&operands[0]->view));
    }
    gntr_value *value = gntr_value_new(self, gntr_record_node(&self->record, &node), &view, &order);
    if (value) {
        value->memory.refuses_writes = count == 0 && !gntr_has_segments(self);
    }
    return (PyObject *)value;
}

static PyObject *get_numbers(PyObject *object, void *Py_UNUSED(closure)) {
    const gntr_trace *self = (gntr_trace *)object;
    PyObject *numbers =
        PyArray_SimpleNew(1, (npy_intp[]){gntr_number_count(&self->record.numbers)}, NPY_UINT64);
    if (numbers) {
        gntr_gather_numbers(&self->record.numbers, NULL, PyArray_DATA((PyArrayObject *)numbers));
    }
    return numbers;
}

static PyObject *get_number_count(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(gntr_number_count(&((gntr_trace *)self)->record.numbers));
}

static PyMethodDef methods[] = {
    GNPY_METHOD("array", add_array, METH_VARARGS),
    GNPY_METHOD("snapshot", add_snapshot, METH_O),
    GNPY_METHOD("scalar", add_scalar, METH_VARARGS),
    GNPY_METHOD("parameter", add_parameter, METH_VARARGS),
    GNPY_METHOD("append_numbers", append_numbers, METH_FASTCALL),
    GNPY_METHOD("elementwise", add_elementwise, METH_VARARGS),
    GNPY_METHOD("add", add_other, METH_VARARGS),
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef properties[] = {
    {"numbers", get_numbers, NULL, NULL, NULL},
    {"number_count", get_number_count, NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMemberDef members[] = {
    {"name", T_OBJECT, offsetof(gntr_trace, record.name), READONLY, NULL},
    {"fastmath", T_BOOL, offsetof(gntr_trace, record.fastmath), READONLY, NULL},
    {"arrays", T_OBJECT, offsetof(gntr_trace, record.arrays), READONLY, NULL},
    {NULL, 0, 0, 0, NULL},
};

PyTypeObject gntr_record_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Record",
    .tp_basicsize = sizeof(gntr_trace),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_methods = methods,
    .tp_getset = properties,
    .tp_members = members,
};
