// _core.Array: the operators, ufuncs, indexing and attributes that traced values and DeviceArrays
// share. Whatever is not done here goes to a method of their Python classes.
#include "array/direct.h"
#include "array/eager.h"
#include "array/elementwise.h"
#include "array/selection.h"
#include "array/types.h"
#include "array/write.h"
#include "python/device_array.h"
#include "python/dtype.h"
#include "python/hooks.h"
#include "python/ndarray.h"
#include "session/materialise.h"
#include "session/rounds.h"
#include "session/segment.h"
#include "session/trace.h"

_Static_assert(offsetof(gntr_value, view) == offsetof(gnpy_device_array, view),
               "both kinds of array begin with their view");

static const gn_view *view_of(PyObject *array) {
    return &((gntr_value *)array)->view;
}

// NumPy's ufunc of that name, which is looked up on first use.
typedef struct {
    const char *text;
    PyObject *name;
    PyObject *ufunc;
} named_ufunc;

static bool look_up(named_ufunc *named) {
    if (!named->ufunc) {
        PyObject *numpy = gnpy_hook(GNPY_NUMPY);
        named->name = numpy ? PyUnicode_InternFromString(named->text) : NULL;
        named->ufunc = named->name ? PyObject_GetAttr(numpy, named->name) : NULL;
    }
    return named->ufunc != NULL;
}

static PyObject *first_value(PyObject *const *operands, int count) {
    if (gntr_is_value(operands[0])) {
        return operands[0];
    }
    return count == 2 && gntr_is_value(operands[1]) ? operands[1] : NULL;
}

static PyObject *first_selection(PyObject *const *operands, int count) {
    if (gntr_is_selection(operands[0])) {
        return operands[0];
    }
    return count == 2 && gntr_is_selection(operands[1]) ? operands[1] : NULL;
}

typedef enum {
    RECORDED,
    DIRECT,  // NumPy does it at once
    FOREIGN, // it belongs to another thread or call, which Python sorts out
    FAILED,
} treatment;

static treatment treatment_in(gntr_trace *trace) {
    if (trace != gntr_current()) {
        return !trace->session.token && gntr_has_segments(trace) ? DIRECT : FOREIGN;
    }
    if (!trace->session.rounds.is_direct && !gntr_step(trace, 0)) {
        return FAILED;
    }
    return trace->session.rounds.is_direct ? DIRECT : RECORDED;
}

// A scalar is never changed in place.
static PyObject *record(PyObject *ufunc, PyObject *const *operands, int count, PyObject *target) {
    gntr_trace *trace = ((gntr_value *)first_value(operands, count))->trace;
    const treatment how = treatment_in(trace);
    if (how == DIRECT) {
        return gntr_direct_ufunc(ufunc, operands, count, target);
    }
    if (how != RECORDED || (target && !gntr_is_value(target))) {
        return NULL;
    }
    gntr_value *result = gntr_record_ufunc(trace, ufunc, operands, count);
    if (!result || !target || ((gntr_value *)target)->is_scalar) {
        return (PyObject *)result;
    }
    const gn_dtype dtype = view_of(target)->dtype;
    const bool written = (result->view.dtype == dtype ||
                          gnpy_can_cast(result->view.dtype, dtype, NPY_SAME_KIND_CASTING)) &&
                         gntr_write((gntr_value *)target, NULL, result, true);
    Py_DECREF(result);
    return written ? Py_NewRef(target) : NULL;
}

// NULL with no exception if it is for Python.
static PyObject *apply(named_ufunc *named, PyObject *const *operands, int count, PyObject *target) {
    if (!look_up(named)) {
        return NULL;
    }
    if (first_selection(operands, count)) {
        return target || first_value(operands, count)
                   ? NULL
                   : gntr_map_selections(named->ufunc, operands, count);
    }
    return first_value(operands, count)
               ? record(named->ufunc, operands, count, target)
               : gntr_eager_ufunc(named->ufunc, named->name, operands, count, target);
}

// `b` is NULL for a unary operator.
static PyObject *operate_in_python(named_ufunc *named, PyObject *a, PyObject *b, bool in_place) {
    if (PyErr_Occurred() || !look_up(named)) {
        return NULL;
    }
    if (in_place) {
        return PyObject_CallMethod(a, "_operate_in_place", "OO", named->ufunc, b);
    }
    PyObject *self = first_selection((PyObject *[]){a, b}, b ? 2 : 1);
    self = self ? self : first_value((PyObject *[]){a, b}, b ? 2 : 1);
    if (!self) {
        self = gnpy_is_device_array(a) ? a : b;
    }
    return PyObject_CallMethod(self, "_operate", b ? "OOO" : "OO", named->ufunc, a, b);
}

static PyObject *operate(named_ufunc *named, PyObject *a, PyObject *b, bool in_place) {
    PyObject *result = apply(named, (PyObject *[]){a, b}, b ? 2 : 1, in_place ? a : NULL);
    return result ? result : operate_in_python(named, a, b, in_place);
}

// NumPy's operator has shortcuts for these exponents, which round differently from its ufunc.
static named_ufunc *shortcut_for(PyObject *base, PyObject *exponent) {
    static named_ufunc square = {.text = "square"};
    static named_ufunc root = {.text = "sqrt"};
    static named_ufunc reciprocal = {.text = "reciprocal"};
    const bool is_int = PyLong_CheckExact(exponent);
    base = gntr_is_selection(base) ? (PyObject *)gntr_selected(base) : base;
    if (!base || (!is_int && !PyFloat_CheckExact(exponent))) {
        return NULL;
    }
    int overflow = 0;
    const double power = is_int ? (double)PyLong_AsLongAndOverflow(exponent, &overflow)
                                : PyFloat_AS_DOUBLE(exponent);
    const bool of_floats = gn_is_float(view_of(base)->dtype) && !overflow;
    if (power == 2 && (is_int || of_floats)) {
        return &square;
    }
    if (of_floats && power == 0.5) {
        return &root;
    }
    return of_floats && power == -1 ? &reciprocal : NULL;
}

static PyObject *raise_to(PyObject *base, PyObject *exponent, PyObject *modulus, bool in_place) {
    static named_ufunc power = {.text = "power"};
    if (modulus != Py_None) {
        Py_RETURN_NOTIMPLEMENTED;
    }
    named_ufunc *shortcut = shortcut_for(base, exponent);
    if (!shortcut) {
        return operate(&power, base, exponent, in_place);
    }
    PyObject *result = apply(shortcut, &base, 1, in_place ? base : NULL);
    return result ? result : operate_in_python(&power, base, exponent, in_place);
}

static PyObject *power_slot(PyObject *base, PyObject *exponent, PyObject *modulus) {
    return raise_to(base, exponent, modulus, false);
}

static PyObject *inplace_power_slot(PyObject *base, PyObject *exponent, PyObject *modulus) {
    return raise_to(base, exponent, modulus, true);
}

// Python's name for the slot, and NumPy's for the ufunc.
#define UNARY_OPERATORS(X)                                                                         \
    X(negative, negative) X(positive, positive) X(absolute, absolute) X(invert, invert)
#define BINARY_OPERATORS(X)                                                                        \
    X(add, add)                                                                                    \
    X(subtract, subtract)                                                                          \
    X(multiply, multiply)                                                                          \
    X(true_divide, divide)                                                                         \
    X(floor_divide, floor_divide)                                                                  \
    X(remainder, remainder)                                                                        \
    X(lshift, left_shift)                                                                          \
    X(rshift, right_shift)                                                                         \
    X(and, bitwise_and)                                                                            \
    X(or, bitwise_or)                                                                              \
    X(xor, bitwise_xor)

#define DEFINE_UNARY(slot, ufunc)                                                                  \
    static PyObject *slot##_slot(PyObject *a) {                                                    \
        static named_ufunc named = {.text = #ufunc};                                               \
        return operate(&named, a, NULL, false);                                                    \
    }
#define DEFINE_BINARY(slot, ufunc)                                                                 \
    static named_ufunc slot##_ufunc = {.text = #ufunc};                                            \
    static PyObject *slot##_slot(PyObject *a, PyObject *b) {                                       \
        return operate(&slot##_ufunc, a, b, false);                                                \
    }                                                                                              \
    static PyObject *inplace_##slot##_slot(PyObject *a, PyObject *b) {                             \
        return operate(&slot##_ufunc, a, b, true);                                                 \
    }
UNARY_OPERATORS(DEFINE_UNARY)
BINARY_OPERATORS(DEFINE_BINARY)

static PyObject *divmod_slot(PyObject *a, PyObject *b) {
    static named_ufunc named = {.text = "divmod"};
    return operate_in_python(&named, a, b, false);
}

static PyObject *compare(PyObject *self, PyObject *other, int how) {
    static named_ufunc comparisons[] = {
        [Py_LT] = {.text = "less"},    [Py_LE] = {.text = "less_equal"},
        [Py_EQ] = {.text = "equal"},   [Py_NE] = {.text = "not_equal"},
        [Py_GT] = {.text = "greater"}, [Py_GE] = {.text = "greater_equal"},
    };
    return operate(&comparisons[how], self, other, false);
}

static PyObject *call_plain_ufunc(PyObject *ufunc, PyObject *const *operands, int count) {
    if (first_value(operands, count)) {
        return record(ufunc, operands, count, NULL);
    }
    PyObject *name = PyObject_GetAttrString(ufunc, "__name__");
    PyObject *result = name ? gntr_eager_ufunc(ufunc, name, operands, count, NULL) : NULL;
    Py_XDECREF(name);
    return result;
}

// (ufunc, method, *inputs, **keywords)
static PyObject *array_ufunc(PyObject *self, PyObject *const *argument, Py_ssize_t count,
                             PyObject *keywords) {
    const bool is_plain = (count == 3 || count == 4) &&
                          (!keywords || !PyTuple_GET_SIZE(keywords)) &&
                          PyUnicode_Check(argument[1]) &&
                          PyUnicode_CompareWithASCIIString(argument[1], "__call__") == 0;
    PyObject *result =
        is_plain ? call_plain_ufunc(argument[0], argument + 2, (int)count - 2) : NULL;
    if (result || PyErr_Occurred()) {
        return result;
    }
    PyObject *method = PyObject_GetAttrString(self, "_call_ufunc");
    result = method ? PyObject_Vectorcall(method, argument, (size_t)count, keywords) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *part_of(gntr_value *value, const gntr_indexed *part) {
    if (part->is_element) {
        PyObject *known = value->is_scalar ? NULL : gntr_element_at_hand(value, part->offset);
        return known || PyErr_Occurred()
                   ? known
                   : (PyObject *)gntr_value_element(value, part->offset, part->moves);
    }
    gntr_value *view = gntr_value_view(value, part->offset, &part->view);
    if (view) {
        view->moves |= part->moves;
    }
    return (PyObject *)view;
}

static bool find_part(gntr_value *value, PyObject *key, gntr_indexed *part) {
    const bool found = gntr_index(&value->view, key, part);
    part->moves = found && gntr_view_moves(value->trace, part->offset, &part->view);
    return found;
}

static PyObject *subscript_value(gntr_value *value, PyObject *key) {
    treatment how = treatment_in(value->trace);
    gntr_indexed part;
    if (how == DIRECT && gntr_is_unwritten_on_gpu(value) && gntr_index(&value->view, key, &part) &&
        part.view.rank > 0) {
        part.moves = false;
        return part_of(value, &part);
    }
    if (how == DIRECT) {
        PyObject *real = gntr_direct_subscript(value, key);
        if (real || PyErr_Occurred() || value->trace->session.rounds.is_direct ||
            !value->trace->session.token) {
            return real;
        }
        how = RECORDED;
    }
    if (how != RECORDED) {
        return NULL;
    }
    return find_part(value, key, &part) ? part_of(value, &part) : gntr_select(value, key);
}

static PyObject *subscript(PyObject *self, PyObject *key) {
    gntr_indexed part;
    PyObject *found = NULL;
    if (gntr_is_value(self)) {
        found = subscript_value((gntr_value *)self, key);
    } else if (gntr_index(view_of(self), key, &part)) {
        found = gntr_eager_part(self, &part);
    }
    return found || PyErr_Occurred() ? found : PyObject_CallMethod(self, "_subscript", "(O)", key);
}

static PyObject *assign_to_value(gntr_value *target, PyObject *key, PyObject *given) {
    const treatment how = treatment_in(target->trace);
    if (how == DIRECT) {
        return gntr_direct_assign(target, key, given);
    }
    gntr_indexed part;
    const bool done = how == RECORDED &&
                      (find_part(target, key, &part) ? gntr_assign(target, &part, given)
                                                     : gntr_assign_selection(target, key, given));
    return done ? Py_NewRef(Py_None) : NULL;
}

static int assign(PyObject *self, PyObject *key, PyObject *value) {
    if (!value) {
        PyErr_SetString(PyExc_ValueError, "cannot delete array elements");
        return -1;
    }
    gntr_indexed part;
    PyObject *done = NULL;
    if (gntr_is_value(self)) {
        done = assign_to_value((gntr_value *)self, key, value);
    } else if (gntr_index(view_of(self), key, &part)) {
        done = gntr_eager_assign(self, &part, value);
    }
    if (!done && !PyErr_Occurred()) {
        done = PyObject_CallMethod(self, "_assign", "OO", key, value);
    }
    return gnpy_went_well(done) ? 0 : -1;
}

static Py_ssize_t length(PyObject *self) {
    if (view_of(self)->rank == 0) {
        PyErr_SetString(PyExc_TypeError, "len() of unsized object");
        return -1;
    }
    return view_of(self)->shape[0];
}

static PyObject *get_transposed(PyObject *self, void *Py_UNUSED(closure)) {
    const gn_view *view = view_of(self);
    gntr_indexed part;
    part.offset = 0;
    part.is_element = gntr_is_value(self) && ((gntr_value *)self)->is_scalar;
    part.moves = false;
    part.view.rank = view->rank;
    for (int axis = 0; axis < view->rank; axis++) {
        part.view.shape[axis] = view->shape[view->rank - 1 - axis];
        part.view.stride[axis] = view->stride[view->rank - 1 - axis];
    }
    if (!gntr_is_value(self)) {
        return gntr_eager_part(self, &part);
    }
    gntr_value *value = (gntr_value *)self;
    return value->trace == gntr_current() ? part_of(value, &part)
                                          : PyObject_CallMethod(self, "transpose", NULL);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return gnpy_shape_tuple(view_of(self));
}

static PyObject *get_strides(PyObject *self, void *Py_UNUSED(closure)) {
    return PyArray_IntTupleFromIntp(view_of(self)->rank, view_of(self)->stride);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return (PyObject *)gnpy_descriptor(view_of(self)->dtype);
}

static PyObject *get_ndim(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(view_of(self)->rank);
}

static PyObject *get_size(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(gn_view_size(view_of(self)));
}

static PyObject *get_itemsize(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(gn_dtype_size(view_of(self)->dtype));
}

static PyObject *get_nbytes(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(gn_view_bytes(view_of(self)));
}

// That in which a ufunc of this array alone lays out its result.
static PyObject *get_order(PyObject *self, void *Py_UNUSED(closure)) {
    const gn_view *view = view_of(self);
    gn_axis_order order;
    gn_own_order(view, &order);
    int64_t axes[GN_MAX_RANK];
    for (int place = 0; place < view->rank; place++) {
        axes[place] = order.axis[place];
    }
    return PyArray_IntTupleFromIntp(view->rank, axes);
}

static PyGetSetDef properties[] = {
    {"_order", get_order, NULL, NULL, NULL},
    {"shape", get_shape, NULL, "The length of each axis.", NULL},
    {"strides", get_strides, NULL, "The bytes from one element to the next along each axis.", NULL},
    {"dtype", get_dtype, NULL, "The NumPy dtype of the elements.", NULL},
    {"ndim", get_ndim, NULL, "The number of axes.", NULL},
    {"size", get_size, NULL, "The number of elements.", NULL},
    {"itemsize", get_itemsize, NULL, "The bytes in one element.", NULL},
    {"nbytes", get_nbytes, NULL, "The bytes in all elements.", NULL},
    {"T", get_transposed, NULL, "A view with the axes reversed.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMethodDef methods[] = {
    {"__array_ufunc__", (PyCFunction)(void (*)(void))array_ufunc, METH_FASTCALL | METH_KEYWORDS,
     NULL},
    {NULL, NULL, 0, NULL},
};

#define LIST_UNARY(slot, ufunc) .nb_##slot = slot##_slot,
#define LIST_BINARY(slot, ufunc)                                                                   \
    .nb_##slot = slot##_slot, .nb_inplace_##slot = inplace_##slot##_slot,
static PyNumberMethods number_methods = {.nb_power = power_slot,
                                         .nb_inplace_power = inplace_power_slot,
                                         .nb_divmod = divmod_slot,
                                         UNARY_OPERATORS(LIST_UNARY) BINARY_OPERATORS(LIST_BINARY)};

static PyMappingMethods mapping_methods = {length, subscript, assign};

PyTypeObject gntr_array_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Array",
    .tp_basicsize = offsetof(gntr_value, offset),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_richcompare = compare,
    .tp_as_number = &number_methods,
    .tp_as_mapping = &mapping_methods,
    .tp_getset = properties,
    .tp_methods = methods,
};
