#include "convert/operators.h"

#include "convert/callees.h"
#include "convert/iteration.h"
#include "convert/steps.h"
#include "python/hooks.h"

PyObject *gncv_operator_named(const char *name) {
    PyObject *module = gnpy_hook(GNPY_OPERATOR);
    return module ? PyObject_GetAttrString(module, name) : NULL;
}

// The names are Python's, without their underscores.
typedef struct operation {
    const char *names[2]; // its own, and the reflected one
    const char *symbol;
    struct operation *plain; // that an in-place one falls back on; or NULL
    bool compares;
    PyObject *function;
    PyObject *special[2];
} operation;

static bool look_up(operation *op) {
    if (op->function) {
        return true;
    }
    for (int i = 0; i < 2; i++) {
        op->special[i] = PyUnicode_FromFormat("__%s__", op->names[i]);
        if (!op->special[i]) {
            return false;
        }
        PyUnicode_InternInPlace(&op->special[i]);
    }
    op->function = !op->plain || look_up(op->plain)
                       ? gncv_operator_named(PyUnicode_AsUTF8(op->special[0]))
                       : NULL;
    return op->function != NULL;
}

// NULL with no exception if it has none, or if that declines.
static PyObject *attempt(PyObject *name, PyObject *self, PyObject *other) {
    PyObject *special = gncv_special(self, name);
    PyObject *result =
        special ? gncv_invoke_special(special, (PyObject *[]){self, other}, 2) : NULL;
    if (result == Py_NotImplemented) {
        Py_CLEAR(result);
    }
    return result;
}

// As Python does it, with the classes' methods converted.
static PyObject *dispatch(const operation *op, PyObject *a, PyObject *b) {
    PyObject *result = op->plain ? attempt(op->special[0], a, b) : NULL;
    const operation *plain = op->plain ? op->plain : op;
    PyObject *reflected = plain->special[1];
    const bool differ = Py_TYPE(a) != Py_TYPE(b);
    const bool goes_first =
        differ && PyObject_TypeCheck(b, Py_TYPE(a)) &&
        (op->compares || gncv_special(a, reflected) != gncv_special(b, reflected));
    for (int turn = !goes_first; !result && !PyErr_Occurred() && turn < 3 - goes_first; turn++) {
        if (turn == 1) {
            const bool is_left_to_python = gncv_kind_of(a) != GNCV_OBJECT && !gncv_is_number(a);
            result = is_left_to_python ? NULL : attempt(plain->special[0], a, b);
        } else if (differ || op->compares) {
            result = attempt(reflected, b, a);
        }
    }
    if (result || PyErr_Occurred()) {
        return result;
    }
    if (op->compares && op->symbol[0] != '<' && op->symbol[0] != '>') {
        return PyBool_FromLong((a == b) == (op->symbol[0] == '='));
    }
    return PyErr_Format(PyExc_TypeError,
                        op->compares ? "'%s' not supported between instances of '%s' and '%s'"
                                     : "unsupported operand type(s) for %s: '%s' and '%s'",
                        op->symbol, Py_TYPE(a)->tp_name, Py_TYPE(b)->tp_name);
}

// NumPy leaves an operator to an object that opts out of ufuncs, or that knows nothing of them and
// has a priority, as a sparse matrix does. Otherwise it may make an array of it.
static bool is_left_to(PyObject *thing) {
    PyObject *ufunc = gncv_special(thing, GNCV_NAME("__array_ufunc__"));
    PyObject *priority = gncv_special(thing, GNCV_NAME("__array_priority__"));
    return ufunc ? ufunc == Py_None
                 : priority && PyFloat_CheckExact(priority) && PyFloat_AS_DOUBLE(priority) > 0;
}

static int is_for_converted_method(const operation *op, PyObject *a, PyObject *b) {
    const operation *plain = op->plain ? op->plain : op;
    const gncv_kind kind = gncv_kind_of(a);
    if (kind == GNCV_OBJECT) {
        PyObject *in_place = op->plain ? gncv_special(a, op->special[0]) : NULL;
        return gncv_is_converted(in_place ? in_place : gncv_special(a, plain->special[0]));
    }
    const bool is_numpys = gncv_is_array(kind) || PyArray_IsScalar(a, Generic);
    const bool declines = is_numpys ? !op->plain && is_left_to(b) : gncv_is_number(a);
    return declines ? gncv_is_converted(gncv_special(b, plain->special[1])) : false;
}

static PyObject *operate(operation *op, PyObject *a, PyObject *b);

static PyObject *on_objects(gntr_trace *trace, operation *op, PyObject *a, PyObject *b) {
    const bool is_written = op->plain && gncv_kind_of(a) == GNCV_OBJECT;
    PyObject *borrowed = is_written ? NULL : gncv_with_borrowed((PyObject *[]){a, b}, 2);
    if (borrowed || PyErr_Occurred()) {
        PyObject *result =
            borrowed ? operate(op, PyTuple_GET_ITEM(borrowed, 0), PyTuple_GET_ITEM(borrowed, 1))
                     : NULL;
        Py_XDECREF(borrowed);
        return result;
    }
    const int is_converted = is_for_converted_method(op, a, b);
    if (is_converted) {
        return is_converted > 0 ? dispatch(op, a, b) : NULL;
    }
    const bool is_identity = op->compares && (gncv_is_plain(a) || gncv_is_faceless(a)) &&
                             (gncv_is_plain(b) || gncv_is_faceless(b));
    return gncv_call_other(is_identity ? NULL : trace, &gncv_unknown, op->function,
                           (PyObject *[]){a, b}, 2, NULL);
}

static PyObject *when_fit(gntr_trace *trace, PyObject *function, PyObject *a, PyObject *b,
                          gncv_use use) {
    PyObject *first = gncv_fit_for(trace, a, use);
    PyObject *second = first ? gncv_fit_for(trace, b, use) : NULL;
    PyObject *result =
        second ? PyObject_Vectorcall(function, (PyObject *[]){first, second}, 2, NULL) : NULL;
    Py_XDECREF(first);
    Py_XDECREF(second);
    return result;
}

static PyObject *on_plain_things(gntr_trace *trace, const operation *op, PyObject *a, PyObject *b) {
    PyObject *const both[] = {a, b};
    const gncv_kind first = gncv_kind_of(a);
    const gncv_kind second = gncv_kind_of(b);
    // NumPy's float64 is a float, so Python's complex takes it, and gives a number with no dtype.
    if (PyComplex_CheckExact(a) && gntr_is_value(b) && ((gntr_value *)b)->is_scalar &&
        ((gntr_value *)b)->view.dtype == GN_FLOAT64 && !trace->session.symbols) {
        return when_fit(trace, op->function, a, b, GNCV_HASHED);
    }
    const bool repeats = op->symbol[0] == '*' && !op->symbol[1] && first == GNCV_CONTAINER &&
                         gntr_is_value(b) && ((gntr_value *)b)->is_scalar;
    const bool is_numpys = gncv_is_array(first) || gncv_is_array(second) ||
                           PyArray_IsScalar(a, Generic) || PyArray_IsScalar(b, Generic);
    if (is_numpys && !repeats) {
        const bool writes = op->plain && gncv_is_array(first);
        return gncv_step(trace, op->function, both, 2, writes ? GNCV_TARGET : GNCV_OPERAND,
                         (writes ? GNCV_WRITES : 0) |
                             (op->symbol[0] == '@' ? GNCV_ACCUMULATES : 0));
    }
    return op->compares ? when_fit(trace, op->function, a, b, GNCV_COMPARED)
                        : PyObject_Vectorcall(op->function, both, 2, NULL);
}

static PyObject *operate(operation *op, PyObject *a, PyObject *b) {
    gntr_trace *trace = gntr_converted();
    PyObject *const both[] = {a, b};
    if (!look_up(op)) {
        return NULL;
    }
    const gncv_kind first = trace ? gncv_kind_of(a) : GNCV_ATOM;
    const gncv_kind second = trace ? gncv_kind_of(b) : GNCV_ATOM;
    if (first <= GNCV_QUIET && second <= GNCV_QUIET) {
        return PyObject_Vectorcall(op->function, both, 2, NULL);
    }
    PyObject *in_place =
        op->plain && first == GNCV_CONTAINER ? gncv_special(a, op->special[0]) : NULL;
    if (in_place && !gncv_is_array(second)) {
        return dispatch(op, a, b);
    }
    if (op->symbol[0] == '%' && (PyUnicode_CheckExact(a) || PyBytes_CheckExact(a))) {
        return when_fit(trace, op->function, a, b, GNCV_PRINTED);
    }
    if (first == GNCV_OBJECT || second == GNCV_OBJECT) {
        return on_objects(trace, op, a, b);
    }
    return on_plain_things(trace, op, a, b);
}

static inline bool is_ready(PyObject *thing) {
    return gncv_is_number(thing) || (gntr_is_value(thing) && !((gntr_value *)thing)->outcome &&
                                     ((gntr_value *)thing)->trace == gntr_innermost);
}

static PyObject *power(PyObject *a, PyObject *b) {
    return PyNumber_Power(a, b, Py_None);
}

static PyObject *power_in_place(PyObject *a, PyObject *b) {
    return PyNumber_InPlacePower(a, b, Py_None);
}

// The name, the symbol and C's functions.
#define BINARY_OPERATORS(X)                                                                        \
    X(add, "+", nb_add, PyNumber_InPlaceAdd)                                                       \
    X(sub, "-", nb_subtract, PyNumber_InPlaceSubtract)                                             \
    X(mul, "*", nb_multiply, PyNumber_InPlaceMultiply)                                             \
    X(truediv, "/", PyNumber_TrueDivide, PyNumber_InPlaceTrueDivide)                               \
    X(floordiv, "//", PyNumber_FloorDivide, PyNumber_InPlaceFloorDivide)                           \
    X(mod, "%", PyNumber_Remainder, PyNumber_InPlaceRemainder)                                     \
    X(pow, "**", power, power_in_place)                                                            \
    X(matmul, "@", PyNumber_MatrixMultiply, PyNumber_InPlaceMatrixMultiply)                        \
    X(lshift, "<<", PyNumber_Lshift, PyNumber_InPlaceLshift)                                       \
    X(rshift, ">>", PyNumber_Rshift, PyNumber_InPlaceRshift)                                       \
    X(and, "&", PyNumber_And, PyNumber_InPlaceAnd)                                                 \
    X(or, "|", PyNumber_Or, PyNumber_InPlaceOr)                                                    \
    X(xor, "^", PyNumber_Xor, PyNumber_InPlaceXor)
#define COMPARISONS(X)                                                                             \
    X(lt, gt, "<", Py_LT)                                                                          \
    X(le, ge, "<=", Py_LE)                                                                         \
    X(gt, lt, ">", Py_GT) X(ge, le, ">=", Py_GE) X(eq, eq, "==", Py_EQ) X(ne, ne, "!=", Py_NE)

// Python's own dispatch would take as long as the rest of a hook.
#define BY_SLOT(slot, otherwise)                                                                   \
    static inline PyObject *slot(PyObject *a, PyObject *b) {                                       \
        return Py_TYPE(a) == Py_TYPE(b) && gncv_is_number(a)                                       \
                   ? Py_TYPE(a)->tp_as_number->slot(a, b)                                          \
                   : otherwise(a, b);                                                              \
    }
BY_SLOT(nb_add, PyNumber_Add)
BY_SLOT(nb_subtract, PyNumber_Subtract)
BY_SLOT(nb_multiply, PyNumber_Multiply)

#define DEFINE_HOOK(name, quick)                                                                   \
    static PyObject *name##_hook(PyObject *Py_UNUSED(module), PyObject *const *argument,           \
                                 Py_ssize_t count) {                                               \
        if (!gnpy_expect_arguments(count, 2)) {                                                    \
            return NULL;                                                                           \
        }                                                                                          \
        PyObject *a = argument[0];                                                                 \
        PyObject *b = argument[1];                                                                 \
        return is_ready(a) && is_ready(b) ? (quick) : operate(&name##_operator, a, b);             \
    }
#define DEFINE_BINARY(name, text, function, in_place)                                              \
    static operation name##_operator = {.names = {#name, "r" #name}, .symbol = (text)};            \
    static operation i##name##_operator = {                                                        \
        .names = {"i" #name, ""}, .symbol = text "=", .plain = &name##_operator};                  \
    DEFINE_HOOK(name, function(a, b))                                                              \
    DEFINE_HOOK(i##name, gncv_is_number(a) ? function(a, b) : in_place(a, b))
#define DEFINE_COMPARISON(name, reflected, text, how)                                              \
    static operation name##_operator = {                                                           \
        .names = {#name, #reflected}, .symbol = (text), .compares = true};                         \
    DEFINE_HOOK(name, Py_TYPE(a) == Py_TYPE(b) ? Py_TYPE(a)->tp_richcompare(a, b, how)             \
                                               : PyObject_RichCompare(a, b, how))
BINARY_OPERATORS(DEFINE_BINARY)
COMPARISONS(DEFINE_COMPARISON)

static PyObject *operate_alone(PyObject *function, PyObject *name, PyObject *thing) {
    gntr_trace *trace = gntr_converted();
    const gncv_kind kind = trace ? gncv_kind_of(thing) : GNCV_ATOM;
    PyObject *special = kind == GNCV_OBJECT ? gncv_special(thing, name) : NULL;
    if (!function || special) {
        return function ? gncv_invoke_special(special, &thing, 1) : NULL;
    }
    return gncv_is_array(kind) ? gncv_step(trace, function, &thing, 1, GNCV_OPERAND, 0)
                               : PyObject_CallOneArg(function, thing);
}

#define UNARY_OPERATORS(X) X(neg) X(pos) X(invert) X(abs)
#define DEFINE_UNARY(name)                                                                         \
    static PyObject *name##_hook(PyObject *Py_UNUSED(module), PyObject *thing) {                   \
        return operate_alone(GNCV_OPERATOR(#name), GNCV_NAME("__" #name "__"), thing);             \
    }
UNARY_OPERATORS(DEFINE_UNARY)

// What Python can then test.
static PyObject *test(PyObject *Py_UNUSED(module), PyObject *thing) {
    gntr_trace *trace = gncv_is_plain(thing) ? NULL : gntr_converted();
    const gncv_kind kind = trace ? gncv_kind_of(thing) : GNCV_ATOM;
    if (kind != GNCV_OBJECT) {
        return gncv_is_array(kind) ? gncv_fit_for(trace, thing, GNCV_COMPARED) : Py_NewRef(thing);
    }
    PyObject *special = gncv_special(thing, GNCV_NAME("__bool__"));
    special = special ? special : gncv_special(thing, GNCV_NAME("__len__"));
    const int is_converted = gncv_is_converted(special);
    if (is_converted || !special) {
        return is_converted > 0 ? gncv_invoke_special(special, &thing, 1)
                                : Py_XNewRef(is_converted ? NULL : thing);
    }
    PyObject *truth = GNCV_OPERATOR("truth");
    return truth ? gncv_call_other(trace, &gncv_unknown, truth, &thing, 1, NULL) : NULL;
}

// For `a or b`, which tests a container without looking into it.
static PyObject *choice(PyObject *Py_UNUSED(module), PyObject *thing) {
    const gncv_kind kind = gncv_kind_of(thing);
    const bool is_true = kind == GNCV_OBJECT && !gncv_special(thing, GNCV_NAME("__bool__")) &&
                         !gncv_special(thing, GNCV_NAME("__len__"));
    return kind <= GNCV_ITERATOR || is_true ? Py_NewRef(thing)
                                            : gncv_fit_for(gntr_converted(), thing, GNCV_COMPARED);
}

// It stops at the first that is equal, as Python does, however long the sequence is.
static int search(PyObject *item, PyObject *sequence) {
    int found = 0;
    for (Py_ssize_t i = 0; !found && i < Py_SIZE(sequence); i++) {
        PyObject *each = Py_NewRef(PySequence_Fast_GET_ITEM(sequence, i));
        if (gncv_is_plain(each) && gncv_is_plain(item)) {
            found = PyObject_RichCompareBool(each, item, Py_EQ);
        } else {
            PyObject *equal = gncv_identity(each) == gncv_identity(item)
                                  ? Py_NewRef(Py_True)
                                  : operate(&eq_operator, each, item);
            found = equal ? PyObject_IsTrue(equal) : -1;
            Py_XDECREF(equal);
        }
        Py_DECREF(each);
    }
    return found;
}

static int is_in(PyObject *item, PyObject *container) {
    gntr_trace *trace = gntr_converted();
    const gncv_kind kind = trace ? gncv_kind_of(container) : GNCV_ATOM;
    if (trace && (PyList_CheckExact(container) || PyTuple_CheckExact(container))) {
        return search(item, container);
    }
    PyObject *function = GNCV_OPERATOR("contains");
    PyObject *special = gncv_special(container, GNCV_NAME("__contains__"));
    PyObject *const both[] = {container, item};
    PyObject *answer = NULL;
    if (kind == GNCV_ATOM || (kind == GNCV_CONTAINER && !PySequence_Check(container))) {
        PyObject *key = gncv_fit_for(trace, item, GNCV_HASHED);
        const int found = key ? PySequence_Contains(container, key) : -1;
        Py_XDECREF(key);
        return found;
    }
    if (function && gncv_is_array(kind)) {
        answer = gncv_step(trace, function, both, 2, GNCV_OPERAND, 0);
    } else if (function) {
        answer = special && special != Py_None
                     ? gncv_invoke_special(special, both, 2)
                     : gncv_call_other(trace, &gncv_unknown, function, both, 2, NULL);
    }
    const int found = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return found;
}

static PyObject *in_hook(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    const int found = gnpy_expect_arguments(count, 2) ? is_in(argument[0], argument[1]) : -1;
    return found < 0 ? NULL : PyBool_FromLong(found);
}

// NumPy has only one of each bool.
static PyObject *is_hook(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    if (!gnpy_expect_arguments(count, 2)) {
        return NULL;
    }
    for (int i = 0; i < 2; i++) {
        const gntr_value *value = gntr_is_value(argument[i]) ? (gntr_value *)argument[i] : NULL;
        if (value && value->is_scalar && value->view.dtype == GN_BOOL &&
            PyArray_IsScalar(argument[!i], Bool)) {
            const int truth = PyObject_IsTrue(argument[i]);
            return truth < 0 ? NULL : PyBool_FromLong(truth == PyObject_IsTrue(argument[!i]));
        }
    }
    return PyBool_FromLong(gncv_identity(argument[0]) == gncv_identity(argument[1]));
}

#define LIST_BINARY(name, text, function, in_place)                                                \
    GNPY_FASTCALL(#name, name##_hook), GNPY_FASTCALL("i" #name, i##name##_hook),
#define LIST_COMPARISON(name, reflected, text, how) GNPY_FASTCALL(#name, name##_hook),
#define LIST_UNARY(name) {#name, name##_hook, METH_O, NULL},
PyMethodDef gncv_operator_hooks[] = {
    // clang-format off
    BINARY_OPERATORS(LIST_BINARY) COMPARISONS(LIST_COMPARISON) UNARY_OPERATORS(LIST_UNARY)
    {"test", test, METH_O, NULL}, {"choice", choice, METH_O, NULL},
    GNPY_FASTCALL("is_in", in_hook), GNPY_FASTCALL("is_same", is_hook),
    {NULL, NULL, 0, NULL},
    // clang-format on
};
