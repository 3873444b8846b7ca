#include "session/value.h"

#include "python/array.h"
#include "python/device_array.h"
#include "python/hooks.h"
#include "python/placement.h"
#include "record/number.h"
#include "session/frame.h"

enum {
    MOST_SNAPSHOTS = 256,
    FEW_BYTES = 1 << 16
};

PyTypeObject *gntr_deferred_type;

void *gntr_raise_escaped(void) {
    PyErr_SetString(
        PyExc_TypeError,
        "a traced value was used on another thread than its fused function's, or outside its "
        "integrand. Pass np.array(x) to the thread, or return the value and use the result.");
    return NULL;
}

gntr_value *gntr_value_in(const gntr_trace *trace, PyObject *object) {
    return gntr_is_value(object) && ((gntr_value *)object)->trace == trace ? (gntr_value *)object
                                                                           : gntr_raise_escaped();
}

static gntr_memory *memory_of(gntr_value *value) {
    return &gntr_root_of(value)->memory;
}

// A value is too large for Python's own lists of free blocks, and most live for one operation.
static gntr_value *spare[GNTR_SPARE_VALUES + 1];
static int spares;

void gntr_value_free(gntr_value *value) {
    if (spares < GNTR_SPARE_VALUES) {
        spare[spares++] = value;
    } else {
        Py_TYPE(value)->tp_free(value);
    }
}

// The garbage collector does not see a spare one, and could find no cycle through it anyway.
static gntr_value *allocate(PyTypeObject *type) {
    if (spares == 0) {
        return (gntr_value *)type->tp_alloc(type, 0);
    }
    gntr_value *self = spare[--spares];
    memset(&self->view, 0, offsetof(gn_view, shape));
    memset(&self->offset, 0, sizeof *self - offsetof(gntr_value, offset));
    return (gntr_value *)PyObject_Init((PyObject *)self, type);
}

// Its strides and its memory are left to the caller.
static gntr_value *create(gntr_trace *trace, gn_dtype dtype, int rank, const int64_t *shape) {
    PyTypeObject *type = (PyTypeObject *)gnpy_hook(GNPY_TRACED);
    gntr_value *self = type ? allocate(type) : NULL;
    if (self) {
        self->trace = (gntr_trace *)Py_NewRef(trace);
        self->older = trace->session.alive;
        self->link = &trace->session.alive;
        if (self->older) {
            self->older->link = &self->older;
        }
        trace->session.alive = self;
        self->node = -1;
        self->memory.node = -1;
        self->view.dtype = dtype;
        self->view.rank = rank;
        for (int axis = 0; axis < rank; axis++) {
            self->view.shape[axis] = shape[axis];
        }
    }
    return self;
}

void gntr_hold(gntr_value *root, int64_t node, const gn_axis_order *order) {
    gntr_memory *memory = &root->memory;
    gntr_trace *trace = root->trace;
    memory->node = node;
    memory->order = *order;
    memory->version++;
    memory->remats = 0;
    if (!memory->link) {
        memory->next = trace->session.pending;
        memory->link = &trace->session.pending;
        if (memory->next) {
            memory->next->memory.link = &memory->next;
        }
        trace->session.pending = root;
    }
}

void gntr_unlink(gntr_value *value) {
    *value->link = value->older;
    if (value->older) {
        value->older->link = value->link;
    }
}

void gntr_settle(gntr_value *root) {
    gntr_memory *memory = &root->memory;
    memory->node = -1;
    memory->version++;
    if (memory->link) {
        *memory->link = memory->next;
        if (memory->next) {
            memory->next->memory.link = memory->link;
        }
        memory->link = NULL;
    }
}

gntr_value *gntr_value_new(gntr_trace *trace, int64_t node, const gn_view *view,
                           const gn_axis_order *order) {
    gntr_value *self = node < 0 ? NULL : create(trace, view->dtype, view->rank, view->shape);
    if (self && !gn_view_pack(&self->view, order)) {
        gnpy_check_size(&self->view);
        Py_CLEAR(self);
    }
    if (self) {
        gntr_hold(self, node, order);
        self->memory.reach = gn_view_extent(&self->view);
        self->node = node;
        self->version = self->memory.version;
        self->segment = trace->session.segment;
        self->is_scalar = view->rank == 0;
    }
    return self;
}

gntr_value *gntr_value_of_number(gntr_trace *trace, int64_t node, gn_dtype dtype) {
    static const gn_axis_order no_axes;
    gn_view view;
    view.dtype = dtype;
    view.rank = 0;
    view.shape[0] = 0; // or GCC takes the shape for uninitialised
    return gntr_value_new(trace, node, &view, &no_axes);
}

// NumPy refuses some numbers that are assigned to integers.
gntr_value *gntr_value_assigned(gntr_trace *trace, PyObject *given, gn_dtype dtype) {
    gntr_number number;
    const bool ok = !gn_is_complex(dtype) && gntr_number_from(given, &number) &&
                    (gn_is_float(dtype) || number.dtype == dtype ||
                     (number.is_weak && number.dtype == GN_INT64)) &&
                    gntr_number_convert(&number, dtype);
    return ok ? gntr_value_of_number(trace, gntr_record_number(&trace->record, number), dtype)
              : NULL;
}

static bool give_store(gntr_value *self, const gnpy_array *array, gntr_origin origin) {
    gntr_trace *trace = self->trace;
    const bool is_callers = origin != GNTR_OWNED && trace->mode != GNTR_EXPLAIN;
    gntr_store *store = self->memory.store = gntr_store_of(array->object, is_callers);
    gnpy_placement placement = {.name = PyUnicode_AsUTF8(trace->record.name),
                                .resident_on = trace->session.resident_on};
    if (!store || !placement.name || !gnpy_place_operand(&placement, array->device)) {
        return false;
    }
    trace->session.resident_on = placement.resident_on;
    trace->session.last_device = array->device >= 0 ? array->device : trace->session.last_device;
    store->is_borrowed = origin != GNTR_OWNED && trace->mode == GNTR_EXPLAIN;
    store->is_pinned = origin == GNTR_SHARED && is_callers;
    store->is_fixed = is_callers && !trace->session.is_converted && gntr_is_fixed(array->object);
    gn_own_order(&array->view, &self->memory.order);
    self->memory.refuses_writes = !gntr_has_segments(trace);
    self->is_read_only = array->device == GN_AUTO
                             ? !PyArray_ISWRITEABLE((PyArrayObject *)array->object)
                             : ((gnpy_device_array *)array->object)->read_only;
    const bool has_place = origin == GNTR_ARGUMENT || !gntr_has_segments(trace);
    return !has_place ||
           (gntr_enlist(trace, store) &&
            PyList_SetItem(trace->record.arrays, store->source, Py_NewRef(array->object)) == 0);
}

gntr_value *gntr_value_of_array(gntr_trace *trace, PyObject *array, gntr_origin origin) {
    gnpy_array described;
    described.object = array;
    const gn_view *view = &described.view;
    gntr_value *self = gnpy_array_describe(&described)
                           ? create(trace, view->dtype, view->rank, view->shape)
                           : NULL;
    if (!self) {
        return NULL;
    }
    memcpy(self->view.stride, view->stride, view->rank * sizeof *view->stride);
    self->memory.reach = gn_view_extent(view);
    trace->session.most_bytes = gn_max(trace->session.most_bytes, gn_view_bytes(view));
    self->memory.refuses_writes = true;
    self->memory.source = (int)PyList_GET_SIZE(trace->record.arrays);
    if (trace->mode == GNTR_EAGER ? PyList_Append(trace->record.arrays, array) < 0
                                  : !give_store(self, &described, origin)) {
        Py_CLEAR(self);
    }
    return self;
}

// A large array is known by its address, and then compared.
static PyObject *snapshot_key(PyArrayObject *array, bool is_few) {
    const size_t axes = PyArray_NDIM(array) * sizeof(npy_intp);
    const int64_t head[] = {PyArray_TYPE(array), PyArray_ISBYTESWAPPED(array), PyArray_NDIM(array),
                            is_few ? 0 : (intptr_t)PyArray_DATA(array)};
    const size_t bytes = is_few ? PyArray_NBYTES(array) : 0;
    PyObject *key = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(sizeof head + 2 * axes + bytes));
    if (key) {
        char *next = mempcpy(PyBytes_AS_STRING(key), head, sizeof head);
        if (axes) {
            next = mempcpy(mempcpy(next, PyArray_DIMS(array), axes), PyArray_STRIDES(array), axes);
        }
        memcpy(next, PyArray_DATA(array), bytes);
    }
    return key;
}

static bool holds_the_same(gntr_value *snapshot, PyArrayObject *array, bool is_few) {
    const gntr_store *store = snapshot->memory.store;
    PyArrayObject *copy = (PyArrayObject *)store->copy[GNTR_HOST];
    return copy && !store->is_written &&
           (is_few || memcmp(PyArray_DATA(copy), PyArray_DATA(array), PyArray_NBYTES(array)) == 0);
}

gntr_value *gntr_value_of_snapshot(gntr_trace *trace, PyObject *given) {
    PyObject **snapshots = &trace->session.snapshots;
    if (!*snapshots || PyDict_GET_SIZE(*snapshots) > MOST_SNAPSHOTS) {
        Py_XSETREF(*snapshots, PyDict_New());
    }
    const bool has_gaps = !PyArray_ISONESEGMENT((PyArrayObject *)given);
    PyArrayObject *array =
        (PyArrayObject *)(has_gaps ? PyArray_NewCopy((PyArrayObject *)given, NPY_KEEPORDER)
                                   : Py_NewRef(given));
    const bool is_few = array && PyArray_NBYTES(array) <= FEW_BYTES;
    PyObject *key =
        array && *snapshots ? snapshot_key(is_few ? array : (PyArrayObject *)given, is_few) : NULL;
    gntr_value *value = key ? (gntr_value *)PyDict_GetItem(*snapshots, key) : NULL;
    if (value && holds_the_same(value, array, is_few)) {
        Py_INCREF(value);
    } else if (key) {
        PyObject *copy = has_gaps ? Py_NewRef(array) : PyArray_NewCopy(array, NPY_KEEPORDER);
        value = copy ? gntr_value_of_array(trace, copy, GNTR_OWNED) : NULL;
        Py_XDECREF(copy);
        if (value && PyDict_SetItem(*snapshots, key, (PyObject *)value) < 0) {
            Py_CLEAR(value);
        }
    }
    Py_XDECREF(key);
    Py_XDECREF(array);
    return value;
}

// A value that is only ever reduced may be larger than any memory, and offsets in it would
// overflow.
static bool check_within(gntr_value *value, gn_extent extent) {
    const gn_extent reach = memory_of(value)->reach;
    if (reach.end >= GN_FARTHEST) {
        PyErr_SetString(PyExc_ValueError, "array is too big to index; check how it broadcasts");
        return false;
    }
    if (!gn_extent_holds(reach, extent)) {
        PyErr_SetString(PyExc_ValueError, "a view would reach outside its array");
        return false;
    }
    return true;
}

static gntr_value *view_of_array(gntr_value *value, int64_t offset, const gn_view *layout) {
    const gn_dtype dtype = value->view.dtype;
    const gn_extent extent =
        gn_extent_of(value->offset + offset, dtype, layout->rank, layout->shape, layout->stride);
    if (!check_within(value, extent)) {
        return NULL;
    }
    gntr_value *self = create(value->trace, dtype, layout->rank, layout->shape);
    if (self) {
        memcpy(self->view.stride, layout->stride, layout->rank * sizeof *layout->stride);
        self->offset = gn_extent_is_empty(extent) ? 0 : value->offset + offset;
        self->base = (gntr_value *)Py_NewRef(gntr_root_of(value));
        self->base->memory.views++;
        self->moves = value->moves;
        self->part = value->part;
        self->is_read_only = value->is_read_only;
    }
    return self;
}

// A scalar never changes, so NumPy makes a new array for a view of one.
gntr_value *gntr_value_view(gntr_value *value, int64_t offset, const gn_view *layout) {
    if (!value->is_scalar) {
        return view_of_array(value, offset, layout);
    }
    gntr_value *copy = gntr_value_of_number(value->trace, gntr_node_of(value), value->view.dtype);
    gntr_value *view = copy ? view_of_array(copy, offset, layout) : NULL;
    Py_XDECREF(copy);
    return view;
}

gntr_value *gntr_value_part(gntr_value *value, gntr_complex_part part) {
    const gn_dtype whole = gntr_root_of(value)->view.dtype;
    if (!gn_is_complex(whole)) {
        return (gntr_value *)Py_NewRef(value);
    }
    if (value->is_scalar) {
        const int64_t node = gntr_node_of(value);
        return gntr_value_of_number(
            value->trace, node < 0 ? -1 : gntr_record_part(&value->trace->record, node, part),
            gn_part_dtype(whole));
    }
    gntr_value *self = view_of_array(value, 0, &value->view);
    if (self) {
        self->part = part;
        self->view.dtype = part == GNTR_WHOLE ? whole : gn_part_dtype(whole);
    }
    return self;
}

static bool is_whole(const gntr_trace *trace, const gntr_memory *memory, int64_t offset,
                     const gn_view *view) {
    const int64_t *words = trace->record.nodes.words + memory->node;
    gntr_head head;
    memcpy(&head, words, sizeof head);
    return offset == 0 && head.rank == view->rank &&
           memcmp(words + GNTR_HEAD_WORDS, view->shape, view->rank * sizeof *words) == 0 &&
           gn_view_is_packed(view, &memory->order);
}

int64_t gntr_whole_node(gntr_value *root) {
    gntr_store *store = root->memory.store;
    if (root->memory.node >= 0) {
        return root->memory.node;
    }
    if (!store || root->trace->session.failure) {
        PyErr_SetString(PyExc_RuntimeError, "an earlier step of this fused call failed");
        return -1;
    }
    return gntr_record_input(root->trace, store, 0, &store->frame);
}

// Code that holds the memory may write to it at any time, so its numbers are copied now.
static int64_t record_snapshot(gntr_trace *trace, const gntr_store *store, int64_t offset,
                               const gn_view *view) {
    PyObject *part = gntr_view_in(store->copy[GNTR_HOST], store, offset, view, false);
    gntr_value *value = part ? gntr_value_of_snapshot(trace, part) : NULL;
    const int64_t node = value ? gntr_node_of(value) : -1;
    Py_XDECREF(value);
    Py_XDECREF(part);
    return node;
}

// A scalar that the host has is a number like any other, and need not be uploaded.
static bool is_number(const gntr_trace *trace, const gntr_store *store, gntr_number *number) {
    PyObject *host = store->copy[GNTR_HOST];
    return gntr_has_segments(trace) && store->frame.rank == 0 && host && !store->home &&
           !store->awaited && !store->is_symbolic && gntr_number_from(host, number);
}

static int64_t record_within(gntr_value *root, int64_t offset, const gn_view *view, bool moves) {
    gntr_trace *trace = root->trace;
    const int64_t base = gntr_whole_node(root);
    const int64_t number =
        moves && base >= 0 ? gntr_record_offset(&trace->record, &offset, view) : 0;
    if (base < 0 || number < 0) {
        return -1;
    }
    gntr_node node;
    gntr_node_begin(&node, moves ? GNTR_SLICE : GNTR_VIEW, view, 1 + moves, offset);
    gntr_node_add(&node, base);
    if (moves) {
        gntr_node_add(&node, number);
    }
    gntr_node_add_strides(&node, view);
    for (int place = 0; place < gntr_head_of(&trace->record, base).rank; place++) {
        gntr_node_add(&node, root->memory.order.axis[place]);
    }
    return gntr_record_node(&trace->record, &node);
}

static int64_t record_view(gntr_value *root, int64_t offset, const gn_view *view, bool moves) {
    gntr_trace *trace = root->trace;
    const gntr_memory *memory = &root->memory;
    gntr_store *store = memory->store;
    if (memory->node < 0 && trace->mode == GNTR_EAGER) {
        return gntr_record_array(&trace->record, memory->source, gn_view_repeats(&root->view),
                                 offset, view);
    }
    if (store && gntr_is_open_to_others(trace, store)) {
        return record_snapshot(trace, store, offset, view);
    }
    gn_view packed;
    const bool is_packed = !store || !store->has_gaps || store->is_repacked || memory->node >= 0;
    if (is_packed && store && store->has_gaps) {
        gn_view_copy(&packed, view);
        gntr_repack(&store->layout, &memory->order, &offset, &packed);
        view = &packed;
    }
    moves = moves && is_packed && gn_view_size(view) > 0;
    if (memory->node < 0 && store && !moves && !trace->session.failure) {
        gntr_number number;
        return view->rank == 0 && is_number(trace, store, &number)
                   ? gntr_record_number(&trace->record, number)
                   : gntr_record_input(trace, store, offset, view);
    }
    return memory->node >= 0 && is_whole(trace, memory, offset, view)
               ? memory->node
               : record_within(root, offset, view, moves);
}

// For a view in the value's memory, with the value's dtype.
static int64_t record_in(gntr_value *value, int64_t offset, const gn_view *view, bool moves) {
    gntr_value *root = gntr_root_of(value);
    if (value->part == GNTR_WHOLE) {
        return record_view(root, offset, view, moves);
    }
    gn_view whole;
    gn_view_copy(&whole, view);
    whole.dtype = root->view.dtype;
    const int64_t node = record_view(root, offset, &whole, moves);
    return node < 0 ? -1 : gntr_record_part(&value->trace->record, node, value->part);
}

int64_t gntr_node_of(gntr_value *value) {
    gntr_value *root = gntr_root_of(value);
    const gntr_memory *memory = &root->memory;
    const bool is_open = memory->store && gntr_is_open_to_others(value->trace, memory->store);
    if (value->node < 0 || value->version != memory->version ||
        value->segment != value->trace->session.segment || is_open) {
        value->node = record_in(value, value->offset, &value->view, value->moves);
        // What is lent may have changed by the time that it comes back.
        value->version = is_open ? -1 : memory->version;
        value->segment = value->trace->session.segment;
    }
    return value->node;
}

gntr_value *gntr_value_element(gntr_value *value, int64_t offset, bool moves) {
    gn_view view;
    memset(&view, 0, offsetof(gn_view, shape));
    view.dtype = value->view.dtype;
    offset += value->offset;
    const int64_t node = check_within(value, gn_extent_of(offset, view.dtype, 0, NULL, NULL))
                             ? record_in(value, offset, &view, moves || value->moves)
                             : -1;
    return gntr_value_of_number(value->trace, node, view.dtype);
}

bool gntr_parse_order(PyObject *given, int rank, gn_axis_order *order) {
    int64_t axes[GN_MAX_RANK] = {0};
    const int count = given == Py_None ? rank : gnpy_parse_integers(given, axes);
    bool listed[GN_MAX_RANK] = {false};
    bool ok = count == rank;
    for (int place = 0; ok && place < rank; place++) {
        const int64_t axis = given == Py_None ? place : axes[place];
        ok = axis >= 0 && axis < rank && !listed[axis];
        listed[ok ? axis : 0] = true;
        order->axis[place] = (uint8_t)axis;
    }
    if (!ok && count >= 0) {
        PyErr_SetString(PyExc_ValueError, "an order must name each axis once");
    }
    return ok;
}

int64_t gntr_version_of(gntr_value *value) {
    const gntr_memory *memory = &gntr_root_of(value)->memory;
    const bool is_open = memory->store && (memory->store->is_pinned ||
                                           gntr_is_open_to_others(value->trace, memory->store));
    return is_open ? -1 : memory->version;
}
