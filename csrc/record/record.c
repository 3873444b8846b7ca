#include "record/record.h"

#include "core/layout.h"
#include "python/dtype.h"
#include "python/hooks.h"

// Between that of a sum and those of a scan and a scatter.
static const double operand_weight = 2;

static void tally_weight(gntr_tally *tally, double weight, gn_dtype dtype) {
    weight *= gn_is_complex(dtype) ? 4 : 1;
    tally->weight += weight;
    tally->float64_weight += dtype == GN_FLOAT64 || dtype == GN_COMPLEX128 ? weight : 0;
}

bool gntr_tally_operation(gntr_record *record, int operation, gn_dtype dtype, double elements) {
    PyObject *table = gnpy_hook(GNPY_WEIGHTS);
    if (table && (size_t)operation >= (size_t)PyBytes_GET_SIZE(table) / 2) {
        table = PyErr_Format(PyExc_ValueError, "there is no such operation");
    }
    if (table) {
        const uint8_t *weights = (uint8_t *)PyBytes_AS_STRING(table) + 2 * (size_t)operation;
        gntr_tally_work(record, elements);
        tally_weight(&record->tally, elements * weights[0], dtype);
        record->tally.scalar_weight += elements * weights[1];
    }
    return table != NULL;
}

void gntr_tally_operand(gntr_record *record, const gn_view *operand) {
    const double elements = (double)gn_view_size(operand);
    record->tally.work += elements;
    record->tally.largest = fmax(record->tally.largest, elements);
    tally_weight(&record->tally, operand_weight * elements, operand->dtype);
}

int64_t gntr_record_node(gntr_record *record, const gntr_node *node) {
    if (record->nodes.records >= record->most_nodes) {
        PyErr_Format(PyExc_ValueError,
                     "%U has over 50,000 operations, which is too many for an integrand, or for "
                     "Dask's arrays. Call a shorter function in a loop.",
                     record->name);
        return -1;
    }
    record->tally.passes += node->head.kind >= GNTR_VIEW;
    return gntr_intern(&record->nodes, node, node->head.length);
}

void gntr_describe_node(const gntr_record *record, int64_t node, gn_view *view) {
    const gntr_head head = gntr_head_of(record, node);
    view->dtype = head.dtype;
    view->rank = head.rank;
    memcpy(view->shape, record->nodes.words + node + GNTR_HEAD_WORDS, head.rank * sizeof(int64_t));
}

// A view, of the operand as if it lay in C's order.
int64_t gntr_record_broadcast(gntr_record *record, int64_t operand, const gn_view *shape) {
    gn_view own;
    gn_axis_order order;
    gntr_describe_node(record, operand, &own);
    for (int axis = 0; axis < own.rank; axis++) {
        order.axis[axis] = (uint8_t)axis;
    }
    gn_view_pack(&own, &order);
    gntr_node node;
    gntr_node_begin(&node, GNTR_VIEW, shape, 1, 0);
    gntr_node_add(&node, operand);
    for (int axis = own.rank; axis < shape->rank; axis++) {
        gntr_node_add(&node, 0);
    }
    gntr_node_add_strides(&node, &own);
    for (int axis = 0; axis < own.rank; axis++) {
        gntr_node_add(&node, axis);
    }
    return gntr_record_node(record, &node);
}

int64_t gntr_record_array(gntr_record *record, int source, bool repeats, int64_t offset,
                          const gn_view *view) {
    gntr_node node;
    gntr_node_begin(&node, GNTR_INPUT, view, 0, source);
    gntr_node_add(&node, offset);
    gntr_node_add(&node, repeats);
    gntr_node_add_strides(&node, view);
    return gntr_record_node(record, &node);
}

static int64_t record_unary(gntr_record *record, int64_t operand, gntr_kind kind, gn_dtype dtype,
                            int64_t detail) {
    gntr_node node;
    const int rank = gntr_head_of(record, operand).rank;
    node.head = (gntr_head){GNTR_HEAD_WORDS + rank, kind, (uint8_t)dtype, (uint8_t)rank, 1, detail};
    memcpy(node.rest, record->nodes.words + operand + GNTR_HEAD_WORDS, rank * sizeof *node.rest);
    gntr_node_add(&node, operand);
    return gntr_record_node(record, &node);
}

int64_t gntr_record_cast(gntr_record *record, int64_t operand, gn_dtype dtype) {
    return gntr_head_of(record, operand).dtype == dtype
               ? operand
               : record_unary(record, operand, GNTR_CAST, dtype, 0);
}

int64_t gntr_record_part(gntr_record *record, int64_t operand, gntr_complex_part part) {
    return record_unary(record, operand, GNTR_PART,
                        gn_part_dtype(gntr_head_of(record, operand).dtype), part);
}

int64_t gntr_number_detail(gntr_record *record, PyObject *detail) {
    record->details = record->details ? record->details : PyDict_New();
    PyObject *next = record->details ? PyLong_FromSsize_t(PyDict_GET_SIZE(record->details)) : NULL;
    PyObject *number = next ? PyDict_SetDefault(record->details, detail, next) : NULL;
    const int64_t found = number ? PyLong_AsLongLong(number) : -1;
    Py_XDECREF(next);
    return found;
}

bool gntr_add_result(gntr_record *record, int64_t node, const gn_view *layout,
                     int64_t destination) {
    gntr_node result;
    gntr_node_begin(&result, GNTR_RESULT, layout, 1, destination);
    gntr_node_add(&result, node);
    for (int axis = 0; axis < layout->rank; axis++) {
        gntr_node_add(&result, layout->stride[axis]);
    }
    return gntr_append(&record->nodes, &result, result.head.length) >= 0;
}

PyObject *gntr_take_key(gntr_record *record, int64_t end) {
    const Py_ssize_t bytes = record->nodes.used * (Py_ssize_t)sizeof(int64_t);
    record->nodes.used = end;
    PyObject *words =
        PyErr_Occurred() ? NULL : PyBytes_FromStringAndSize((char *)record->nodes.words, bytes);
    PyObject *details = NULL;
    if (words) {
        details = record->details ? PySequence_Tuple(record->details) : PyTuple_New(0);
    }
    PyObject *arrays = details ? PyLong_FromSsize_t(PyList_GET_SIZE(record->arrays)) : NULL;
    PyObject *key =
        arrays ? PyTuple_Pack(4, words, details, arrays, record->fastmath ? Py_True : Py_False)
               : NULL;
    Py_XDECREF(words);
    Py_XDECREF(details);
    Py_XDECREF(arrays);
    return key;
}

PyObject *gntr_program_for(PyObject *key) {
    PyObject *finder = key ? gnpy_hook(GNPY_PROGRAM) : NULL;
    return finder ? PyObject_Call(finder, key, NULL) : NULL;
}

static PyObject *decode_node(const gntr_head *head, const int64_t *rest, int64_t start) {
    const int known = head->rank + head->operands;
    return Py_BuildValue(
        "LiNNNLN", (long long)start, head->kind, gnpy_descriptor(head->dtype),
        PyArray_IntTupleFromIntp(head->rank, rest),
        PyArray_IntTupleFromIntp(head->operands, rest + head->rank), (long long)head->detail,
        PyArray_IntTupleFromIntp(head->length - GNTR_HEAD_WORDS - known, rest + known));
}

// From a key's words, a list of (node, kind, dtype, shape, operands, detail, what its kind adds).
static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *key) {
    const int64_t count = PyBytes_Size(key) / (Py_ssize_t)sizeof(int64_t);
    PyObject *nodes = PyErr_Occurred() ? NULL : PyList_New(0);
    for (int64_t start = 0; nodes && start + GNTR_HEAD_WORDS <= count;) {
        const int64_t *words = (const int64_t *)PyBytes_AS_STRING(key) + start;
        gntr_head head;
        memcpy(&head, words, sizeof head);
        const bool fits = head.length >= GNTR_HEAD_WORDS + head.rank + head.operands &&
                          head.length <= count - start && head.dtype < GN_DTYPES;
        PyObject *node = fits ? decode_node(&head, words + GNTR_HEAD_WORDS, start)
                              : PyErr_Format(PyExc_ValueError, "these are not a trace's words");
        if (!node || PyList_Append(nodes, node) < 0) {
            Py_CLEAR(nodes);
        }
        Py_XDECREF(node);
        start += head.length;
    }
    return nodes;
}

PyMethodDef gntr_record_methods[] = {{"decode", decode, METH_O, NULL}, {NULL, NULL, 0, NULL}};
