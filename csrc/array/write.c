#include "array/write.h"

#include "python/dtype.h"
#include "record/number.h"
#include "session/failure.h"
#include "session/frame.h"
#include "session/homes.h"
#include "session/rounds.h"

// An array that has a store keeps its shape. Any other takes that of the view which replaces it.
static bool covers_all(const gntr_memory *memory, int64_t offset, const gn_view *view,
                       gn_axis_order *order) {
    const gntr_store *store = memory->store;
    if (store && (store->home || store->has_gaps)) {
        *order = memory->order;
        return offset == 0 && gn_same_layout(view, &store->layout);
    }
    if (offset != 0 || gn_view_bytes(view) != memory->reach.end) {
        return false;
    }
    gn_own_order(view, order);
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
    const int64_t number =
        moves && base >= 0 ? gntr_record_offset(&trace->record, &offset, &view) : 0;
    if (base < 0 || number < 0) {
        return -1;
    }
    gn_view whole;
    gntr_describe_node(&trace->record, base, &whole);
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
    trace->record.tally.updates++;
    gntr_tally_work(&trace->record, (double)gn_view_size(&view));
    return gntr_record_node(&trace->record, &node);
}

static bool takes_writes(gntr_value *target) {
    return !target->is_read_only && !target->is_scalar &&
           !gntr_root_of(target)->memory.refuses_writes && target->part == GNTR_WHOLE;
}

static bool can_put_off(gntr_trace *trace, gntr_store *store) {
    return !store || (gntr_prepare_write(trace, store) && !store->is_pinned &&
                      !gntr_is_open_to_others(trace, store));
}

static bool note_written(gntr_store *store, int64_t offset, const gn_view *view) {
    return !store || !store->home || gntr_store_note_write(store, offset, view);
}

typedef struct {
    int64_t first;
    int64_t stride;
} vector;

// Whether they have a common element whose index in `a` is the lower, among those that lie first
// and last. The difference of the indices changes steadily in between.
static bool comes_sooner_in(vector a, vector b, int64_t length) {
    const bool is_a_sparser = a.stride > b.stride;
    const vector sparse = is_a_sparser ? a : b;
    const vector dense = is_a_sparser ? b : a;
    const int64_t gap = dense.first - sparse.first;
    const int64_t low = gn_max(gap / sparse.stride, 0);
    const int64_t high = gn_min((gap + (length - 1) * dense.stride) / sparse.stride, length - 1);
    for (int64_t k = low; k <= high; k++) {
        k = k > low + dense.stride ? gn_max(k, high - dense.stride) : k;
        const int64_t place = k * sparse.stride - gap;
        const int64_t other = place / dense.stride;
        if (place >= 0 && place % dense.stride == 0 && (is_a_sparser ? k < other : other < k)) {
            return true;
        }
    }
    return false;
}

// NumPy copies a vector to another in its own memory with no buffer, unless they run opposite ways.
// If their strides differ it may then read what it has written, as in `x[::2] = x[:n]`.
static bool reads_its_writes(int64_t offset, const gn_view *view, const gntr_value *source) {
    const gn_view *read = &source->view;
    const int64_t length = view->rank == 1 && read->rank ? read->shape[read->rank - 1] : 0;
    vector to = {offset, length > 1 ? view->stride[0] : 0};
    vector from = {source->offset, length > 1 ? read->stride[read->rank - 1] : 0};
    if (!to.stride || !from.stride || to.stride == from.stride ||
        (to.stride < 0) != (from.stride < 0)) {
        return false;
    }
    if (to.stride < 0) {
        to = (vector){to.first + (length - 1) * to.stride, -to.stride};
        from = (vector){from.first + (length - 1) * from.stride, -from.stride};
    }
    const bool runs_back = from.first < to.first && to.first < from.first + length * from.stride;
    return runs_back ? comes_sooner_in(from, to, length) : comes_sooner_in(to, from, length);
}

// A DeviceArray's source is read whole first.
static bool is_for_numpy(gntr_value *root, int64_t offset, const gn_view *view,
                         gntr_value *source) {
    return gntr_root_of(source) == root && gntr_has_segments(root->trace) &&
           root->trace->session.resident_on == GN_AUTO && reads_its_writes(offset, view, source);
}

bool gntr_write(gntr_value *target, const gntr_indexed *part, gntr_value *source, bool is_users) {
    gntr_trace *trace = target->trace;
    gntr_value *root = gntr_root_of(target);
    gntr_store *store = root->memory.store;
    const gn_view *view = part ? &part->view : &target->view;
    const int64_t offset = target->offset + (part ? part->offset : 0);
    if (!takes_writes(target) || !gn_broadcasts_to(&source->view, view)) {
        return false;
    }
    // Python ends `x[i] += y` by assigning the view to itself.
    const bool is_itself = gntr_root_of(source) == root && source->offset == offset &&
                           source->part == GNTR_WHOLE && gn_same_layout(&source->view, view);
    if (is_itself || gn_view_size(view) == 0) {
        return true;
    }
    if (is_for_numpy(root, offset, view, source) || !can_put_off(trace, store)) {
        return false;
    }
    gn_axis_order order;
    const bool is_all = covers_all(&root->memory, offset, view, &order);
    if (is_all ? !gn_same_shape(&source->view, view) && view->rank > 0 && !gntr_has_segments(trace)
               : !gntr_has_segments(trace) || root->memory.reach.end >= GN_FARTHEST) {
        return false;
    }
    int64_t node = gntr_node_of(source);
    node = node < 0 ? -1 : gntr_record_cast(&trace->record, node, view->dtype);
    if (node >= 0 && is_all && !gn_same_shape(&source->view, view)) {
        node = gntr_record_broadcast(&trace->record, node, view);
    } else if (node >= 0 && !is_all) {
        order = root->memory.order;
        node = record_update(root, offset, view, target->moves || (part && part->moves), node);
    }
    if (node < 0 || !note_written(store, offset, is_all ? NULL : view)) {
        return false;
    }
    gntr_hold(root, node, &order);
    if (!is_all && is_users) {
        gntr_note_write(trace, gn_view_size(view));
    }
    return true;
}

bool gntr_assign(gntr_value *target, const gntr_indexed *part, PyObject *given) {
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
