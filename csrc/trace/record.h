// What a trace has recorded: its nodes, and the arrays and numbers that they refer to. The nodes
// hold no address and no number, so equal nodes run as the same program.
#pragma once

#include "trace/store.h"
#include "trace/table.h"

#include "core/place.h"
#include "core/view.h"

// gpunum/_ir/decode.py has the same names.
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
    GNTR_PART, // of a complex number; the detail is a gntr_complex_part
} gntr_kind;

typedef enum {
    GNTR_WHOLE,
    GNTR_REAL,
    GNTR_IMAGINARY
} gntr_complex_part;

// Where a result goes.
enum {
    GNTR_NEW,
    GNTR_GIVEN,      // to an `out`
    GNTR_KEPT,       // to a store
    GNTR_OVERWRITING // the same; and it may overwrite the array whose number is added to this
};

enum {
    GNTR_MAX_OPERANDS = 4,
    GNTR_HEAD_WORDS = 2,
    GNTR_TINY = 16 // elements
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

// Where a number came from: an instruction of the user's code, and the how-manieth from there.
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
    int64_t held_bytes;    // of arrays that only the record may be keeping alive
    double unseen_seconds; // that were pending when the caller could last see none of it
} gntr_tally;

// rounds.c keeps this.
typedef struct {
    int64_t steps; // operations so far
    gntr_site at;  // of the last
    gntr_table sites;
    gntr_table histories;

    gntr_site anchor;
    bool anchor_jumps_back;
    int64_t anchor_step;
    int64_t period;

    int tiny_streak;
    bool shapes_change;
    gntr_table programs;
    int programs_seen;
    double debt; // seconds of scheduling that NumPy's would not have made up for

    int slowness;
    bool turns_direct; // before the user's next step
    int returns;       // from being direct
    int64_t large_work;
    int64_t direct_operations;
    int64_t elements_read;
} gntr_rounds;

// backlog.c keeps this.
typedef struct {
    struct gntr_task *first;
    struct gntr_task *last;
    int tasks;
    double seconds;
} gntr_backlog;

typedef struct {
    PyObject_HEAD
    PyObject *name;
    bool fastmath;
    double copied_bytes; // captured arrays up to this size are copied; negative if none need be
    gntr_table nodes;
    gntr_table numbers;
    gntr_site site;     // of the last number
    PyObject *arrays;   // a list
    PyObject *stores;   // a list with one for each of those; NULL if it is eager
    PyObject *details;  // a dict from each to its number; or NULL
    PyObject *captured; // these three are gpunum/_trace/'s
    PyObject *symbols;
    PyObject *handovers;

    // It may run in several segments, and give up real numbers in between. If not, all that follows
    // is unused, and it must run as one program.
    bool has_segments;
    bool is_strict;
    bool is_one_step; // an operation on DeviceArrays, outside any fused function
    bool may_write;   // as the function's code shows
    bool is_dry;      // nothing of the caller's is written
    bool is_plain;    // so far it can still run as one program that writes only to new arrays
    bool is_direct;   // NumPy does each operation at once
    bool is_busy;     // a segment is running
    bool is_handing;  // a library is working on real arrays
    bool has_shown_symbols;
    bool has_left_values; // where the caller can reach them
    bool is_interrupted;  // by Ctrl-C, so what is left should be done soon
    bool is_frozen;       // as freeze.h describes
    int64_t most_bytes;   // of an array that it was given
    int64_t fetched;      // bytes that were copied from a GPU to be lent
    int64_t segment;
    gntr_tally tally;
    gntr_rounds rounds;
    gntr_backlog backlog;
    struct gntr_value *pending; // the roots whose memory is a node, the newest first
    PyObject *homes;            // a list of the stores of the caller's arrays; or NULL
    PyObject *left_behind;      // it lists the values that the caller can reach; or NULL
    PyObject *observer;         // it is shown each segment, which then waits if it can; or NULL
    PyObject *bar;              // it counts the launches; or NULL
    PyObject *failure;          // the class and arguments of what lost the record; or NULL

    PyObject *device; // the argument
    int resident_on;  // as in gnpy_placement
    int last_device;
    int running_on;        // a GPU that has not been waited for; or GN_CPU
    double queued_seconds; // of the work that it has been given since
    bool has_left_gpu;
    gn_cost seen; // of all segments so far
    int64_t steps_foreseen;

    // While it is open.
    PyObject *token;
    PyObject *outer;
    const PyThreadState *thread;
    const PyObject *context;
    uintptr_t opener; // the frame that opened it, if it has segments
} gntr_trace;

// It runs as soon as one operation is recorded, so nothing can change meanwhile.
static inline bool gntr_is_eager(const gntr_trace *trace) {
    return trace->copied_bytes < 0;
}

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

static inline gntr_head gntr_head_of(const gntr_trace *trace, int64_t node) {
    gntr_head head;
    memcpy(&head, trace->nodes.words + node, sizeof head);
    return head;
}

// Sets the view's dtype, rank and shape.
void gntr_describe_node(const gntr_trace *trace, int64_t node, gn_view *view);

static inline int64_t gntr_lowered_nodes(const gntr_trace *trace) {
    return trace->nodes.records + 3 * trace->tally.sweeps;
}

static inline void gntr_tally_work(gntr_trace *trace, double elements) {
    trace->tally.work += elements;
    trace->tally.largest = elements > trace->tally.largest ? elements : trace->tally.largest;
    trace->rounds.tiny_streak = elements > GNTR_TINY ? 0 : trace->rounds.tiny_streak;
}

// Makes the store one of this segment's arrays, unless it is already.
bool gntr_enlist(gntr_trace *trace, gntr_store *store);

// These return the node, or -1.
int64_t gntr_record(gntr_trace *trace, const gntr_node *node);
// As `dtype`, with the shape that it has.
int64_t gntr_record_cast(gntr_trace *trace, int64_t operand, gn_dtype dtype);
int64_t gntr_record_part(gntr_trace *trace, int64_t operand, gntr_complex_part part);
int64_t gntr_record_broadcast(gntr_trace *trace, int64_t operand, const gn_view *shape);
int64_t gntr_record_input(gntr_trace *trace, gntr_store *store, int64_t offset,
                          const gn_view *view);
// For a trace's array of that number.
int64_t gntr_record_array(gntr_trace *trace, int source, bool repeats, int64_t offset,
                          const gn_view *view);

// Whether two nodes are sure to have the same elements. Equal numbers from two places count.
bool gntr_are_same(const gntr_trace *trace, int64_t a, int64_t b);

// The number of the detail, which equal ones share; or -1.
int64_t gntr_number_detail(gntr_trace *trace, PyObject *detail);
