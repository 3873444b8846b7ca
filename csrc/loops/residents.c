#include "loops/residents.h"

#include "convert/kinds.h"
#include "loops/blocks.h"
#include "python/copy.h"
#include "python/device_array.h"
#include "python/dtype.h"
#include "session/homes.h"
#include "session/library.h"

// NULL with no exception if it is no array that can be traced.
static gntr_value *value_of(gntr_trace *trace, PyObject *thing) {
    if (gntr_is_value(thing)) {
        const gntr_value *value = (gntr_value *)thing;
        if (value->outcome) {
            return value_of(trace, value->outcome);
        }
        return value->trace == trace && value->view.rank ? (gntr_value *)Py_NewRef(thing) : NULL;
    }
    if (gntr_is_traced(thing)) {
        PyObject *array = PyObject_CallMethod(thing, "_array", NULL);
        gntr_value *value = array ? value_of(trace, array) : NULL;
        Py_XDECREF(array);
        return value;
    }
    const bool is_array = gncv_kind_of(thing) == GNCV_ARRAY &&
                          (PyArray_CheckExact(thing) ||
                           (gnpy_is_device_array(thing) && trace->session.resident_on != GN_AUTO));
    return is_array ? gntr_look_up(trace, thing) : NULL;
}

static bool collect(gntr_trace *trace, const gnlp_type *type, PyObject *thing,
                    gnlp_residents *lists) {
    const gnlp_form *array = NULL;
    bool ok = true;
    for (const gnlp_form *form = type->form; form < type->form + type->count; form++) {
        const bool is_tuple = form->kind == GNLP_TUPLE && PyTuple_Check(thing) &&
                              PyTuple_GET_SIZE(thing) == form->count;
        for (int i = 0; ok && is_tuple && i < form->count; i++) {
            ok = collect(trace, &form->item[i], PyTuple_GET_ITEM(thing, i), lists);
        }
        array = form->kind == GNLP_ARRAY ? form : array;
    }
    PyObject *value = ok && array ? (PyObject *)value_of(trace, thing) : NULL;
    ok = value ? PyList_Append(lists->values, value) == 0 &&
                     (!array->number || PyList_Append(lists->written, value) == 0)
               : !PyErr_Occurred();
    Py_XDECREF(value);
    return ok;
}

int gnlp_find_residents(gnlp_places *places, gnlp_residents *residents) {
    *residents = (gnlp_residents){.values = NULL};
    const int holds = gnlp_find_places(places);
    if (holds <= 0) {
        return holds;
    }
    *residents = (gnlp_residents){.values = PyList_New(0), .written = PyList_New(0)};
    bool ok = residents->values && residents->written;
    for (int i = 0; ok && i < places->variant->places; i++) {
        PyObject *thing = places->border.objects[i];
        ok = !thing ||
             collect(places->border.trace, &places->variant->place[i].type, thing, residents);
    }
    if (ok) {
        Py_SETREF(residents->values, PyList_AsTuple(residents->values));
        Py_SETREF(residents->written, PyList_AsTuple(residents->written));
    }
    return ok && residents->values && residents->written ? true : -1;
}

static gntr_value *root_at(PyObject *values, Py_ssize_t number) {
    return gntr_root_of((gntr_value *)PyTuple_GET_ITEM(values, number));
}

// Among the first so many.
static bool has_root(PyObject *values, Py_ssize_t count, const gntr_value *root) {
    while (count > 0 && root_at(values, count - 1) != root) {
        count--;
    }
    return count > 0;
}

bool gnlp_has_aliases(const gnlp_residents *residents) {
    bool has = false;
    for (Py_ssize_t i = 0; !has && i < PyTuple_GET_SIZE(residents->values); i++) {
        const gntr_value *root = root_at(residents->values, i);
        has = has_root(residents->values, i, root) &&
              has_root(residents->written, PyTuple_GET_SIZE(residents->written), root);
    }
    return has;
}

gnlp_bytes gnlp_weigh_residents(const gnlp_residents *residents, gntr_side pending) {
    gnlp_bytes found = {0};
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(residents->values); i++) {
        const gntr_value *root = root_at(residents->values, i);
        const gntr_store *store = root->memory.store;
        const bool is_pending = root->memory.node >= 0 || !store || store->awaited;
        const double bytes =
            has_root(residents->values, i, root) ? 0 : (double)gn_view_bytes(&root->view);
        const double written =
            has_root(residents->written, PyTuple_GET_SIZE(residents->written), root) ? bytes : 0;
        const bool is_on_gpu = is_pending ? pending == GNTR_GPU : store->copy[GNTR_GPU] != NULL;
        const bool is_on_host = is_pending ? pending == GNTR_HOST : store->copy[GNTR_HOST] != NULL;
        found.on_host += is_on_gpu ? 0 : bytes;
        found.written_on_host += is_on_gpu ? 0 : written;
        found.on_gpu += is_on_host ? 0 : bytes;
        found.written_on_gpu += is_on_host ? 0 : written;
        found.all += bytes;
        found.written += written;
    }
    return found;
}

static bool has_form(const gnlp_form *form, const gn_view *view, bool is_writable) {
    const int64_t size = gn_dtype_size(view->dtype) / (gn_is_complex(view->dtype) ? 2 : 1);
    bool is_plain = !view->swapped && (uintptr_t)view->data % size == 0;
    for (int axis = 0; axis < view->rank; axis++) {
        is_plain &= view->shape[axis] >> GNLP_SMALL_BITS == 0 && view->stride[axis] % size == 0;
    }
    PyArray_Descr *dtype = gnpy_descriptor(view->dtype);
    const gnlp_layout layout = {dtype->type_num, view->rank, view->shape, view->stride,
                                is_writable};
    Py_DECREF(dtype);
    return is_plain && gnlp_has_form(form, &layout);
}

static int take_array(gnlp_border *border, const gnlp_form *form, PyObject *given, long *words) {
    gnlp_residents *residents = border->residents;
    gntr_value *value = value_of(border->trace, given);
    gn_view view;
    if (!value || !gntr_view_for_kernel(value, residents->device, &view) ||
        !has_form(form, &view, !value->is_read_only)) {
        Py_XDECREF(value);
        return PyErr_Occurred() ? -1 : false;
    }
    gnlp_owner *owner = gnlp_new_owner(border, -1);
    if (!owner) {
        Py_DECREF(value);
        PyErr_NoMemory();
        return -1;
    }
    owner->array = (PyObject *)value;
    owner->whole = Py_NewRef(given);
    owner->memory.data = view.data;
    gnlp_put_array(owner, view.rank, view.shape, view.stride, words);
    if (form->number && gn_view_size(&view)) {
        const gn_extent extent = gn_view_extent(&view);
        residents->spans[residents->span_count++] =
            (gn_span){view.data + extent.begin, extent.end - extent.begin};
    }
    return true;
}

// A block's array gets a store of its own, so that the arena can go.
static PyObject *root_of_block(const gnlp_border *border, const gn_view *layout, char *data,
                               const long *words) {
    const gnlp_residents *residents = border->residents;
    gn_view view;
    gn_view_copy(&view, layout);
    view.data = data;
    if (words[GNLP_VIEW]) {
        const long units = (words[GNLP_OWNER] & INT64_MAX) >> GN_OFFSET_BITS;
        view.rank = 1;
        view.stride[0] = gn_dtype_size(view.dtype);
        view.shape[0] = units * GN_ARENA_UNIT / view.stride[0];
    }
    PyObject *block = gnpy_device_array_over(&view, residents->device, residents->arena);
    PyObject *copy = block ? gnpy_to_device(block, residents->device) : NULL;
    PyObject *root = copy ? (PyObject *)gntr_value_on_gpu(border->trace, copy) : NULL;
    Py_XDECREF(block);
    Py_XDECREF(copy);
    return root;
}

// Borrowed: the first that was made for that key. It takes over both references.
static PyObject *known_as(PyObject **table, PyObject *key, PyObject *made) {
    *table = *table ? *table : PyDict_New();
    PyObject *first = *table && key && made ? PyDict_SetDefault(*table, key, made) : NULL;
    Py_XDECREF(key);
    Py_XDECREF(made);
    return first;
}

static PyObject *make_array(gnlp_border *border, const gnlp_form *form, const long *words) {
    gnlp_residents *residents = border->residents;
    gn_view layout = {.rank = form->count, .on_gpu = true};
    memcpy(layout.shape, words + GNLP_AXES, form->count * sizeof *words);
    memcpy(layout.stride, words + GNLP_AXES + form->count, form->count * sizeof *words);
    if (!gnpy_parse_dtype((PyObject *)form->dtype, &layout.dtype)) {
        return NULL;
    }
    const gnlp_owner *owner = words[GNLP_OWNER] > 0 ? gnlp_pointer_in(words[GNLP_OWNER]) : NULL;
    char *data = owner ? owner->memory.data
                       : ((gnpy_device_array *)residents->arena)->view.data +
                             (long)(unsigned)words[GNLP_OWNER] * GN_ARENA_UNIT;
    if (owner && !words[GNLP_VIEW]) {
        return Py_NewRef(owner->whole);
    }
    PyObject *root = owner ? owner->array : NULL;
    if (!owner) {
        PyObject *key = PyLong_FromLong(words[GNLP_OWNER]);
        root = key && residents->roots ? PyDict_GetItem(residents->roots, key) : NULL;
        root = known_as(&residents->roots, key,
                        root ? Py_NewRef(root) : root_of_block(border, &layout, data, words));
    }
    if (!root || (!words[GNLP_VIEW] && gn_same_shape(&((gntr_value *)root)->view, &layout))) {
        return Py_XNewRef(root);
    }
    // Teams number their views by themselves, so the number alone does not tell two apart.
    const long offset = gn_view_size(&layout) ? words[GNLP_DATA] - (long)data : 0;
    PyObject *view = (PyObject *)gntr_value_view((gntr_value *)root, offset, &layout);
    const Py_ssize_t bytes = form->words * (Py_ssize_t)sizeof *words;
    PyObject *key = view ? PyBytes_FromStringAndSize((const char *)words, bytes) : NULL;
    return Py_XNewRef(known_as(&border->views, key, view));
}

int gnlp_take_residents(gnlp_places *places, gnlp_residents *residents, int device) {
    if ((gnlp_has_aliases(residents) && !places->variant->kernel.takes_aliases) ||
        !gntr_prepare_for_kernel(places->border.trace, residents->values, residents->written)) {
        return PyErr_Occurred() ? -1 : false;
    }
    residents->device = device;
    residents->spans = PyMem_Calloc(PyTuple_GET_SIZE(residents->written) + 1, sizeof(gn_span));
    if (!residents->spans) {
        PyErr_NoMemory();
        return -1;
    }
    places->border.residents = residents;
    places->border.take_array = take_array;
    places->border.make_array = make_array;
    return gnlp_take_places(places);
}

static int has_rank_and_dtype(gnlp_border *border, const gnlp_form *form, PyObject *given,
                              long *Py_UNUSED(words)) {
    gntr_value *value = value_of(border->trace, given);
    gn_dtype dtype = GN_BOOL;
    const bool has = value && gnpy_parse_dtype((PyObject *)form->dtype, &dtype) &&
                     value->view.dtype == dtype && value->view.rank == form->count;
    Py_XDECREF(value);
    return PyErr_Occurred() ? -1 : has;
}

int gnlp_hold_but_for_layouts(gnlp_places *places) {
    places->border.take_array = has_rank_and_dtype;
    return gnlp_take_places(places);
}

bool gnlp_note_writes(const gnlp_residents *residents) {
    bool ok = true;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(residents->written); i++) {
        ok &= gntr_note_kernel_write((gntr_value *)PyTuple_GET_ITEM(residents->written, i));
    }
    return ok;
}

void gnlp_release_residents(gnlp_places *places, gnlp_residents *residents) {
    gnlp_release_places(places);
    Py_XDECREF(residents->values);
    Py_XDECREF(residents->written);
    Py_XDECREF(residents->arena);
    Py_XDECREF(residents->roots);
    PyMem_Free(residents->spans);
    *residents = (gnlp_residents){.values = NULL};
}
