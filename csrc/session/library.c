#include "session/library.h"

#include "cuda/backend.h"
#include "python/device_array.h"
#include "python/dtype.h"
#include "python/errors.h"
#include "python/ndarray.h"
#include "session/call.h"
#include "session/estimate.h"
#include "session/failure.h"
#include "session/frame.h"
#include "session/homes.h"
#include "session/launch.h"
#include "session/materialise.h"
#include "session/placing.h"
#include "session/queue.h"
#include "session/segment.h"

enum {
    LARGE = 8 // times a call's result
};

// Only the last stage may write to an array, so an earlier one would have to copy all of it.
static bool reads_large_update(const gntr_record *record, const gn_view *result) {
    for (int64_t node = 0; record->tally.updates && node < record->nodes.used;) {
        const gntr_head head = gntr_head_of(record, node);
        const int64_t *operand = record->nodes.words + node + GNTR_HEAD_WORDS + head.rank;
        for (int i = head.kind == GNTR_UPDATE; i < head.operands; i++) {
            gn_view read;
            gntr_describe_node(record, operand[i], &read);
            if (gntr_head_of(record, operand[i]).kind == GNTR_UPDATE &&
                gn_view_size(&read) / LARGE > gn_view_size(result)) {
                return true;
            }
        }
        node += head.length;
    }
    return false;
}

bool gntr_expect_call(gntr_trace *trace, PyObject *operands, const gn_view *result) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(operands); i++) {
        gntr_value *value = gntr_value_in(trace, PyTuple_GET_ITEM(operands, i));
        if (!value || gntr_node_of(value) < 0) {
            return false;
        }
    }
    if (!gnpy_check_size(result) || !gntr_check_room(trace, gn_view_bytes(result)) ||
        (reads_large_update(&trace->record, result) && !gntr_flush(trace, NULL, false))) {
        return false;
    }
    trace->session.is_plain = false;
    trace->record.tally.calls++;
    trace->record.tally.held_bytes += gn_view_bytes(result);
    return true;
}

PyObject *gntr_use_cufft(PyObject *Py_UNUSED(module), PyObject *path) {
    const char *text = PyBytes_AsString(path);
    return text ? PyBool_FromLong(gn_cuda_use_cufft(text)) : NULL;
}

// A value that is wanted gets a store, and is never rematerialised.
static bool store_all(gntr_trace *trace, PyObject *values) {
    bool is_pending = false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(values); i++) {
        gntr_memory *memory = &gntr_root_of((gntr_value *)PyTuple_GET_ITEM(values, i))->memory;
        is_pending |= memory->node >= 0;
        memory->is_wanted = true;
    }
    const bool ok = (!is_pending || gntr_flush(trace, NULL, false)) && gntr_catch_up(trace);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(values); i++) {
        gntr_root_of((gntr_value *)PyTuple_GET_ITEM(values, i))->memory.is_wanted = false;
    }
    return ok;
}

static bool can_go_to_gpu(const gntr_value *value, const gntr_store *store) {
    return store && !value->part && !gntr_is_lent(store) &&
           (store->copy[GNTR_GPU] || gntr_store_can_upload(store));
}

static PyObject *arrays_on(gntr_trace *trace, PyObject *values, int device) {
    PyObject *arrays = PyTuple_New(PyTuple_GET_SIZE(values));
    for (Py_ssize_t i = 0; arrays && i < PyTuple_GET_SIZE(values); i++) {
        gntr_value *value = (gntr_value *)PyTuple_GET_ITEM(values, i);
        gntr_store *store = gntr_root_of(value)->memory.store;
        if (!can_go_to_gpu(value, store)) {
            Py_SETREF(arrays, Py_NewRef(Py_None));
            break;
        }
        trace->session.can_replay &= !store->is_symbolic;
        PyObject *whole = gntr_store_fetch(store, device);
        PyObject *array = whole && gnpy_device_array_settle((gnpy_device_array *)whole)
                              ? gntr_view_in(whole, store, value->offset, &value->view, false)
                              : NULL;
        PyTuple_SET_ITEM(arrays, i, array);
        if (!array) {
            Py_CLEAR(arrays);
        }
    }
    return arrays;
}

PyObject *gntr_trace_goes_to_gpu(gntr_trace *self, PyObject *arguments) {
    gntr_session *session = &self->session;
    double seconds = 0;
    PyObject *library = NULL;
    double start_seconds = 0;
    const char *name = PyUnicode_AsUTF8(self->record.name);
    if (!name || !PyArg_ParseTuple(arguments, "d|(Ud)", &seconds, &library, &start_seconds)) {
        return NULL;
    }
    const int is_auto = library ? gntr_is_auto(self) : false;
    const int is_repaid =
        is_auto > 0 ? gnpy_repays_library(&session->credit, name, library, seconds, start_seconds)
                    : true;
    if (is_auto < 0 || is_repaid <= 0) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_False);
    }
    self->session.seen.library_seconds += seconds;
    gn_call call;
    if (!gntr_choose_device(self, 0, &call)) {
        return NULL;
    }
    // The record's time is estimated for that device.
    self->session.last_device = call.device != GN_CPU ? call.device : self->session.last_device;
    return PyBool_FromLong(call.device != GN_CPU);
}

PyObject *gntr_trace_lend_on_gpu(gntr_trace *self, PyObject *arguments) {
    PyObject *values = NULL;
    double numpy_seconds = 0;
    bool ok = PyArg_ParseTuple(arguments, "O!d", &PyTuple_Type, &values, &numpy_seconds);
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(values); i++) {
        ok = gntr_value_in(self, PyTuple_GET_ITEM(values, i)) != NULL;
    }
    gn_call call;
    if (!ok || !gntr_choose_device(self, 0, &call)) {
        return NULL;
    }
    const int device = call.device;
    if (device == GN_CPU) {
        Py_RETURN_NONE;
    }
    ok = store_all(self, values) && gntr_make_room(self, numpy_seconds / gntr_gpu_speedup);
    PyObject *arrays = ok ? arrays_on(self, values, device) : NULL;
    if (!arrays || arrays == Py_None) {
        return arrays;
    }
    self->session.is_plain = false;
    self->session.last_device = device;
    return Py_BuildValue("NN", PyLong_FromVoidPtr(gn_cuda_stream(device)), arrays);
}

gntr_value *gntr_value_on_gpu(gntr_trace *trace, PyObject *array) {
    const int resident_on = trace->session.resident_on;
    gntr_value *value = gntr_value_of_array(trace, array, GNTR_OWNED);
    trace->session.resident_on = resident_on;
    if (value) {
        value->memory.store->has_crossed = true;
    }
    return value;
}

PyObject *gntr_trace_take_from_gpu(gntr_trace *self, PyObject *arguments) {
    PyObject *owner = NULL;
    unsigned long long address = 0;
    gn_dtype dtype = GN_FLOAT64;
    PyObject *layout = NULL;
    gn_view view = {.on_gpu = true};
    int64_t offset = 0;
    int is_read_only = false;
    if (!PyArg_ParseTuple(arguments, "OKO&O!", &owner, &address, gnpy_dtype_converter, &dtype,
                          &PyTuple_Type, &layout) ||
        !gnpy_parse_view(layout, &offset, &view, &is_read_only)) {
        return NULL;
    }
    if (self->session.last_device < 0) {
        return PyErr_Format(PyExc_ValueError, "the call is not on a GPU");
    }
    view.dtype = dtype;
    PyObject *array = gntr_adopt(self, owner, address, &view);
    gntr_value *value = array ? gntr_value_on_gpu(self, array) : NULL;
    Py_XDECREF(array);
    return (PyObject *)value;
}

bool gntr_prepare_for_kernel(gntr_trace *trace, PyObject *values, PyObject *written) {
    bool ok = store_all(trace, values);
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(written); i++) {
        gntr_value *value = (gntr_value *)PyTuple_GET_ITEM(written, i);
        const gntr_memory *memory = &gntr_root_of(value)->memory;
        ok = memory->store && !value->is_read_only && !memory->refuses_writes &&
             gntr_prepare_scatter(value) && gntr_prepare_write(trace, memory->store) &&
             gntr_release_readers(trace, memory->store) &&
             (!memory->store->is_borrowed ||
              gntr_store_own(memory->store, memory->store->copy[GNTR_GPU] ? GNTR_GPU : GNTR_HOST));
    }
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(values); i++) {
        gntr_value *value = (gntr_value *)PyTuple_GET_ITEM(values, i);
        const gntr_store *store = gntr_root_of(value)->memory.store;
        ok = can_go_to_gpu(value, store) && !store->is_pinned && !store->is_repacked;
    }
    trace->session.is_plain = false;
    return ok;
}

bool gntr_view_for_kernel(gntr_value *value, int device, gn_view *view) {
    gntr_store *store = gntr_root_of(value)->memory.store;
    gnpy_device_array *whole = (gnpy_device_array *)gntr_store_fetch(store, device);
    if (!whole || !gnpy_device_array_settle(whole)) {
        return false;
    }
    store->has_crossed = true;
    value->trace->session.last_device = device;
    gn_view_copy(view, &value->view);
    view->data = whole->view.data + value->offset;
    view->swapped = whole->view.swapped;
    return whole->device == device;
}

bool gntr_note_kernel_write(gntr_value *value) {
    gntr_memory *memory = &gntr_root_of(value)->memory;
    gntr_store *store = memory->store;
    if (!store->copy[GNTR_GPU]) {
        return true; // it had none of the place's forms
    }
    gntr_store_hold(store, GNTR_GPU, store->copy[GNTR_GPU]);
    store->version++;
    memory->version++;
    return !store->home || gntr_store_note_write(store, value->offset, &value->view);
}
