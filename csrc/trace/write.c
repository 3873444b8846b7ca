#include "trace/write.h"

#include "python/array.h"
#include "python/dtype.h"
#include "python/hooks.h"
#include "trace/failure.h"
#include "trace/number.h"
#include "trace/rounds.h"
#include "trace/segment.h"

bool gntr_pin(gntr_trace *trace, gntr_store *store) {
    if (store->is_pinned) {
        return true;
    }
    trace->is_plain = false;
    if (store->is_written && !(gntr_flush(trace, NULL, false) && gntr_catch_up(trace) &&
                               gntr_write_back(trace, store))) {
        return false;
    }
    store->is_pinned = true;
    if (store->home) {
        gntr_store_hold(store, PyArray_Check(store->home) ? GNTR_HOST : GNTR_GPU, store->home);
    }
    return true;
}

// -1 after a failure. On a GPU, arrays that interleave count as overlapping.
static int overlap(const gntr_store *a, const gntr_store *b) {
    if (a == b || !gn_views_overlap(&a->layout, &b->layout)) {
        return false;
    }
    PyObject *shared = a->layout.on_gpu
                           ? Py_NewRef(Py_True)
                           : gnpy_call_hook(GNPY_SHARES_MEMORY, "(OO)", a->home, b->home);
    const int answer = shared ? PyObject_IsTrue(shared) : -1;
    Py_XDECREF(shared);
    return answer;
}

// Pins it and each that it overlaps, if one of the two is written.
static bool pin_overlapping(gntr_trace *trace, gntr_store *store, bool is_written) {
    for (Py_ssize_t i = 0; trace->homes && i < PyList_GET_SIZE(trace->homes); i++) {
        gntr_store *other = (gntr_store *)PyList_GET_ITEM(trace->homes, i);
        const int shared = is_written || other->is_written ? overlap(store, other) : false;
        if (shared < 0 || (shared && !(gntr_pin(trace, store) && gntr_pin(trace, other)))) {
            return false;
        }
    }
    return true;
}

bool gntr_add_home(gntr_trace *trace, gntr_store *store) {
    trace->homes = trace->homes ? trace->homes : PyList_New(0);
    return trace->homes && (trace->is_plain || pin_overlapping(trace, store, false)) &&
           PyList_Append(trace->homes, (PyObject *)store) == 0;
}

bool gntr_prepare_write(gntr_trace *trace, gntr_store *store) {
    if (store->is_written) {
        return true;
    }
    // The code may not have shown this write. It must not happen if an earlier step was in error.
    trace->may_write |= store->home != NULL;
    if (store->home && trace->tally.checks && !gntr_flush(trace, NULL, false)) {
        return false;
    }
    trace->is_plain &= !store->home && !store->is_borrowed;
    const bool ok = (!store->home || pin_overlapping(trace, store, true)) &&
                    (!store->has_gaps || gntr_is_nested(&store->layout) || gntr_pin(trace, store));
    store->is_written = ok;
    return ok;
}

static bool is_same_shape(const gn_view *a, const gn_view *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

static bool is_same_layout(const gn_view *a, const gn_view *b) {
    bool same = is_same_shape(a, b);
    for (int axis = 0; same && axis < a->rank; axis++) {
        same = a->shape[axis] == 1 || a->stride[axis] == b->stride[axis];
    }
    return same;
}

static bool broadcasts_to(const gn_view *view, const gn_view *target) {
    bool fits = view->rank <= target->rank;
    for (int back = 1; fits && back <= view->rank; back++) {
        const int64_t length = view->shape[view->rank - back];
        fits = length == 1 || length == target->shape[target->rank - back];
    }
    return fits;
}

// An array that has a store keeps its shape. Any other takes that of the view which replaces it.
static bool covers_all(const gntr_memory *memory, int64_t offset, const gn_view *view,
                       gn_axis_order *order) {
    const gntr_store *store = memory->store;
    if (store && (store->home || store->has_gaps)) {
        *order = memory->order;
        return offset == 0 && is_same_layout(view, &store->layout);
    }
    if (offset != 0 || gn_view_bytes(view) != memory->reach.end) {
        return false;
    }
    gn_common_order(&view, 1, view->rank, order);
    return gn_view_is_packed(view, order);
}

static int64_t record_update(gntr_value *root, int64_t offset, const gn_view *given, bool moves,
                             int64_t value) {
    gntr_trace *trace = root->trace;
    const gntr_memory *memory = &root->memory;
    gn_view view;
    gn_view_copy(&view, given);
    if (memory->store && memory->store->has_gaps) {
        gntr_repack(&memory->store->layout, &memory->order, &offset, &view);
    }
    const int64_t base = gntr_check_room(trace, memory->reach.end) ? gntr_whole_node(root) : -1;
    const int64_t number = moves && base >= 0 ? gntr_record_offset(trace, &offset, &view) : 0;
    if (base < 0 || number < 0) {
        return -1;
    }
    gn_view whole;
    gntr_describe_node(trace, base, &whole);
    gntr_node node;
    gntr_node_begin(&node, GNTR_UPDATE, &whole, moves ? 3 : 2, offset);
    gntr_node_add(&node, base);
    gntr_node_add(&node, value);
    if (moves) {
        gntr_node_add(&node, number);
    }
    for (int place = 0; place < whole.rank; place++) {
        gntr_node_add(&node, memory->order.axis[place]);
    }
    for (int axis = 0; axis < view.rank; axis++) {
        gntr_node_add(&node, view.shape[axis]);
    }
    gntr_node_add_strides(&node, &view);
    trace->tally.updates++;
    gntr_tally_work(trace, (double)gn_view_size(&view));
    return gntr_record(trace, &node);
}

bool gntr_write(gntr_value *target, const gntr_part *part, gntr_value *source, bool is_users) {
    gntr_trace *trace = target->trace;
    gntr_value *root = gntr_root_of(target);
    gntr_store *store = root->memory.store;
    const gn_view *view = part ? &part->view : &target->view;
    const int64_t offset = target->offset + (part ? part->offset : 0);
    if (target->is_read_only || target->is_scalar || root->memory.refuses_writes ||
        target->part != GNTR_WHOLE || !broadcasts_to(&source->view, view)) {
        return false;
    }
    // Python ends `x[i] += y` by assigning the view to itself.
    const bool is_itself = gntr_root_of(source) == root && source->offset == offset &&
                           source->part == GNTR_WHOLE && is_same_layout(&source->view, view);
    if (is_itself || gn_view_size(view) == 0) {
        return true;
    }
    if (store && (!gntr_prepare_write(trace, store) || store->is_pinned || gntr_is_lent(store))) {
        return false;
    }
    gn_axis_order order;
    const bool is_all = covers_all(&root->memory, offset, view, &order);
    if (is_all ? !is_same_shape(&source->view, view) && view->rank > 0 && !trace->has_segments
               : !trace->has_segments || root->memory.reach.end >= GN_FARTHEST) {
        return false;
    }
    int64_t node = gntr_node_of(source);
    node = node < 0 ? -1 : gntr_record_cast(trace, node, view->dtype);
    if (node >= 0 && is_all && !is_same_shape(&source->view, view)) {
        node = gntr_record_broadcast(trace, node, view);
    } else if (node >= 0 && !is_all) {
        order = root->memory.order;
        node = record_update(root, offset, view, target->moves || (part && part->moves), node);
    }
    if (node < 0) {
        return false;
    }
    gntr_hold(root, node, &order);
    return is_all || !is_users ||
           gntr_note_tiny(trace,
                          gn_view_size(view) == 1 ? GNTR_ELEMENT_LOOP : GNTR_CHANGING_SHAPES);
}

bool gntr_assign(gntr_value *target, const gntr_part *part, PyObject *given) {
    if (gntr_is_value(given)) {
        gntr_value *source = (gntr_value *)given;
        const gn_dtype dtype = target->view.dtype;
        // NumPy refuses a scalar that an integer cannot hold.
        const bool fits = !source->is_scalar || source->view.dtype == dtype || dtype == GN_BOOL ||
                          gn_is_float(dtype) || gn_is_complex(dtype) ||
                          gnpy_can_cast(source->view.dtype, dtype, NPY_SAFE_CASTING);
        return source->trace == target->trace && !source->is_weak && fits &&
               gn_is_complex(source->view.dtype) <= gn_is_complex(dtype) &&
               gntr_write(target, part, source, true);
    }
    gntr_value *source = gntr_value_assigned(target->trace, given, target->view.dtype);
    const bool written = source && gntr_write(target, part, source, true);
    Py_XDECREF(source);
    return written;
}
