#include "trace/trace.h"

#include "python/device_array.h"
#include "python/dtype.h"
#include "python/errors.h"
#include "python/ndarray.h"
#include "trace/backlog.h"
#include "trace/elementwise.h"
#include "trace/failure.h"
#include "trace/fourier.h"
#include "trace/library.h"
#include "trace/number.h"
#include "trace/pending.h"
#include "trace/rounds.h"
#include "trace/running.h"

#include <structmember.h>

static PyObject *active; // a context variable

bool gntr_prepare_tracing(void) {
    active = PyContextVar_New("gpunum.trace", Py_None);
    return active != NULL;
}

// Borrowed; or NULL. A task inherits the trace that was open when it was made, and may outlive it.
static gntr_trace *current(void) {
    PyObject *found = NULL;
    PyContextVar_Get(active, NULL, &found);
    Py_XDECREF(found);
    return found && found != Py_None && ((gntr_trace *)found)->token ? (gntr_trace *)found : NULL;
}

bool gntr_is_current(const gntr_trace *trace) {
    return trace == current();
}

static PyObject *current_trace(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    gntr_trace *trace = current();
    return Py_NewRef(trace ? (PyObject *)trace : Py_None);
}

PyMethodDef gntr_trace_methods[] = {{"current_trace", current_trace, METH_NOARGS, NULL},
                                    {"use_cufft", gntr_use_cufft, METH_O, NULL},
                                    {NULL, NULL, 0, NULL}};

static gntr_trace *create(PyObject *name, bool fastmath, double copied_bytes) {
    gntr_trace *self = (gntr_trace *)PyType_GenericAlloc(&gntr_trace_type, 0);
    if (self) {
        self->name = Py_NewRef(name);
        self->fastmath = fastmath;
        self->copied_bytes = copied_bytes;
        self->device = Py_NewRef(Py_None);
        self->resident_on = GN_AUTO;
        self->last_device = GN_CPU;
        self->running_on = GN_CPU;
        self->is_plain = true;
        self->arrays = PyList_New(0);
        self->stores = gntr_is_eager(self) ? NULL : PyList_New(0);
        if (PyErr_Occurred()) {
            Py_CLEAR(self);
        }
    }
    return self;
}

gntr_trace *gntr_eager_trace(PyObject *name) {
    return create(name, false, -1);
}

// (name, fastmath, copied_bytes[, device, strict]). With a device, it has segments.
static PyObject *construct(PyTypeObject *Py_UNUSED(type), PyObject *arguments,
                           PyObject *Py_UNUSED(keywords)) {
    PyObject *name = NULL;
    int fastmath = false;
    double copied_bytes = 0;
    PyObject *device = NULL;
    int strict = false;
    gntr_trace *self =
        PyArg_ParseTuple(arguments, "Upd|Op", &name, &fastmath, &copied_bytes, &device, &strict)
            ? create(name, fastmath, copied_bytes)
            : NULL;
    if (self && device && !gntr_is_eager(self)) {
        Py_SETREF(self->device, Py_NewRef(device));
        self->has_segments = true;
        self->is_strict = strict;
    }
    return (PyObject *)self;
}

static void deallocate(PyObject *object) {
    gntr_trace *self = (gntr_trace *)object;
    gntr_table_free(&self->nodes);
    gntr_table_free(&self->numbers);
    gntr_rounds_free(&self->rounds);
    gntr_drop_backlog(self);
    PyObject *const held[] = {self->name,     self->arrays,  self->stores,     self->details,
                              self->captured, self->symbols, self->handovers,  self->homes,
                              self->observer, self->failure, self->device,     self->token,
                              self->outer,    self->bar,     self->left_behind};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(held); i++) {
        Py_XDECREF(held[i]);
    }
    Py_TYPE(object)->tp_free(object);
}

static PyObject *open_trace(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    if (self->token) {
        return PyErr_Format(PyExc_RuntimeError, "the trace is open already");
    }
    PyObject *outer = Py_XNewRef(current());
    self->token = PyContextVar_Set(active, (PyObject *)self);
    if (!self->token) {
        Py_XDECREF(outer);
        return NULL;
    }
    self->outer = outer;
    self->thread = PyThreadState_Get();
    self->context = self->thread->context;
    self->opener = self->has_segments ? (uintptr_t)PyEval_GetFrame() : 0;
    gnpy_open_traces += !gntr_is_eager(self);
    return Py_NewRef(self);
}

// (the exception's type, the exception, its traceback)
static PyObject *close_trace(gntr_trace *self, PyObject *const *argument, Py_ssize_t count) {
    if (!gnpy_expect_arguments(count, 3) || !self->token) {
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_RuntimeError, "the trace is not open");
    }
    bool ok = PyContextVar_Reset(active, self->token) == 0;
    Py_CLEAR(self->token);
    Py_CLEAR(self->outer);
    gnpy_open_traces -= !gntr_is_eager(self);
    const bool is_sound = !ok || argument[1] != Py_None || gntr_check_unchanged(self);
    const gnpy_exception held = gnpy_set_aside();
    if (self->captured) {
        Py_XDECREF(PyObject_CallMethod(self->captured, "close", "(O)", argument[1]));
    }
    return gnpy_take_up(held) && is_sound ? Py_NewRef(Py_None) : NULL;
}

static PyObject *get_is_here(PyObject *object, void *Py_UNUSED(closure)) {
    const gntr_trace *self = (gntr_trace *)object;
    const PyThreadState *thread = PyThreadState_Get();
    return PyBool_FromLong(self->token && self->thread == thread &&
                           self->context == thread->context);
}

// (array[, origin])
static PyObject *add_array(gntr_trace *self, PyObject *arguments) {
    PyObject *array = NULL;
    int origin = GNTR_ARGUMENT;
    return PyArg_ParseTuple(arguments, "O|i", &array, &origin)
               ? (PyObject *)gntr_value_of_array(self, array, (gntr_origin)origin)
               : NULL;
}

static bool is_plain_array(PyObject *object) {
    if (!PyArray_CheckExact(object)) {
        return gnpy_is_device_array(object);
    }
    const int type = PyArray_TYPE((PyArrayObject *)object);
    return type <= NPY_DOUBLE || type == NPY_CFLOAT || type == NPY_CDOUBLE;
}

static bool is_never_an_array(PyObject *object) {
    return PyFloat_Check(object) || PyLong_Check(object) || PyUnicode_CheckExact(object) ||
           object == Py_None;
}

// A tuple with a value for each array; or None, with nothing done, if some argument needs more
// care.
static PyObject *add_arguments(gntr_trace *self, PyObject *arguments) {
    const Py_ssize_t count = PyTuple_Size(arguments);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *each = PyTuple_GET_ITEM(arguments, i);
        if (!is_plain_array(each) && !is_never_an_array(each)) {
            Py_RETURN_NONE;
        }
    }
    PyObject *traced = count < 0 ? NULL : PyTuple_New(count);
    for (Py_ssize_t i = 0; traced && i < count; i++) {
        PyObject *each = PyTuple_GET_ITEM(arguments, i);
        Py_ssize_t first = 0;
        while (PyTuple_GET_ITEM(arguments, first) != each) {
            first++;
        }
        PyObject *made = first < i ? PyTuple_GET_ITEM(traced, first) : each;
        made = is_plain_array(made) ? (PyObject *)gntr_value_of_array(self, made, GNTR_ARGUMENT)
                                    : Py_NewRef(made);
        PyTuple_SET_ITEM(traced, i, made);
        if (!made) {
            Py_CLEAR(traced);
        }
    }
    return traced;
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
    return (PyObject *)gntr_value_of_number(self, gntr_record_number(self, number), dtype);
}

// (number, position)
static PyObject *add_parameter(gntr_trace *self, PyObject *arguments) {
    PyObject *object = NULL;
    Py_ssize_t position = 0;
    gntr_number number;
    if (!PyArg_ParseTuple(arguments, "On", &object, &position) || !read_number(object, &number)) {
        return NULL;
    }
    gntr_value *value =
        gntr_value_of_number(self, gntr_record_parameter(self, number, position), number.dtype);
    if (value) {
        value->is_weak = number.is_weak || PyBool_Check(object);
        value->position = (int)position;
    }
    return (PyObject *)value;
}

static PyObject *append_numbers(gntr_trace *self, PyObject *const *numbers, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        gntr_number number;
        if (!read_number(numbers[i], &number) || !gntr_append_number(self, number)) {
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

// (detail, dtype, shape, operands[, order, whether it is a check, sweeps]). A node that is lowered
// to several makes so many more sweeps, over its own elements and its last operand's.
static PyObject *add_other(gntr_trace *self, PyObject *arguments) {
    PyObject *detail = NULL;
    gn_view view;
    view.dtype = GN_FLOAT64;
    PyObject *shape = NULL;
    PyObject *given = NULL;
    PyObject *given_order = Py_None;
    int is_check = false;
    int sweeps = 0;
    if (!PyArg_ParseTuple(arguments, "OO&OO!|Opi", &detail, gnpy_dtype_converter, &view.dtype,
                          &shape, &PyTuple_Type, &given, &given_order, &is_check, &sweeps)) {
        return NULL;
    }
    gn_axis_order order;
    view.rank = gnpy_parse_integers(shape, view.shape);
    const bool ok = view.rank >= 0 && gntr_parse_order(given_order, view.rank, &order);
    const int64_t number = ok ? gntr_number_detail(self, detail) : -1;
    gntr_value *operands[GNTR_MAX_OPERANDS];
    const int count = number < 0 ? -1 : read_operands(self, given, operands);
    if (count < 0) {
        return NULL;
    }
    gntr_node node;
    gntr_node_begin(&node, GNTR_OTHER, &view, count, number);
    for (int i = 0; i < count; i++) {
        gntr_node_add(&node, operands[i]->node);
        gntr_tally_operand(self, &operands[i]->view);
    }
    for (int i = 0; count && i < sweeps; i++) {
        gntr_tally_operand(self, &view);
        gntr_tally_operand(self, &operands[count - 1]->view);
    }
    self->tally.sweeps += sweeps;
    self->tally.passes += sweeps;
    self->tally.checks += is_check;
    gntr_value *value = gntr_value_new(self, gntr_record(self, &node), &view, &order);
    if (value) {
        value->memory.refuses_writes = count == 0 && !self->has_segments;
    }
    return (PyObject *)value;
}

static PyObject *get_numbers(PyObject *object, void *Py_UNUSED(closure)) {
    const gntr_trace *self = (gntr_trace *)object;
    PyObject *numbers =
        PyArray_SimpleNew(1, (npy_intp[]){gntr_number_count(&self->numbers)}, NPY_UINT64);
    if (numbers) {
        gntr_gather_numbers(&self->numbers, NULL, PyArray_DATA((PyArrayObject *)numbers));
    }
    return numbers;
}

static PyObject *get_number_count(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(gntr_number_count(&((gntr_trace *)self)->numbers));
}

#define METHOD(name, function, flags) {name, (PyCFunction)(void (*)(void))(function), flags, NULL}

static PyMethodDef methods[] = {
    METHOD("__enter__", open_trace, METH_NOARGS),
    METHOD("__exit__", close_trace, METH_FASTCALL),
    METHOD("array", add_array, METH_VARARGS),
    METHOD("arguments", add_arguments, METH_O),
    METHOD("scalar", add_scalar, METH_VARARGS),
    METHOD("parameter", add_parameter, METH_VARARGS),
    METHOD("append_numbers", append_numbers, METH_FASTCALL),
    METHOD("elementwise", add_elementwise, METH_VARARGS),
    METHOD("add", add_other, METH_VARARGS),
    METHOD("key", gntr_trace_key, METH_FASTCALL),
    METHOD("run", gntr_trace_run, METH_FASTCALL),
    METHOD("foresee", gntr_trace_foresee, METH_FASTCALL),
    METHOD("run_program", gntr_trace_run_program, METH_FASTCALL),
    METHOD("is_only", gntr_trace_is_only, METH_O),
    METHOD("step", gntr_trace_step, METH_O),
    METHOD("flush", gntr_trace_flush, METH_NOARGS),
    METHOD("freeze", gntr_trace_freeze, METH_O),
    METHOD("finish", gntr_trace_finish, METH_NOARGS),
    METHOD("give_up", gntr_trace_give_up, METH_NOARGS),
    METHOD("check_room", gntr_trace_check_room, METH_O),
    METHOD("choose_device", gntr_trace_choose_device, METH_NOARGS),
    METHOD("pin", gntr_trace_pin, METH_O),
    METHOD("launch", gntr_trace_launch, METH_VARARGS),
    METHOD("count_in", gntr_trace_count_in, METH_VARARGS),
    METHOD("place", gntr_trace_place, METH_O),
    METHOD("deliver", gntr_trace_deliver, METH_VARARGS),
    METHOD("goes_to_gpu", gntr_trace_goes_to_gpu, METH_O),
    METHOD("lend_on_gpu", gntr_trace_lend_on_gpu, METH_VARARGS),
    METHOD("fourier", gntr_trace_fourier, METH_VARARGS),
    METHOD("take_from_gpu", gntr_trace_take_from_gpu, METH_VARARGS),
    METHOD("forget", gntr_trace_forget, METH_NOARGS),
    {NULL, NULL, 0, NULL},
};

static PyObject *get_is_open(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(((gntr_trace *)self)->token != NULL);
}

static PyGetSetDef properties[] = {
    {"is_open", get_is_open, NULL, NULL, NULL},
    {"is_here", get_is_here, NULL, NULL, NULL},
    {"numbers", get_numbers, NULL, NULL, NULL},
    {"number_count", get_number_count, NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMemberDef members[] = {
    {"name", T_OBJECT, offsetof(gntr_trace, name), READONLY, NULL},
    {"fastmath", T_BOOL, offsetof(gntr_trace, fastmath), READONLY, NULL},
    {"copied_bytes", T_DOUBLE, offsetof(gntr_trace, copied_bytes), READONLY, NULL},
    {"arrays", T_OBJECT, offsetof(gntr_trace, arrays), READONLY, NULL},
    {"outer", T_OBJECT, offsetof(gntr_trace, outer), READONLY, NULL},
    {"captured", T_OBJECT, offsetof(gntr_trace, captured), 0, NULL},
    {"symbols", T_OBJECT, offsetof(gntr_trace, symbols), 0, NULL},
    {"handovers", T_OBJECT, offsetof(gntr_trace, handovers), 0, NULL},
    {"observer", T_OBJECT, offsetof(gntr_trace, observer), 0, NULL},
    {"bar", T_OBJECT, offsetof(gntr_trace, bar), 0, NULL},
    {"left_behind", T_OBJECT, offsetof(gntr_trace, left_behind), 0, NULL},
    {"stores", T_OBJECT, offsetof(gntr_trace, stores), READONLY, NULL},
    {"opener", T_ULONG, offsetof(gntr_trace, opener), READONLY, NULL},
    {"is_interrupted", T_BOOL, offsetof(gntr_trace, is_interrupted), 0, NULL},
    {"has_left_gpu", T_BOOL, offsetof(gntr_trace, has_left_gpu), 0, NULL},
    {"homes", T_OBJECT, offsetof(gntr_trace, homes), READONLY, NULL},
    {"segment", T_LONGLONG, offsetof(gntr_trace, segment), READONLY, NULL},
    {"resident_on", T_INT, offsetof(gntr_trace, resident_on), READONLY, NULL},
    {"has_segments", T_BOOL, offsetof(gntr_trace, has_segments), READONLY, NULL},
    {"is_strict", T_BOOL, offsetof(gntr_trace, is_strict), READONLY, NULL},
    {"is_plain", T_BOOL, offsetof(gntr_trace, is_plain), READONLY, NULL},
    {"is_direct", T_BOOL, offsetof(gntr_trace, is_direct), READONLY, NULL},
    {"is_busy", T_BOOL, offsetof(gntr_trace, is_busy), READONLY, NULL},
    {"has_shown_symbols", T_BOOL, offsetof(gntr_trace, has_shown_symbols), 0, NULL},
    {"fetched", T_LONGLONG, offsetof(gntr_trace, fetched), READONLY, NULL},
    {"is_handing", T_BOOL, offsetof(gntr_trace, is_handing), 0, NULL},
    {"may_write", T_BOOL, offsetof(gntr_trace, may_write), 0, NULL},
    {"last_device", T_INT, offsetof(gntr_trace, last_device), READONLY, NULL},
    {"is_one_step", T_BOOL, offsetof(gntr_trace, is_one_step), 0, NULL},
    {"is_dry", T_BOOL, offsetof(gntr_trace, is_dry), 0, NULL},
    {NULL, 0, 0, 0, NULL},
};

PyTypeObject gntr_trace_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Trace",
    .tp_basicsize = sizeof(gntr_trace),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = construct,
    .tp_dealloc = deallocate,
    .tp_methods = methods,
    .tp_getset = properties,
    .tp_members = members,
};
