#include "session/library.h"

#include "cuda/backend.h"
#include "python/device_array.h"
#include "python/dtype.h"
#include "python/errors.h"
#include "python/ndarray.h"
#include "session/estimate.h"
#include "session/frame.h"
#include "session/launch.h"
#include "session/queue.h"
#include "session/segment.h"

// At least, as a rule. It only bounds the work that a GPU is given ahead.
static const double gpu_speedup = 20;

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

PyObject *gntr_trace_goes_to_gpu(gntr_trace *self, PyObject *numpy_seconds) {
    const double seconds = PyFloat_AsDouble(numpy_seconds);
    if (PyErr_Occurred()) {
        return NULL;
    }
    self->session.seen.library_seconds += seconds;
    gn_call call;
    return gntr_choose_device(self, 0, &call) ? PyBool_FromLong(call.device != GN_CPU) : NULL;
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
    ok = store_all(self, values) && gntr_make_room(self, numpy_seconds / gpu_speedup);
    PyObject *arrays = ok ? arrays_on(self, values, device) : NULL;
    if (!arrays || arrays == Py_None) {
        return arrays;
    }
    self->session.is_plain = false;
    self->session.last_device = device;
    return Py_BuildValue("NN", PyLong_FromVoidPtr(gn_cuda_stream(device)), arrays);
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
    view.data = (char *)address; // NOLINT(performance-no-int-to-ptr)
    PyThreadState *python = PyEval_SaveThread();
    gn_cuda_note_queued_work(self->session.last_device);
    PyEval_RestoreThread(python);
    self->session.running_on = self->session.last_device;
    // Unlike a DeviceArray of the caller's, it does not tie the call or its results to the GPU.
    const int resident_on = self->session.resident_on;
    PyObject *array = gnpy_device_array_over(&view, self->session.last_device, owner);
    gntr_value *value = array ? gntr_value_of_array(self, array, GNTR_OWNED) : NULL;
    self->session.resident_on = resident_on;
    if (value) {
        value->memory.store->has_crossed = true;
    }
    Py_XDECREF(array);
    return (PyObject *)value;
}
