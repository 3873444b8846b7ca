#include "array/elementwise.h"

#include "python/dtype.h"
#include "python/hooks.h"
#include "python/ndarray.h"
#include "record/number.h"

enum {
    MOST_INPUTS = 2,
    // An operand's kind is its dtype, or one of these.
    WEAK_FLOAT = GN_DTYPES,
    WEAK_INT = GN_DTYPES + 1,
    KINDS = GN_DTYPES + 2,
    RESOLUTION_BITS = 10
};

// What NumPy's promotion gives for a ufunc and its operands' kinds.
typedef struct {
    PyObject *ufunc; // owned; NULL while the entry is free
    int kinds;
    int operation; // -1 if it needs more than one node
    gn_dtype dtype[MOST_INPUTS + 1];
} resolution;

static resolution resolutions[1 << RESOLUTION_BITS];

static PyObject *kind_object(int kind) {
    if (kind < GN_DTYPES) {
        return (PyObject *)gnpy_descriptor((gn_dtype)kind);
    }
    return Py_NewRef(kind == WEAK_FLOAT ? &PyFloat_Type : &PyLong_Type);
}

static bool ask_python(const int *kind, int count, resolution *found) {
    PyObject *answer =
        count == 1 ? gnpy_call_hook(GNPY_RESOLVE_UFUNC, "(ON)", found->ufunc, kind_object(kind[0]))
                   : gnpy_call_hook(GNPY_RESOLVE_UFUNC, "(ONN)", found->ufunc, kind_object(kind[0]),
                                    kind_object(kind[1]));
    const bool ok =
        answer == Py_None ||
        (answer && PyArg_ParseTuple(answer, "iO&O&|O&", &found->operation, gnpy_dtype_converter,
                                    &found->dtype[0], gnpy_dtype_converter, &found->dtype[1],
                                    gnpy_dtype_converter, &found->dtype[2]));
    Py_XDECREF(answer);
    return ok;
}

static bool resolve(PyObject *ufunc, const int *kind, int count, resolution *found) {
    const int kinds = kind[0] + (count == 2 ? (kind[1] + 1) * KINDS : 0);
    const uint64_t hash = ((uintptr_t)ufunc + kinds) * 0x9E3779B97F4A7C15;
    resolution *entry = &resolutions[hash >> (64 - RESOLUTION_BITS)];
    if (entry->ufunc == ufunc && entry->kinds == kinds) {
        *found = *entry;
        return true;
    }
    *found = (resolution){.ufunc = ufunc, .kinds = kinds, .operation = -1};
    if (!ask_python(kind, count, found)) {
        return false;
    }
    PyObject *evicted = entry->ufunc;
    *entry = *found;
    Py_INCREF(ufunc);
    Py_XDECREF(evicted);
    return true;
}

static void raise_mismatch(const gn_view *const *views, int count) {
    gn_view unused;
    for (int later = 1; later < count; later++) {
        for (int earlier = 0; earlier < later; earlier++) {
            if (!gn_broadcast((const gn_view *[]){views[earlier], views[later]}, 2, &unused)) {
                gnpy_raise_shapes("%soperands could not be broadcast together with shapes %S %S",
                                  "", views[earlier], views[later]);
                return;
            }
        }
    }
}

// `views` are those of the operands that are not numbers.
static gntr_value *record(gntr_trace *trace, int operation, gn_dtype dtype, const int64_t *nodes,
                          int count, const gn_view *const *views, int view_count) {
    gn_view result;
    result.dtype = dtype;
    if (!gn_broadcast(views, view_count, &result)) {
        raise_mismatch(views, view_count);
        return NULL;
    }
    gn_axis_order order;
    gn_common_order(views, view_count, result.rank, &order);
    double elements = 1;
    for (int axis = 0; axis < result.rank; axis++) {
        elements *= (double)result.shape[axis];
    }
    if (!gntr_tally_operation(&trace->record, operation, dtype, elements)) {
        return NULL;
    }
    gntr_node node;
    gntr_node_begin(&node, GNTR_ELEMENTWISE, &result, count, operation);
    for (int i = 0; i < count; i++) {
        gntr_node_add(&node, nodes[i]);
    }
    return gntr_value_new(trace, gntr_record_node(&trace->record, &node), &result, &order);
}

static int64_t node_as(gntr_value *value, gn_dtype dtype) {
    const int64_t node = gntr_node_of(value);
    return node < 0 || value->view.dtype == dtype
               ? node
               : gntr_record_cast(&value->trace->record, node, dtype);
}

// -1 with no exception if it does not fit.
static int64_t number_as(gntr_trace *trace, gntr_number number, gn_dtype dtype) {
    const bool fits =
        gntr_number_convert(&number, gn_is_complex(dtype) ? gn_part_dtype(dtype) : dtype);
    const int64_t node = fits ? gntr_record_number(&trace->record, number) : -1;
    return node >= 0 && gn_is_complex(dtype) ? gntr_record_cast(&trace->record, node, dtype) : node;
}

gntr_value *gntr_record_elementwise(gntr_trace *trace, int operation, gn_dtype dtype,
                                    gntr_value *const *operands, const gn_dtype *dtypes,
                                    int count) {
    int64_t nodes[GNTR_MAX_OPERANDS];
    const gn_view *views[GNTR_MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        nodes[i] = node_as(operands[i], dtypes[i]);
        views[i] = &operands[i]->view;
        if (nodes[i] < 0) {
            return NULL;
        }
    }
    return record(trace, operation, dtype, nodes, count, views, count);
}

// The operand's kind; or -1 if it is for Python.
static int classify(const gntr_trace *trace, PyObject *operand, gntr_number *number) {
    if (gntr_is_value(operand)) {
        const gntr_value *value = (gntr_value *)operand;
        return value->trace == trace && !value->is_weak ? (int)value->view.dtype : -1;
    }
    if (!gntr_number_from(operand, number)) {
        return -1;
    }
    if (!number->is_weak) {
        return (int)number->dtype;
    }
    return number->dtype == GN_FLOAT64 ? WEAK_FLOAT : WEAK_INT;
}

gntr_value *gntr_record_ufunc(gntr_trace *trace, PyObject *ufunc, PyObject *const *operands,
                              int count) {
    int kind[MOST_INPUTS];
    gntr_number number[MOST_INPUTS];
    bool ok = count >= 1 && count <= MOST_INPUTS;
    for (int i = 0; ok && i < count; i++) {
        kind[i] = classify(trace, operands[i], &number[i]);
        ok = kind[i] >= 0;
    }
    resolution how;
    ok = ok && resolve(ufunc, kind, count, &how) && how.operation >= 0;
    int64_t nodes[MOST_INPUTS];
    const gn_view *views[MOST_INPUTS];
    int view_count = 0;
    for (int i = 0; ok && i < count; i++) {
        if (gntr_is_value(operands[i])) {
            nodes[i] = node_as((gntr_value *)operands[i], how.dtype[i]);
            views[view_count++] = &((gntr_value *)operands[i])->view;
        } else {
            nodes[i] = number_as(trace, number[i], how.dtype[i]);
        }
        ok = nodes[i] >= 0;
    }
    return ok ? record(trace, how.operation, how.dtype[count], nodes, count, views, view_count)
              : NULL;
}
