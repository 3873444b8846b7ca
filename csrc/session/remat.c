#include "session/remat.h"

#include "record/number.h"

enum {
    MOST_NODES = 200, // of one rematerialised value, counting shared ones each time
    EXPANSION = 16,
    FEWEST_ELEMENTS = 1 << 16,
    // A value that outlives several segments is probably read in them, so it is stored if it fits.
    MOST_REMATS = 2,
    MOST_STORED_ELEMENTS = 1 << 27,
};

typedef struct gntr_facts {
    double source; // elements in the largest array that it is made from
    int64_t copy;  // its node in the next segment; or -1
    int weight;    // zero unless it can be rematerialised
    bool is_symbolic;
    bool is_planned;
} facts;

static double size_of(const int64_t *words, gntr_head head) {
    double size = 1;
    for (int axis = 0; axis < head.rank; axis++) {
        size *= (double)words[GNTR_HEAD_WORDS + axis];
    }
    return size;
}

static const int64_t *operands_of(const int64_t *words, gntr_head head) {
    return words + GNTR_HEAD_WORDS + head.rank;
}

// Polynomials refer to numbers that belong to their segment, and so do the tables of the
// operations that have most operands. What grows out of a table, as a draw does, is no cheap
// formula.
static bool can_repeat(gntr_head head, bool has_repeated_operand) {
    return head.kind == GNTR_CAST || head.kind == GNTR_PART || head.kind == GNTR_VIEW ||
           (head.kind == GNTR_ELEMENTWISE && head.operands < GNTR_MAX_OPERANDS) ||
           (head.kind == GNTR_OTHER && head.operands == 1 && has_repeated_operand);
}

static void measure(const gntr_remat *remat) {
    const gntr_trace *trace = remat->trace;
    for (int64_t node = 0; node < trace->record.nodes.used;) {
        const int64_t *words = trace->record.nodes.words + node;
        const gntr_head head = gntr_head_of(&trace->record, node);
        const double size = size_of(words, head);
        facts own = {.source = 1, .copy = -1, .weight = 1};
        for (int i = 0; i < head.operands; i++) {
            const facts *operand = &remat->facts[operands_of(words, head)[i]];
            own.source = fmax(own.source, operand->source);
            own.weight += operand->weight;
            own.is_symbolic |= operand->is_symbolic;
        }
        if (head.kind == GNTR_SCALAR) {
            own.is_symbolic = gntr_is_parameter(&trace->record, head.detail);
        } else if (head.kind == GNTR_INPUT) {
            const gntr_store *store =
                (gntr_store *)PyList_GET_ITEM(trace->session.stores, head.detail);
            own.is_symbolic = store->is_symbolic;
        }
        const bool is_expanded = size >= FEWEST_ELEMENTS && size > EXPANSION * own.source;
        const bool is_remat =
            is_expanded && own.weight <= MOST_NODES && can_repeat(head, own.weight > 1);
        if (!is_remat && head.kind != GNTR_SCALAR) {
            own.source = size;
            own.weight = 0;
        }
        remat->facts[node] = own;
        node += head.length;
    }
}

// An input may be overwritten later, so even that is copied.
static bool plan_sources(gntr_remat *remat, int64_t node) {
    facts *own = &remat->facts[node];
    const gntr_head head = gntr_head_of(&remat->trace->record, node);
    if (own->is_planned) {
        return true;
    }
    own->is_planned = true;
    if (own->weight) {
        bool ok = true;
        for (int i = 0; ok && i < head.operands; i++) {
            ok = plan_sources(remat, operands_of(remat->trace->record.nodes.words + node, head)[i]);
        }
        return ok;
    }
    gntr_source *more = PyMem_Realloc(remat->source, (remat->sources + 1) * sizeof *more);
    remat->source = more ? more : remat->source;
    gntr_store *store = more ? gntr_store_new() : (gntr_store *)PyErr_NoMemory();
    if (store) {
        remat->source[remat->sources++] = (gntr_source){node, store};
    }
    return store != NULL;
}

static bool should_remat(const gntr_remat *remat, const gntr_value *root) {
    const gntr_memory *memory = &root->memory;
    const int64_t elements = memory->reach.end / gn_dtype_size(root->view.dtype);
    const bool is_number = gntr_head_of(&remat->trace->record, memory->node).kind == GNTR_SCALAR;
    return remat->facts[memory->node].weight && !memory->store && !memory->is_wanted &&
           (is_number || memory->remats < MOST_REMATS || elements > MOST_STORED_ELEMENTS);
}

static bool is_asked_for(const gntr_value *root, const gntr_value *needed) {
    const gntr_memory *memory = &root->memory;
    return needed ? root == needed : memory->is_wanted || (memory->store && memory->store->home);
}

bool gntr_plan_remat(gntr_remat *remat, const gntr_value *needed, PyObject *stored) {
    gntr_trace *trace = remat->trace;
    remat->facts = PyMem_New(facts, trace->record.nodes.used + 1);
    remat->roots = remat->facts ? PyList_New(0) : PyErr_NoMemory();
    if (!remat->roots) {
        return false;
    }
    measure(remat);
    bool ok = true;
    for (gntr_value *root = trace->session.pending; ok && root; root = root->memory.next) {
        if (trace->session.is_frozen && !is_asked_for(root, needed)) {
            continue;
        }
        const bool remats = root != needed && should_remat(remat, root);
        ok = PyList_Append(remats ? remat->roots : stored, (PyObject *)root) == 0 &&
             (!remats || plan_sources(remat, root->memory.node));
    }
    return ok;
}

bool gntr_is_symbolic(const gntr_remat *remat, int64_t node) {
    return remat->facts[node].is_symbolic;
}

typedef struct {
    gntr_table nodes;
    gntr_table numbers;
    PyObject *details; // a list
} record;

static int64_t copy_node(const gntr_remat *remat, const record *old, int64_t start) {
    gntr_trace *trace = remat->trace;
    if (remat->facts[start].copy >= 0) {
        return remat->facts[start].copy;
    }
    gntr_node node;
    memcpy(&node.head, old->nodes.words + start, sizeof node.head);
    memcpy(&node, old->nodes.words + start, node.head.length * sizeof(int64_t));
    if (node.head.kind == GNTR_SCALAR) {
        return gntr_record_again(&trace->record, &old->numbers, node.head.detail);
    }
    if (node.head.kind == GNTR_OTHER) {
        node.head.detail =
            gntr_number_detail(&trace->record, PyList_GET_ITEM(old->details, node.head.detail));
    }
    bool ok = !PyErr_Occurred();
    for (int i = node.head.rank; ok && i < node.head.rank + node.head.operands; i++) {
        node.rest[i] = copy_node(remat, old, node.rest[i]);
        ok = node.rest[i] >= 0;
    }
    remat->facts[start].copy = ok ? gntr_record_node(&trace->record, &node) : -1;
    return remat->facts[start].copy;
}

bool gntr_begin_segment(gntr_remat *remat) {
    gntr_trace *trace = remat->trace;
    const Py_ssize_t count = PyList_GET_SIZE(remat->roots);
    record old = {trace->record.nodes, trace->record.numbers, NULL};
    if (count) {
        old.details = trace->record.details ? PyDict_Keys(trace->record.details) : PyList_New(0);
        trace->record.nodes = trace->record.numbers = (gntr_table){.words = NULL};
    }
    gntr_table_clear(&trace->record.nodes);
    gntr_table_clear(&trace->record.numbers);
    Py_CLEAR(trace->record.details);
    trace->session.segment++;
    if (!trace->session.is_converted) { // whose snapshots are few and small
        Py_CLEAR(trace->session.snapshots);
    }
    bool ok = (!count || old.details) &&
              PyList_SetSlice(trace->session.stores, 0, PY_SSIZE_T_MAX, NULL) == 0 &&
              PyList_SetSlice(trace->record.arrays, 0, PY_SSIZE_T_MAX, NULL) == 0;
    for (int i = 0; ok && i < remat->sources; i++) {
        gntr_store *store = remat->source[i].store;
        remat->facts[remat->source[i].node].copy =
            gntr_record_input(trace, store, 0, &store->frame);
        ok = remat->facts[remat->source[i].node].copy >= 0;
    }
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        gntr_memory *memory = &((gntr_value *)PyList_GET_ITEM(remat->roots, i))->memory;
        memory->node = copy_node(remat, &old, memory->node);
        memory->remats += memory->remats < MOST_REMATS;
        ok = memory->node >= 0;
    }
    if (count) {
        gntr_table_free(&old.nodes);
        gntr_table_free(&old.numbers);
        Py_XDECREF(old.details);
    }
    trace->session.loops.elements += trace->record.tally.work;
    trace->record.tally = (gntr_tally){.work = 0};
    return ok;
}

void gntr_remat_free(gntr_remat *remat) {
    for (int i = 0; i < remat->sources; i++) {
        Py_DECREF(remat->source[i].store);
    }
    PyMem_Free(remat->source);
    PyMem_Free(remat->facts);
    Py_XDECREF(remat->roots);
}
