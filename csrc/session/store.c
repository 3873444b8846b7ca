#include "session/store.h"

#include "python/array.h"
#include "python/copy.h"
#include "python/device_array.h"
#include "python/hooks.h"
#include "session/frame.h"
#include "session/views.h"
#include "python/interrupts.h"

#include <structmember.h>

enum {
    MOST_WRITTEN_VIEWS = 4096,
    MOST_DOWNLOADS = 8,
    MOST_SPREAD =
        4 // an array with gaps is uploaded whole only if it spans this many times its size
};

int64_t gntr_gpu_bytes;

static int64_t counted_bytes(const gntr_store *store) {
    PyObject *copy = store->copy[GNTR_GPU];
    return copy && copy != store->home ? gn_view_bytes(&((gnpy_device_array *)copy)->view) : 0;
}

static void set_copy(gntr_store *store, gntr_side side, PyObject *array) {
    if (side == GNTR_HOST && array != store->copy[side]) {
        Py_CLEAR(store->window);
    }
    gntr_gpu_bytes -= counted_bytes(store);
    Py_XSETREF(store->copy[side], Py_XNewRef(array));
    gntr_gpu_bytes += counted_bytes(store);
}

void gntr_store_hold(gntr_store *store, gntr_side side, PyObject *array) {
    store->is_borrowed &= array == store->copy[side];
    set_copy(store, side, array);
    set_copy(store, side == GNTR_HOST ? GNTR_GPU : GNTR_HOST, NULL);
}

gntr_store *gntr_store_new(void) {
    gntr_store *self = PyObject_New(gntr_store, &gntr_store_type);
    if (self) {
        const size_t head = offsetof(gntr_store, copy);
        memset((char *)self + head, 0, offsetof(gntr_store, layout) - head);
        memset(&self->frame, 0, offsetof(gn_view, shape));
        self->segment = -1;
    }
    return self;
}

bool gntr_is_packed(const gn_view *view) {
    gn_axis_order order;
    gn_own_order(view, &order);
    return gn_view_is_packed(view, &order);
}

bool gntr_is_fixed(PyObject *array) {
    while (array && PyArray_Check(array)) {
        array = PyArray_BASE((PyArrayObject *)array);
    }
    Py_buffer buffer;
    if (!array || !PyObject_CheckBuffer(array) ||
        PyObject_GetBuffer(array, &buffer, PyBUF_FULL_RO) < 0) {
        gnpy_ignore_failure();
        return false;
    }
    const bool is_fixed = buffer.readonly && !PyMemoryView_Check(array);
    PyBuffer_Release(&buffer);
    return is_fixed;
}

gntr_store *gntr_store_of(PyObject *array, bool is_callers) {
    gnpy_array described;
    described.object = array;
    const gn_view *view = &described.view;
    gntr_store *self = gnpy_array_describe(&described) ? gntr_store_new() : NULL;
    if (!self) {
        return NULL;
    }
    PyObject *own = described.device == GN_CPU
                        ? gntr_ndarray_over(array, view, !((gnpy_device_array *)array)->read_only)
                        : Py_NewRef(array);
    if (!own) {
        Py_DECREF(self);
        return NULL;
    }
    gn_view_copy(&self->layout, view);
    gn_view_copy(&self->frame, view);
    self->has_gaps = !gntr_is_packed(view);
    self->home = is_callers ? Py_NewRef(own) : NULL;
    self->given = is_callers ? Py_NewRef(array) : NULL;
    set_copy(self, view->on_gpu ? GNTR_GPU : GNTR_HOST, own);
    Py_DECREF(own);
    return self;
}

int64_t gntr_in_frame(const gntr_store *store, int64_t offset, gn_view *view) {
    if (store->is_repacked) {
        gn_axis_order order;
        gn_own_order(&store->layout, &order);
        gntr_repack(&store->layout, &order, &offset, view);
    }
    return offset;
}

static bool is_all_of(const gn_view *frame, int64_t offset, const gn_view *view) {
    const size_t bytes = view->rank * sizeof *view->shape;
    return offset == 0 && view->rank == frame->rank &&
           memcmp(view->shape, frame->shape, bytes) == 0 &&
           memcmp(view->stride, frame->stride, bytes) == 0;
}

PyObject *gntr_view_in(PyObject *array, const gntr_store *store, int64_t offset,
                       const gn_view *given, bool is_writable) {
    gn_view view;
    gn_view_copy(&view, given);
    offset = gntr_in_frame(store, offset, &view);
    if (!gn_extent_holds(gn_view_extent(&store->frame),
                         gn_extent_of(offset, view.dtype, view.rank, view.shape, view.stride))) {
        return PyErr_Format(PyExc_ValueError, "a view would reach outside its array");
    }
    const bool is_host = PyArray_Check(array);
    const bool was_writable = is_host ? PyArray_ISWRITEABLE((PyArrayObject *)array)
                                      : !((gnpy_device_array *)array)->read_only;
    if (is_all_of(&store->frame, offset, &view) && (is_writable || !was_writable)) {
        return Py_NewRef(array);
    }
    if (is_host) {
        return gntr_ndarray_view(array, offset, &view, is_writable);
    }
    PyObject *made = gnpy_device_array_view((gnpy_device_array *)array, offset, view.rank,
                                            view.shape, view.stride);
    if (made) {
        ((gnpy_device_array *)made)->read_only |= !is_writable;
    }
    return made;
}

// A view's elements with all that lies between them, as one axis. Returns its offset.
static int64_t find_hull(const gn_view *view, gn_view *hull) {
    const gn_extent extent = gn_view_extent(view);
    hull->dtype = view->dtype;
    hull->rank = 1;
    hull->stride[0] = gn_dtype_size(hull->dtype);
    hull->shape[0] = gn_ceil_div(extent.end - extent.begin, hull->stride[0]);
    return extent.begin;
}

static int device_of(PyObject *array) {
    return PyArray_Check(array) ? GN_CPU : ((gnpy_device_array *)array)->device;
}

static PyObject *copy_to(PyObject *array, int device) {
    if (device != GN_CPU) {
        return gnpy_to_device(array, device);
    }
    return PyArray_Check(array) ? PyArray_NewCopy((PyArrayObject *)array, NPY_KEEPORDER)
                                : gnpy_to_host(array, "to_host");
}

// Programs are made for an array's strides, so a copy keeps its gaps.
static PyObject *copy_with_gaps(PyObject *array, int device) {
    gnpy_array described;
    described.object = array;
    if (!gnpy_array_describe(&described)) {
        return NULL;
    }
    if (gntr_is_packed(&described.view)) {
        return copy_to(array, device);
    }
    gn_view hull;
    const int64_t offset = find_hull(&described.view, &hull);
    PyObject *flat = gntr_array_view(array, offset, &hull);
    PyObject *copy = flat ? copy_to(flat, device) : NULL;
    PyObject *made = copy ? gntr_array_view(copy, -offset, &described.view) : NULL;
    Py_XDECREF(copy);
    Py_XDECREF(flat);
    return made;
}

bool gntr_store_can_upload(const gntr_store *store) {
    PyArrayObject *host = (PyArrayObject *)store->copy[GNTR_HOST];
    if (!host || store->is_pinned || !PyArray_ISALIGNED(host)) {
        return false;
    }
    gn_view view;
    if (!gnpy_view_ndarray(host, &view)) {
        gnpy_ignore_failure();
        return false;
    }
    const gn_extent extent = gn_view_extent(&view);
    return extent.end - extent.begin <= MOST_SPREAD * gn_view_bytes(&view);
}

static PyObject *lost(void) {
    PyErr_SetString(PyExc_RuntimeError, "the fused call that was to compute this array failed");
    return NULL;
}

PyObject *gntr_store_fetch(gntr_store *store, int device) {
    const gntr_side side = device == GN_CPU ? GNTR_HOST : GNTR_GPU;
    PyObject *other = store->copy[side == GNTR_HOST ? GNTR_GPU : GNTR_HOST];
    if (store->copy[side]) {
        return store->copy[side];
    }
    PyObject *made = other ? copy_with_gaps(other, device) : lost();
    if (made) {
        set_copy(store, side, made);
        Py_DECREF(made);
    }
    return made;
}

bool gntr_store_own(gntr_store *store, gntr_side side) {
    PyObject *copy = store->copy[side];
    PyObject *own = store->is_borrowed ? copy_with_gaps(copy, device_of(copy)) : Py_NewRef(copy);
    if (own) {
        gntr_store_hold(store, side, own);
        Py_DECREF(own);
    }
    return own != NULL;
}

bool gntr_store_drop(gntr_store *store, gntr_side side) {
    const bool has_other = store->copy[side == GNTR_HOST ? GNTR_GPU : GNTR_HOST];
    if (has_other) {
        set_copy(store, side, NULL);
    }
    return has_other;
}

void gntr_store_give(gntr_store *store, gntr_side side) {
    gntr_gpu_bytes -= counted_bytes(store);
    store->home = Py_NewRef(store->copy[side]);
    gntr_gpu_bytes += counted_bytes(store);
    store->frame.on_gpu = side == GNTR_GPU;
    store->frame.data = side == GNTR_HOST ? PyArray_BYTES((PyArrayObject *)store->home)
                                          : ((gnpy_device_array *)store->home)->view.data;
    if (!store->has_gaps) {
        gn_view_copy(&store->layout, &store->frame);
    }
    store->is_written = false;
}

static void forget_writes(gntr_store *store) {
    gntr_table_clear(&store->written);
    store->written_bytes = 0;
    if (store->before != Py_None) {
        Py_CLEAR(store->before);
    }
}

bool gntr_store_isolate(gntr_store *store) {
    PyObject *own = copy_with_gaps(store->home, GN_CPU);
    store->before = own ? PyArray_NewCopy((PyArrayObject *)own, NPY_KEEPORDER) : NULL;
    if (store->before) {
        gntr_store_hold(store, GNTR_HOST, own);
    }
    Py_XDECREF(own);
    return store->before != NULL;
}

void gntr_store_keep(gntr_store *store) {
    Py_CLEAR(store->home);
    Py_CLEAR(store->given);
    forget_writes(store);
}

bool gntr_store_is_private(const gntr_store *store, gntr_side side) {
    return store->copy[side] && store->copy[side] != store->home && !store->is_borrowed &&
           (side == GNTR_GPU || !gntr_is_lent(store));
}

gntr_side gntr_store_safest_side(const gntr_store *store) {
    const bool is_host = gntr_store_is_private(store, GNTR_HOST) || !store->copy[GNTR_GPU];
    return is_host ? GNTR_HOST : GNTR_GPU;
}

gntr_store *gntr_store_twin(gntr_store *store) {
    const gntr_side side = gntr_store_safest_side(store);
    PyObject *array = store->copy[side];
    if (!array) {
        return (gntr_store *)lost();
    }
    const bool is_shared = gntr_store_is_private(store, side);
    array = is_shared ? Py_NewRef(array) : copy_with_gaps(array, device_of(array));
    gntr_store *twin = array ? gntr_store_new() : NULL;
    if (twin) {
        set_copy(twin, side, array);
        gn_view_copy(&twin->frame, &store->frame);
        twin->is_read = true;
        store->is_borrowed |= is_shared;
    }
    Py_XDECREF(array);
    return twin;
}

// Past these, copying all of it costs less, and it has probably all been written.
static bool is_all_written(const gntr_store *store) {
    return store->written.records > MOST_WRITTEN_VIEWS ||
           store->written_bytes / MOST_SPREAD > gn_view_bytes(&store->layout);
}

bool gntr_store_note_write(gntr_store *store, int64_t offset, const gn_view *view) {
    if (!view) {
        store->written_bytes = INT64_MAX;
    }
    if (!view || is_all_written(store)) {
        return true;
    }
    int64_t words[2 + 2 * GN_MAX_RANK];
    words[0] = view->rank;
    words[1] = offset;
    memcpy(words + 2, view->shape, view->rank * sizeof *words);
    memcpy(words + 2 + view->rank, view->stride, view->rank * sizeof *words);
    const int64_t known = store->written.records;
    if (gntr_intern(&store->written, words, 2 + 2 * view->rank) < 0) {
        return false;
    }
    store->written_bytes += store->written.records > known ? gn_view_bytes(view) : 0;
    return true;
}

bool gntr_store_is_partly_written(const gntr_store *store) {
    return store->written.records && !is_all_written(store);
}

static bool copy_into(PyObject *target, PyObject *source) {
    return PyArray_Check(target) && PyArray_Check(source)
               ? PyArray_CopyInto((PyArrayObject *)target, (PyArrayObject *)source) == 0
               : gnpy_went_well(gnpy_copy_into(target, source, "write back"));
}

// Another thread or process may be writing the rest.
static bool copy_written(const gntr_store *store, PyObject *given) {
    const bool is_in_one_piece = !PyArray_Check(given) && store->written.records > MOST_DOWNLOADS;
    PyObject *source = is_in_one_piece ? copy_with_gaps(given, GN_CPU) : Py_NewRef(given);
    bool ok = source != NULL;
    gn_view view;
    view.dtype = store->layout.dtype;
    for (int64_t at = 0; ok && at < store->written.used; at += 2 + 2 * view.rank) {
        const int64_t *words = store->written.words + at;
        view.rank = (int)words[0];
        memcpy(view.shape, words + 2, view.rank * sizeof *words);
        memcpy(view.stride, words + 2 + view.rank, view.rank * sizeof *words);
        PyObject *target = gntr_array_view(store->home, words[1], &view);
        const int64_t offset = gntr_in_frame(store, words[1], &view);
        PyObject *part = target ? gntr_array_view(source, offset, &view) : NULL;
        ok = part && copy_into(target, part);
        Py_XDECREF(part);
        Py_XDECREF(target);
    }
    Py_XDECREF(source);
    return ok;
}

bool gntr_store_write_back(gntr_store *store) {
    PyObject *home = store->home;
    if (!home || gntr_is_home_current(store)) {
        forget_writes(store);
        return true;
    }
    const gntr_side side = PyArray_Check(home) ? GNTR_HOST : GNTR_GPU;
    const gntr_side other = side == GNTR_HOST ? GNTR_GPU : GNTR_HOST;
    PyObject *source = store->copy[side] ? store->copy[side] : store->copy[other];
    const bool is_partial = side == GNTR_HOST && gntr_store_is_partly_written(store);
    const bool is_isolated = store->before && store->before != Py_None;
    if (is_isolated ? !gnpy_went_well(
                          gnpy_call_hook(GNPY_COPY_CHANGES, "(OOO)", home, source, store->before))
                    : !(is_partial ? copy_written(store, source) : copy_into(home, source))) {
        return false;
    }
    forget_writes(store);
    set_copy(store, side, home);
    if (store->is_repacked) {
        set_copy(store, other, NULL);
        gn_view_copy(&store->frame, &store->layout);
        store->is_repacked = false;
    }
    return true;
}

// NumPy makes a view refer to the first array whose own base is no array. So with a tuple for its
// base, the window counts every view of it in its references.
PyObject *gntr_store_window(gntr_store *store) {
    PyArrayObject *host = (PyArrayObject *)gntr_store_fetch(store, GN_CPU);
    PyObject *holder = host && !store->window ? PyTuple_Pack(1, host) : NULL;
    if (holder) {
        store->window = gntr_ndarray_at(holder, PyArray_BYTES(host), &store->frame,
                                        (PyArray_Descr *)Py_NewRef(PyArray_DESCR(host)),
                                        PyArray_ISWRITEABLE(host));
        Py_DECREF(holder);
    }
    return store->window;
}

static PyObject *construct(PyTypeObject *Py_UNUSED(type), PyObject *Py_UNUSED(arguments),
                           PyObject *Py_UNUSED(keywords)) {
    return (PyObject *)gntr_store_new();
}

static void deallocate(PyObject *object) {
    gntr_store *self = (gntr_store *)object;
    if (self->weak_references) {
        PyObject_ClearWeakRefs(object);
    }
    gntr_store_hold(self, GNTR_HOST, NULL);
    Py_XDECREF(self->home);
    Py_XDECREF(self->given);
    Py_XDECREF(self->before);
    gntr_table_free(&self->written);
    Py_TYPE(object)->tp_free(object);
}

// A store with the same numbers, which later writes to this one do not reach.
static PyObject *snapshot(PyObject *object, PyObject *Py_UNUSED(nothing)) {
    gntr_store *self = (gntr_store *)object;
    PyObject *host = gntr_store_fetch(self, GN_CPU);
    PyObject *copy = host ? copy_with_gaps(host, GN_CPU) : NULL;
    PyObject *made = copy ? (PyObject *)gntr_store_of(copy, false) : NULL;
    Py_XDECREF(copy);
    return made;
}

// A store with the same arrays, which copies them before it writes.
static PyObject *borrow(PyObject *object, PyObject *Py_UNUSED(nothing)) {
    const gntr_store *self = (gntr_store *)object;
    gntr_store *made =
        self->copy[GNTR_HOST] ? gntr_store_of(self->copy[GNTR_HOST], false) : (gntr_store *)lost();
    if (made) {
        made->is_borrowed = true;
    }
    return (PyObject *)made;
}

static PyObject *download_with_gaps(PyObject *Py_UNUSED(module), PyObject *array) {
    return copy_with_gaps(array, GN_CPU);
}

PyMethodDef gntr_store_methods[] = {{"download_with_gaps", download_with_gaps, METH_O, NULL},
                                    {NULL, NULL, 0, NULL}};

static PyMethodDef methods[] = {{"snapshot", snapshot, METH_NOARGS, NULL},
                                {"borrow", borrow, METH_NOARGS, NULL},
                                {NULL, NULL, 0, NULL}};

static PyMemberDef members[] = {
    {"given", T_OBJECT, offsetof(gntr_store, given), READONLY, NULL},
    {"version", T_LONGLONG, offsetof(gntr_store, version), READONLY, NULL},
    {"is_written", T_BOOL, offsetof(gntr_store, is_written), READONLY, NULL},
    {"is_borrowed", T_BOOL, offsetof(gntr_store, is_borrowed), READONLY, NULL},
    {"is_pinned", T_BOOL, offsetof(gntr_store, is_pinned), READONLY, NULL},
    {"is_symbolic", T_BOOL, offsetof(gntr_store, is_symbolic), 0, NULL},
    {NULL, 0, 0, 0, NULL},
};

PyTypeObject gntr_store_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Store",
    .tp_basicsize = sizeof(gntr_store),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(gntr_store, weak_references),
    .tp_new = construct,
    .tp_dealloc = deallocate,
    .tp_methods = methods,
    .tp_members = members,
};
