#include "trace/number.h"

#include "python/frames.h"
#include "python/dtype.h"

#include <frameobject.h>
#include <numpy/arrayscalars.h>

// A parameter's site has no code, and its position for an instruction.
typedef struct {
    gntr_site site;
    int64_t dtype;
    gn_bits bits;
} entry;

enum {
    ENTRY_WORDS = sizeof(entry) / sizeof(int64_t)
};

static bool from_numpy_scalar(PyObject *scalar, gntr_number *number) {
    PyArray_Descr *descriptor = PyArray_DescrFromScalar(scalar);
    const bool ok =
        descriptor && descriptor->kind != 'c' && gnpy_dtype_from(descriptor, &number->dtype);
    Py_XDECREF(descriptor);
    if (!ok) {
        PyErr_Clear();
        return false;
    }
    PyArray_ScalarAsCtype(scalar, &number->bits);
    number->bits = gn_wrap(number->dtype, number->bits);
    return true;
}

// NumPy makes such an array of a scalar that is on the left of an operator.
static bool from_array(PyObject *array, gntr_number *number) {
    PyObject *scalar =
        PyArray_ToScalar(PyArray_DATA((PyArrayObject *)array), (PyArrayObject *)array);
    *number = (gntr_number){GN_BOOL, false, 0};
    const bool ok =
        scalar && PyArray_IsScalar(scalar, Generic) && from_numpy_scalar(scalar, number);
    Py_XDECREF(scalar);
    return ok;
}

bool gntr_number_from(PyObject *object, gntr_number *number) {
    if (PyFloat_CheckExact(object)) {
        *number = (gntr_number){GN_FLOAT64, true, gn_double_bits(PyFloat_AS_DOUBLE(object))};
        return true;
    }
    if (PyLong_CheckExact(object)) {
        int overflow = 0;
        *number = (gntr_number){GN_INT64, true, PyLong_AsLongLongAndOverflow(object, &overflow)};
        return !overflow;
    }
    if (PyArray_CheckExact(object) && PyArray_IsZeroDim(object)) {
        return from_array(object, number);
    }
    *number = (gntr_number){GN_BOOL, false, object == Py_True};
    return PyBool_Check(object) ||
           (PyArray_IsScalar(object, Generic) && from_numpy_scalar(object, number));
}

bool gntr_number_convert(gntr_number *number, gn_dtype dtype) {
    const gntr_number given = *number;
    const bool is_int = given.is_weak && given.dtype == GN_INT64;
    *number = (gntr_number){dtype, false, gn_cast(given.dtype, dtype, given.bits)};
    if (is_int && dtype == GN_FLOAT32) { // NumPy goes by way of a Python float
        number->bits = gn_cast(GN_FLOAT64, dtype, gn_cast(GN_INT64, GN_FLOAT64, given.bits));
    }
    return !is_int || gn_is_float(dtype) || dtype == GN_BOOL ||
           (number->bits == given.bits && (!gn_is_unsigned(dtype) || (int64_t)given.bits >= 0));
}

static int64_t code_of(PyFrameObject *frame) {
    PyCodeObject *code = PyFrame_GetCode(frame);
    Py_DECREF(code); // only its identity is needed
    return (intptr_t)code;
}

gntr_site gntr_users_site(int64_t known) {
    PyFrameObject *frame = PyEval_GetFrame();
    while (frame && code_of(frame) != known && gnpy_is_our_frame(frame)) {
        frame = PyFrame_GetBack(frame);
        Py_XDECREF(frame); // it is running, so it stays
    }
    return (gntr_site){frame ? code_of(frame) : 1, frame ? PyFrame_GetLasti(frame) : 0, 0};
}

// Equal numbers share a node only if they come from the same place in the user's code, as in a
// loop. A mere coincidence would change the graph, and with it the kernel.
static gntr_site next_site(gntr_trace *trace) {
    gntr_site site =
        gntr_is_eager(trace) ? (gntr_site){1, 0, 0} : gntr_users_site(trace->site.code);
    if (site.code == trace->site.code && site.instruction == trace->site.instruction) {
        site.ordinal = trace->site.ordinal + 1;
    }
    trace->site = site;
    return site;
}

static int64_t record_at(gntr_trace *trace, gntr_site site, gntr_number number) {
    const entry wanted = {site, number.dtype, number.bits};
    const int64_t start = gntr_intern(&trace->numbers, &wanted, ENTRY_WORDS);
    gntr_node node;
    node.head =
        (gntr_head){GNTR_HEAD_WORDS, GNTR_SCALAR, (uint8_t)number.dtype, 0, 0, start / ENTRY_WORDS};
    return start < 0 ? -1 : gntr_record(trace, &node);
}

int64_t gntr_record_number(gntr_trace *trace, gntr_number number) {
    return record_at(trace, next_site(trace), number);
}

int64_t gntr_record_parameter(gntr_trace *trace, gntr_number number, int64_t position) {
    return record_at(trace, (gntr_site){0, position, 0}, number);
}

bool gntr_append_number(gntr_trace *trace, gntr_number number) {
    const entry added = {{1, 0, 0}, number.dtype, number.bits};
    return gntr_append(&trace->numbers, &added, ENTRY_WORDS) >= 0;
}

// Equal offsets share a node, which shows the scheduler that two views are the same.
int64_t gntr_record_offset(gntr_trace *trace, int64_t *offset, const gn_view *view) {
    const int64_t lowest =
        gn_extent_of(*offset, view->dtype, view->rank, view->shape, view->stride).begin;
    *offset -= lowest;
    return record_at(trace, (gntr_site){2, 0, 0}, (gntr_number){GN_INT64, false, (gn_bits)lowest});
}

static entry entry_at(const gntr_table *numbers, int64_t index) {
    entry found;
    memcpy(&found, (const char *)numbers->words + index * sizeof found, sizeof found);
    return found;
}

int64_t gntr_record_again(gntr_trace *trace, const gntr_table *numbers, int64_t index) {
    const entry old = entry_at(numbers, index);
    return record_at(trace, old.site, (gntr_number){(gn_dtype)old.dtype, false, old.bits});
}

bool gntr_is_parameter(const gntr_trace *trace, int64_t index) {
    return entry_at(&trace->numbers, index).site.code == 0;
}

bool gntr_are_same_numbers(const gntr_trace *trace, int64_t a, int64_t b) {
    return !gntr_is_parameter(trace, a) && !gntr_is_parameter(trace, b) &&
           entry_at(&trace->numbers, a).bits == entry_at(&trace->numbers, b).bits;
}

PyObject *gntr_constant_at(const gntr_trace *trace, int64_t node) {
    const gntr_head head = gntr_head_of(trace, node);
    const bool can_change = trace->symbols != NULL;
    if (head.kind != GNTR_SCALAR || (can_change && gntr_is_parameter(trace, head.detail))) {
        return NULL;
    }
    entry found = entry_at(&trace->numbers, head.detail);
    PyArray_Descr *descriptor = gnpy_descriptor(head.dtype);
    PyObject *scalar = PyArray_Scalar(&found.bits, descriptor, NULL);
    Py_DECREF(descriptor);
    return scalar;
}

int gntr_number_count(const gntr_table *numbers) {
    return (int)(numbers->used / ENTRY_WORDS);
}

bool gntr_gather_numbers(const gntr_table *table, PyObject *given, gn_bits *numbers) {
    for (int i = 0; i < gntr_number_count(table); i++) {
        const entry each = entry_at(table, i);
        gntr_number number = {.bits = each.bits};
        if (given && each.site.code == 0) {
            PyObject *object = PyTuple_GetItem(given, each.site.instruction);
            if (!object || !gntr_number_from(object, &number) ||
                !gntr_number_convert(&number, (gn_dtype)each.dtype)) {
                PyErr_Format(PyExc_OverflowError, "%R does not fit in %s",
                             object ? object : Py_None, gnpy_dtype_name((gn_dtype)each.dtype));
                return false;
            }
        }
        numbers[i] = number.bits;
    }
    return true;
}
