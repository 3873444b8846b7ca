#include "record/number.h"

#include "python/dtype.h"
#include "python/frames.h"
#include "python/interrupts.h"

#include <frameobject.h>
#include <numpy/arrayscalars.h>

#include <opcode.h>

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
        gnpy_ignore_failure();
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

// Once a line is warm, Python 3.11 makes its call from the instruction before.
static int instruction_of(PyFrameObject *frame) {
    const int place = PyFrame_GetLasti(frame);
#if PY_VERSION_HEX < 0x030C0000
    const PyCodeObject *code = (PyCodeObject *)code_of(frame); // NOLINT(performance-no-int-to-ptr)
    const int kind = place < 0 ? 0 : (uint8_t)code->co_code_adaptive[place];
    return place + (kind == PRECALL_NO_KW_BUILTIN_FAST || kind == PRECALL_NO_KW_BUILTIN_O ? 4 : 0);
#else
    return place;
#endif
}

gntr_site gntr_users_site(int64_t known) {
    PyFrameObject *frame = PyEval_GetFrame();
    while (frame && code_of(frame) != known && gnpy_is_our_frame(frame)) {
        frame = PyFrame_GetBack(frame);
        Py_XDECREF(frame); // it is running, so it stays
    }
    return (gntr_site){frame ? code_of(frame) : 1, frame ? instruction_of(frame) : 0, 0};
}

// Equal numbers share a node only if they come from the same place in the user's code, as in a
// loop. A mere coincidence would change the graph, and with it the kernel.
static gntr_site next_site(gntr_record *record) {
    gntr_site site = record->has_sites ? gntr_users_site(record->site.code) : (gntr_site){1, 0, 0};
    if (site.code == record->site.code && site.instruction == record->site.instruction) {
        site.ordinal = record->site.ordinal + 1;
    }
    record->site = site;
    return site;
}

static int64_t record_at(gntr_record *record, gntr_site site, gntr_number number) {
    const entry wanted = {site, number.dtype, number.bits};
    const int64_t start = gntr_intern(&record->numbers, &wanted, ENTRY_WORDS);
    gntr_node node;
    node.head =
        (gntr_head){GNTR_HEAD_WORDS, GNTR_SCALAR, (uint8_t)number.dtype, 0, 0, start / ENTRY_WORDS};
    return start < 0 ? -1 : gntr_record_node(record, &node);
}

int64_t gntr_record_number(gntr_record *record, gntr_number number) {
    return record_at(record, next_site(record), number);
}

int64_t gntr_record_parameter(gntr_record *record, gntr_number number, int64_t position) {
    return record_at(record, (gntr_site){0, position, 0}, number);
}

bool gntr_append_number(gntr_record *record, gntr_number number) {
    const entry added = {{1, 0, 0}, number.dtype, number.bits};
    return gntr_append(&record->numbers, &added, ENTRY_WORDS) >= 0;
}

// Equal offsets share a node, which shows the scheduler that two views are the same.
int64_t gntr_record_offset(gntr_record *record, int64_t *offset, const gn_view *view) {
    const int64_t lowest =
        gn_extent_of(*offset, view->dtype, view->rank, view->shape, view->stride).begin;
    *offset -= lowest;
    return record_at(record, (gntr_site){2, 0, 0}, (gntr_number){GN_INT64, false, (gn_bits)lowest});
}

static entry entry_at(const gntr_table *numbers, int64_t index) {
    entry found;
    memcpy(&found, (const char *)numbers->words + index * sizeof found, sizeof found);
    return found;
}

int64_t gntr_record_again(gntr_record *record, const gntr_table *numbers, int64_t index) {
    const entry old = entry_at(numbers, index);
    return record_at(record, old.site, (gntr_number){(gn_dtype)old.dtype, false, old.bits});
}

bool gntr_is_parameter(const gntr_record *record, int64_t index) {
    return entry_at(&record->numbers, index).site.code == 0;
}

static bool are_same_numbers(const gntr_record *record, int64_t a, int64_t b) {
    return !gntr_is_parameter(record, a) && !gntr_is_parameter(record, b) &&
           entry_at(&record->numbers, a).bits == entry_at(&record->numbers, b).bits;
}

// It gives up once it has used up its `visits`.
static bool are_same(const gntr_record *record, int64_t a, int64_t b, int *visits) {
    const gntr_head first = gntr_head_of(record, a);
    const gntr_head second = gntr_head_of(record, b);
    if (a == b || --*visits < 0 || memcmp(&first, &second, offsetof(gntr_head, detail)) != 0) {
        return a == b;
    }
    bool same = first.kind == GNTR_SCALAR ? are_same_numbers(record, first.detail, second.detail)
                                          : first.detail == second.detail;
    const int64_t *words = record->nodes.words + GNTR_HEAD_WORDS;
    for (int i = 0; same && i < first.length - GNTR_HEAD_WORDS; i++) {
        const bool is_operand = i >= first.rank && i < first.rank + first.operands;
        same = is_operand ? are_same(record, words[a + i], words[b + i], visits)
                          : words[a + i] == words[b + i];
    }
    return same;
}

bool gntr_are_same(const gntr_record *record, int64_t a, int64_t b) {
    int visits = 200;
    return are_same(record, a, b, &visits);
}

PyObject *gntr_constant_at(const gntr_record *record, int64_t node, bool can_change) {
    const gntr_head head = gntr_head_of(record, node);
    if (head.kind != GNTR_SCALAR || (can_change && gntr_is_parameter(record, head.detail))) {
        return NULL;
    }
    entry found = entry_at(&record->numbers, head.detail);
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

PyObject *gntr_pick_numbers(const gntr_table *numbers, PyObject *places) {
    const Py_ssize_t count = PyTuple_GET_SIZE(places);
    PyObject *picked = PyBytes_FromStringAndSize(NULL, count * (Py_ssize_t)sizeof(entry));
    for (Py_ssize_t i = 0; picked && i < count; i++) {
        memcpy(PyBytes_AS_STRING(picked) + i * sizeof(entry),
               numbers->words + ENTRY_WORDS * PyLong_AsSsize_t(PyTuple_GET_ITEM(places, i)),
               sizeof(entry));
    }
    return picked;
}
