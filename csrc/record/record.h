// What a trace has recorded: its nodes, and the arrays and numbers that they refer to. The nodes
// hold no address and no number, so equal nodes run as the same program.
#pragma once

#include "record/table.h"

#include "core/view.h"

typedef enum {
    GNTR_INPUT,       // the detail numbers an array; then its offset, whether it repeats, strides
    GNTR_SCALAR,      // the detail numbers a number
    GNTR_ELEMENTWISE, // the detail numbers an operation
    GNTR_CAST,
    GNTR_VIEW,   // the detail is an offset; then strides, and the order of the operand's axes
    GNTR_OTHER,  // the detail numbers a Python object that describes it
    GNTR_RESULT, // the detail is one of the next enum's; then strides
    GNTR_SLICE,  // as a view, with a number for a second operand that is added to the offset
    // Its operands are an array, what is written to it, and perhaps such a number. The detail is an
    // offset; then the order of the array's axes, and the shape and strides of what is written.
    GNTR_UPDATE,
    GNTR_PART,    // of a complex number; the detail is a gntr_complex_part
    GNTR_LIBRARY, // as GNTR_OTHER, for a Call
} gntr_kind;

typedef enum {
    GNTR_WHOLE,
    GNTR_REAL,
    GNTR_IMAGINARY
} gntr_complex_part;

// Where a result goes.
enum {
    GNTR_NEW,
    GNTR_GIVEN, // to an `out`
    GNTR_KEPT,  // to a store
    // The same; and it may overwrite the array whose number, doubled, is added to this. With one
    // more, it may do so only where the function wrote.
    GNTR_OVERWRITING
};

enum {
    GNTR_MAX_OPERANDS = 4,
    GNTR_HEAD_WORDS = 2,
    GNTR_TINY = 16, // elements
    GNTR_SMALL = 128
};

typedef struct {
    int32_t length; // in words
    uint8_t kind;
    uint8_t dtype;
    uint8_t rank;
    uint8_t operands;
    int64_t detail;
} gntr_head;

typedef struct {
    gntr_head head;
    // The shape, the operands, and what its kind adds.
    int64_t rest[4 * GN_MAX_RANK + GNTR_MAX_OPERANDS];
} gntr_node;

// Where a number came from: an instruction of the user's code. One instruction may give several
// numbers in a row, which the ordinal counts.
typedef struct {
    int64_t code;
    int64_t instruction;
    int64_t ordinal;
} gntr_site;

// Of the segment that is being recorded.
typedef struct {
    double work;   // elements of all its operations
    double weight; // the same, each times about the multiply-adds that it costs
    double float64_weight;
    double scalar_weight; // more, in loops that have no SIMD
    double largest;       // elements of one
    int64_t passes;       // nodes that are likely to end one
    int64_t sweeps;       // that Python adds as it lowers them, each of about three nodes
    int64_t updates;
    int64_t checks;
    int64_t calls;
    int64_t held_bytes;        // of arrays that only the record may be keeping alive
    double timed_weight;       // when its time was last estimated
    double seconds_per_weight; // by that estimate
    double unseen_seconds;     // that were pending when the caller could last see none of it
} gntr_tally;

typedef struct {
    PyObject *name; // of the call, for errors
    bool fastmath;
    bool has_sites;     // the user's code runs between its operations
    int64_t most_nodes; // past which it raises ValueError
    gntr_table nodes;
    gntr_table numbers;
    gntr_site site;    // of the last number
    PyObject *arrays;  // a list
    PyObject *details; // a dict from each to its number; or NULL
    gntr_tally tally;
    int64_t sizable_operations; // in all segments: those on more than GNTR_TINY elements
} gntr_record;

static inline void gntr_node_add(gntr_node *node, int64_t word) {
    node->rest[node->head.length++ - GNTR_HEAD_WORDS] = word;
}

// With the view's dtype and shape. So many operands are to be added next.
static inline void gntr_node_begin(gntr_node *node, gntr_kind kind, const gn_view *view, int count,
                                   int64_t detail) {
    node->head = (gntr_head){GNTR_HEAD_WORDS,     (uint8_t)kind,  (uint8_t)view->dtype,
                             (uint8_t)view->rank, (uint8_t)count, detail};
    for (int axis = 0; axis < view->rank; axis++) {
        gntr_node_add(node, view->shape[axis]);
    }
}

// Zero along an axis of length one, where they mean nothing.
static inline void gntr_node_add_strides(gntr_node *node, const gn_view *view) {
    for (int axis = 0; axis < view->rank; axis++) {
        gntr_node_add(node, view->shape[axis] == 1 ? 0 : view->stride[axis]);
    }
}

static inline gntr_head gntr_head_of(const gntr_record *record, int64_t node) {
    gntr_head head;
    memcpy(&head, record->nodes.words + node, sizeof head);
    return head;
}

// Sets the view's dtype, rank and shape.
void gntr_describe_node(const gntr_record *record, int64_t node, gn_view *view);

static inline int64_t gntr_lowered_nodes(const gntr_record *record) {
    return record->nodes.records + 3 * record->tally.sweeps;
}

static inline void gntr_tally_work(gntr_record *record, double elements) {
    record->tally.work += elements;
    record->tally.largest = elements > record->tally.largest ? elements : record->tally.largest;
    record->sizable_operations += elements > GNTR_TINY;
}

// Counts an element-wise operation in, and what a node of Python's does with an operand.
bool gntr_tally_operation(gntr_record *record, int operation, gn_dtype dtype, double elements);
void gntr_tally_operand(gntr_record *record, const gn_view *operand);

// These return the node, or -1.
int64_t gntr_record_node(gntr_record *record, const gntr_node *node);
// As `dtype`, with the shape that it has.
int64_t gntr_record_cast(gntr_record *record, int64_t operand, gn_dtype dtype);
int64_t gntr_record_part(gntr_record *record, int64_t operand, gntr_complex_part part);
int64_t gntr_record_broadcast(gntr_record *record, int64_t operand, const gn_view *shape);
// For the record's array of that number.
int64_t gntr_record_array(gntr_record *record, int source, bool repeats, int64_t offset,
                          const gn_view *view);

// The number of the detail, which equal ones share; or -1.
int64_t gntr_number_detail(gntr_record *record, PyObject *detail);

// Results follow the nodes only until gntr_take_key has copied their words.
bool gntr_add_result(gntr_record *record, int64_t node, const gn_view *layout, int64_t destination);
// A tuple of (words, details, the number of arrays, fastmath), which is equal for records that run
// as the same program. It drops the results, which begin at the word `end`, even if it fails
// because an exception is set.
PyObject *gntr_take_key(gntr_record *record, int64_t end);
// Finds the prepared program for a key, or has it made. The key may be NULL, after a failure.
PyObject *gntr_program_for(PyObject *key);
