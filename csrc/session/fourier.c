#include "session/fourier.h"

#include "cuda/backend.h"
#include "cuda/fourier.h"
#include "python/array.h"
#include "python/device_array.h"
#include "python/errors.h"
#include "python/options.h"
#include "session/estimate.h"
#include "session/launch.h"
#include "session/queue.h"
#include "session/segment.h"
#include "session/value.h"

// Passes over the array that a transform takes, at about this many bytes a second.
static const double passes = 4;
static const double bytes_per_second = 1e12;
// If a transform that was put off finds the GPU full, NumPy can no longer take over.
static const double share_to_put_off = 0.01;

typedef struct {
    gntr_task task;
    gntr_trace *trace;
    gn_call call;
    gn_fourier_job job;
    gntr_store *input;
    gntr_store *output;
} transform;

static bool submit(transform *now) {
    now->call.leaves_running = true;
    now->call.profiling = false; // as for any library's step, Python times the handing over
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_run(&now->call, gn_cuda_fourier, NULL, &now->job);
    PyEval_RestoreThread(python);
    return gnpy_succeeded(status);
}

static bool run(gntr_task *task) {
    transform *now = (transform *)task;
    gnpy_device_array *input = (gnpy_device_array *)gntr_store_fetch(now->input, now->call.device);
    gnpy_array output;
    gn_view_copy(&output.view, &now->output->frame);
    output.object = NULL;
    bool ok =
        input && gnpy_device_array_settle(input) && gnpy_array_allocate(&output, now->call.device);
    if (ok) {
        now->job.input = input->view.data;
        now->job.output = output.view.data;
        ok = gntr_make_room(now->trace, now->call.expected_seconds) && submit(now);
    }
    task->times -= ok;
    if (ok) {
        gntr_store_hold(now->output, GNTR_GPU, output.object);
        now->output->awaited--;
        now->trace->session.running_on = now->call.device;
    }
    gnpy_array_release(&output);
    return ok;
}

static void discard(gntr_task *task) {
    transform *now = (transform *)task;
    Py_XDECREF(now->input);
    Py_XDECREF(now->output);
    PyMem_Free(now);
}

static bool is_plain(const gntr_value *value, const gn_axis_order *order) {
    const gntr_store *store = value->memory.store;
    if (value->base || !gn_view_is_packed(&value->view, order)) {
        return false;
    }
    // A DeviceArray's complex numbers may be aligned only as their parts are.
    return !store || !(store->has_gaps || store->is_pinned || gntr_is_lent(store) ||
                       store->frame.swapped || (intptr_t)store->frame.data % 16 != 0);
}

static gn_fourier_shape shape_of(const gn_view *view, int axes) {
    gn_fourier_shape shape = {.dtype = view->dtype, .axes = axes, .batch = gn_view_size(view)};
    for (int axis = 0; axis < axes; axis++) {
        shape.length[axis] = view->shape[view->rank - axes + axis];
        shape.batch /= shape.length[axis];
    }
    return shape;
}

static bool store_input(transform *now, gntr_value *value) {
    gntr_trace *trace = now->trace;
    value->memory.is_wanted = true;
    const bool ok = (value->memory.node < 0 || gntr_flush(trace, NULL, false)) &&
                    ((!trace->session.observer && !trace->session.failure) || gntr_catch_up(trace));
    value->memory.is_wanted = false;
    if (ok) {
        now->input = (gntr_store *)Py_NewRef(value->memory.store);
        trace->session.can_replay &= !now->input->is_symbolic;
        trace->session.is_plain = false;
        trace->session.last_device = now->call.device;
    }
    return ok;
}

// Takes over `now`.
static bool run_in_turn(transform *now) {
    gntr_trace *trace = now->trace;
    const double bytes = (double)gn_view_bytes(&now->output->frame);
    const double memory = (double)gn_cuda_gpu_info(now->call.device)->memory;
    now->call.expected_seconds = passes * bytes / bytes_per_second;
    const bool can_wait = trace->session.queue.first && bytes < share_to_put_off * memory &&
                          gntr_secure(now->input, now->call.device);
    // The plan is made at once, since cuFFT may refuse it.
    const bool ok = can_wait ? submit(now) : gntr_catch_up(trace) && run(&now->task);
    if (!ok || !can_wait) {
        discard(&now->task);
        return ok;
    }
    return gntr_enqueue(trace, &now->task, now->call.expected_seconds);
}

static PyObject *transformed(transform *now, gntr_value *value, const gn_axis_order *order) {
    gntr_value *result = NULL;
    if (store_input(now, value)) {
        now->output = gntr_store_new();
        result = now->output ? gntr_value_new(now->trace, 0, &value->view, order) : NULL;
    }
    if (!result) {
        discard(&now->task);
        return NULL;
    }
    gntr_settle(result); // it holds no node, only the store
    result->memory.store = (gntr_store *)Py_NewRef(now->output);
    gn_view_copy(&now->output->frame, &result->view);
    now->output->awaited = 1;
    now->output->has_crossed = true;
    if (!run_in_turn(now)) {
        Py_CLEAR(result);
    }
    return (PyObject *)result;
}

PyObject *gntr_trace_fourier(gntr_trace *self, PyObject *arguments) {
    PyObject *given = NULL;
    int axes = 0;
    int is_inverse = false;
    gntr_value *value = PyArg_ParseTuple(arguments, "Oip", &given, &axes, &is_inverse)
                            ? gntr_value_in(self, given)
                            : NULL;
    if (!value) {
        return NULL;
    }
    const gn_view *view = &value->view;
    if (!gn_is_complex(view->dtype) || gn_view_size(view) == 0 || axes < 1 ||
        axes > gn_min(view->rank, GN_MOST_FOURIER_AXES)) {
        return PyErr_Format(PyExc_ValueError, "cuFFT has no such transform");
    }
    gn_axis_order order;
    gntr_parse_order(Py_None, view->rank, &order);
    if (!is_plain(value, &order)) {
        return PyErr_Format(PyExc_BufferError, "cuFFT needs an array of its own, in C order");
    }
    transform *now = PyMem_Calloc(1, sizeof *now);
    if (!now) {
        return PyErr_NoMemory();
    }
    now->task = (gntr_task){.run = run, .discard = discard, .times = 1};
    now->trace = self;
    now->job = (gn_fourier_job){.shape = shape_of(view, axes), .is_inverse = is_inverse};
    const bool ok = gntr_choose_device(self, 0, &now->call);
    if (!ok || now->call.device == GN_CPU) {
        discard(&now->task);
        return ok ? PyErr_Format(PyExc_ValueError, "the call is not on a GPU") : NULL;
    }
    return transformed(now, value, &order);
}

PyObject *gntr_use_cufft(PyObject *Py_UNUSED(module), PyObject *path) {
    const char *text = PyBytes_AsString(path);
    return text ? PyBool_FromLong(gn_cuda_use_cufft(text)) : NULL;
}
