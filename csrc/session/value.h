// A traced value: what a fused function has in place of an array or a NumPy scalar.
//
// As in NumPy, it is a strided view of some memory, which other values may share. But the memory is
// only a name for a node, or for a store. A node never changes, so a write points the memory at a
// new one, and every view then reads that.
#pragma once

#include "session/trace.h"

#include "core/layout.h"

typedef struct {
    int64_t node;        // what it holds; or -1 if that is in the store
    gn_axis_order order; // in which the node's elements lie
    gntr_store *store;   // or NULL
    int source;          // in an eager trace, which has no stores, the number of its array
    int64_t version;     // counts the writes
    gn_extent reach;
    int views;  // that are alive
    int remats; // times that it has been rematerialised in a later segment
    bool refuses_writes;
    bool is_wanted;          // as a result, so it is never rematerialised
    struct gntr_value *next; // among those that are pending
    struct gntr_value **link;
} gntr_memory;

typedef struct gntr_value {
    PyObject_HEAD
    gn_view view; // with no address
    int64_t offset;
    gntr_trace *trace;
    struct gntr_value *base; // the root, whose memory it shares; or NULL if it is the root
    gntr_memory memory;
    int64_t node;    // as gntr_node_of last found it; or -1
    int64_t version; // of the memory then
    int64_t segment;
    PyObject *outcome; // the array that it has become for good; or NULL
    PyObject *twin; // borrowed from its alias: the real array that other code knows it as; or NULL
    struct gntr_value *older; // among those that are alive
    struct gntr_value **link;
    int position; // of a parameter
    // If it is `z.real` or `z.imag`, its dtype is the part's, but its offset is the whole number's.
    gntr_complex_part part;
    bool is_scalar;
    bool is_weak; // it stands for a Python number
    bool is_read_only;
    bool moves; // with a loop's index
} gntr_value;

static inline gntr_value *gntr_root_of(gntr_value *value) {
    return value->base ? value->base : value;
}

// The base of gpunum._array.traced.Traced.
extern PyTypeObject gntr_value_type;

static inline bool gntr_is_value(PyObject *object) {
    return Py_TYPE(object)->tp_base == &gntr_value_type;
}

// The base of gpunum._array.selection.Selection, which stands for `x[mask]`.
extern PyTypeObject *gntr_deferred_type;

static inline bool gntr_is_traced(PyObject *object) {
    return gntr_is_value(object) || Py_TYPE(object)->tp_base == gntr_deferred_type;
}

#ifdef GN_SANITIZED
#define GNTR_SPARE_VALUES 0 // so that a use after free shows
#else
#define GNTR_SPARE_VALUES 32
#endif

// Takes it off the list of those that are alive.
void gntr_unlink(gntr_value *value);
// In place of tp_free.
void gntr_value_free(gntr_value *value);

// Raises TypeError unless it is one of that trace's.
gntr_value *gntr_value_in(const gntr_trace *trace, PyObject *object);
// The error for a value that is used outside its trace. Returns NULL.
void *gntr_raise_escaped(void);

// In memory of its own, with the view's dtype and shape. It is a scalar if it has no dimensions.
// `node` may be -1, after a failure.
gntr_value *gntr_value_new(gntr_trace *trace, int64_t node, const gn_view *view,
                           const gn_axis_order *order);
gntr_value *gntr_value_of_number(gntr_trace *trace, int64_t node, gn_dtype dtype);
// For a number that is assigned to an array. NULL with no exception if that is left to NumPy.
gntr_value *gntr_value_assigned(gntr_trace *trace, PyObject *given, gn_dtype dtype);

typedef enum {
    GNTR_ARGUMENT, // the caller's
    GNTR_REACHED,  // the same, but it has no place among the trace's arrays unless it is read
    GNTR_SHARED,   // the same, and other code may read it at any time
    GNTR_OWNED,    // nothing else refers to it
} gntr_origin;

// Of an ndarray or a DeviceArray. The caller's come by way of gntr_add_array, unless it is eager.
gntr_value *gntr_value_of_array(gntr_trace *trace, PyObject *array, gntr_origin origin);
// For reading an ndarray that may change before the segment runs: a value for a copy, which equal
// arrays share.
gntr_value *gntr_value_of_snapshot(gntr_trace *trace, PyObject *given);
// It starts `offset` bytes further on. Raises ValueError if it leaves the memory.
gntr_value *gntr_value_view(gntr_value *value, int64_t offset, const gn_view *layout);
// The view of a part of complex numbers; or, for such a view, that of the whole numbers.
gntr_value *gntr_value_part(gntr_value *value, gntr_complex_part part);
// A scalar with the value that one element has now.
gntr_value *gntr_value_element(gntr_value *value, int64_t offset, bool moves);

// It changes whenever the elements may. -1 while other code can change them unseen.
int64_t gntr_version_of(gntr_value *value);
// What it holds now; or -1.
int64_t gntr_node_of(gntr_value *value);
// The same for all of a root's memory.
int64_t gntr_whole_node(gntr_value *root);

// Points a root's memory at a node; and back at its store.
void gntr_hold(gntr_value *root, int64_t node, const gn_axis_order *order);
void gntr_settle(gntr_value *root);

// Reads a permutation of `rank` axes. None is C's order.
bool gntr_parse_order(PyObject *given, int rank, gn_axis_order *order);
