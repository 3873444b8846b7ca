#include "trace/record.h"

#include "python/dtype.h"
#include "trace/fingerprint.h"
#include "trace/number.h"

enum {
    MOST_NODES_AT_ONCE = 50000
};

int64_t gntr_record(gntr_trace *trace, const gntr_node *node) {
    if (!trace->has_segments && trace->nodes.records >= MOST_NODES_AT_ONCE) {
        PyErr_Format(PyExc_ValueError,
                     "%U has over 50,000 operations, which is too many for an integrand, or for "
                     "Dask's or labelled arrays. Call a shorter function in a loop.",
                     trace->name);
        return -1;
    }
    trace->tally.passes += node->head.kind >= GNTR_VIEW;
    return gntr_intern(&trace->nodes, node, node->head.length);
}

void gntr_describe_node(const gntr_trace *trace, int64_t node, gn_view *view) {
    const gntr_head head = gntr_head_of(trace, node);
    view->dtype = head.dtype;
    view->rank = head.rank;
    memcpy(view->shape, trace->nodes.words + node + GNTR_HEAD_WORDS, head.rank * sizeof(int64_t));
}

// A view, of the operand as if it lay in C's order.
int64_t gntr_record_broadcast(gntr_trace *trace, int64_t operand, const gn_view *shape) {
    gn_view own;
    gn_axis_order order;
    gntr_describe_node(trace, operand, &own);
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
    return gntr_record(trace, &node);
}

// Only a trace that runs as one program needs the array itself.
bool gntr_enlist(gntr_trace *trace, gntr_store *store) {
    if (store->segment == trace->segment) {
        return true;
    }
    PyObject *array =
        store->given ? store->given : store->copy[store->copy[GNTR_HOST] ? GNTR_HOST : GNTR_GPU];
    if (PyList_Append(trace->stores, (PyObject *)store) < 0 ||
        PyList_Append(trace->arrays, trace->segment == 0 && array ? array : Py_None) < 0) {
        return false;
    }
    if (store->segment < 0 && !store->home && !store->has_crossed && !store->is_borrowed) {
        trace->tally.held_bytes += gn_view_bytes(&store->frame);
    }
    store->source = (int)PyList_GET_SIZE(trace->arrays) - 1;
    store->segment = trace->segment;
    store->is_read = false;
    return true;
}

int64_t gntr_record_array(gntr_trace *trace, int source, bool repeats, int64_t offset,
                          const gn_view *view) {
    gntr_node node;
    gntr_node_begin(&node, GNTR_INPUT, view, 0, source);
    gntr_node_add(&node, offset);
    gntr_node_add(&node, repeats);
    gntr_node_add_strides(&node, view);
    return gntr_record(trace, &node);
}

int64_t gntr_record_input(gntr_trace *trace, gntr_store *store, int64_t offset,
                          const gn_view *view) {
    if (!gntr_enlist(trace, store)) {
        return -1;
    }
    gntr_watch(store);
    store->is_read = true;
    return gntr_record_array(trace, store->source,
                             store->has_gaps && gn_view_repeats(&store->frame), offset, view);
}

static int64_t record_unary(gntr_trace *trace, int64_t operand, gntr_kind kind, gn_dtype dtype,
                            int64_t detail) {
    gntr_node node;
    const int rank = gntr_head_of(trace, operand).rank;
    node.head = (gntr_head){GNTR_HEAD_WORDS + rank, kind, (uint8_t)dtype, (uint8_t)rank, 1, detail};
    memcpy(node.rest, trace->nodes.words + operand + GNTR_HEAD_WORDS, rank * sizeof *node.rest);
    gntr_node_add(&node, operand);
    return gntr_record(trace, &node);
}

int64_t gntr_record_cast(gntr_trace *trace, int64_t operand, gn_dtype dtype) {
    return gntr_head_of(trace, operand).dtype == dtype
               ? operand
               : record_unary(trace, operand, GNTR_CAST, dtype, 0);
}

int64_t gntr_record_part(gntr_trace *trace, int64_t operand, gntr_complex_part part) {
    return record_unary(trace, operand, GNTR_PART,
                        gn_part_dtype(gntr_head_of(trace, operand).dtype), part);
}

// It gives up once it has used up its `visits`.
static bool are_same(const gntr_trace *trace, int64_t a, int64_t b, int *visits) {
    const gntr_head first = gntr_head_of(trace, a);
    const gntr_head second = gntr_head_of(trace, b);
    if (a == b || --*visits < 0 || memcmp(&first, &second, offsetof(gntr_head, detail)) != 0) {
        return a == b;
    }
    bool same = first.kind == GNTR_SCALAR
                    ? gntr_are_same_numbers(trace, first.detail, second.detail)
                    : first.detail == second.detail;
    const int64_t *words = trace->nodes.words + GNTR_HEAD_WORDS;
    for (int i = 0; same && i < first.length - GNTR_HEAD_WORDS; i++) {
        const bool is_operand = i >= first.rank && i < first.rank + first.operands;
        same = is_operand ? are_same(trace, words[a + i], words[b + i], visits)
                          : words[a + i] == words[b + i];
    }
    return same;
}

bool gntr_are_same(const gntr_trace *trace, int64_t a, int64_t b) {
    int visits = 200;
    return are_same(trace, a, b, &visits);
}

int64_t gntr_number_detail(gntr_trace *trace, PyObject *detail) {
    trace->details = trace->details ? trace->details : PyDict_New();
    PyObject *next = trace->details ? PyLong_FromSsize_t(PyDict_GET_SIZE(trace->details)) : NULL;
    PyObject *number = next ? PyDict_SetDefault(trace->details, detail, next) : NULL;
    const int64_t found = number ? PyLong_AsLongLong(number) : -1;
    Py_XDECREF(next);
    return found;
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
