#include "session/call.h"

#include "cuda/backend.h"
#include "python/device_array.h"
#include "python/dtype.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/options.h"
#include "session/estimate.h"
#include "session/launch.h"
#include "session/placing.h"
#include "session/views.h"
#include "python/interrupts.h"

// A transform takes about four passes over its array.
static const double transformed_bytes_per_second = 1e12 / 4;

PyObject *gntr_adopt(gntr_trace *trace, PyObject *owner, uintptr_t address, gn_view *view) {
    const int device = trace->session.running_on = trace->session.last_device;
    view->on_gpu = true;
    view->data = (char *)address; // NOLINT(performance-no-int-to-ptr)
    PyThreadState *python = PyEval_SaveThread();
    gn_cuda_note_queued_work(device);
    PyEval_RestoreThread(python);
    return gnpy_device_array_over(view, device, owner);
}

static PyObject *operand_on(const gntr_call *now, int number, int device) {
    gntr_store *store = gntr_store_at(now->inputs, number);
    if (device != GN_CPU && !store->copy[GNTR_GPU] && !gntr_store_can_upload(store)) {
        return PyErr_Format(PyExc_BufferError, "its arrays must stay on the host");
    }
    gn_view view;
    int64_t offset = 0;
    int is_read_only = false;
    PyObject *whole = gntr_store_fetch(store, device);
    if (!whole ||
        !gnpy_parse_view(PyTuple_GET_ITEM(now->layouts, number), &offset, &view, &is_read_only)) {
        return NULL;
    }
    view.dtype = store->frame.dtype;
    if (device == GN_CPU) {
        return gntr_ndarray_view(whole, offset, &view, false);
    }
    gnpy_device_array *array = (gnpy_device_array *)whole;
    return gnpy_device_array_settle(array)
               ? gnpy_device_array_view(array, offset, view.rank, view.shape, view.stride)
               : NULL;
}

static PyObject *operands_on(const gntr_call *now, int device) {
    PyObject *arrays = PyTuple_New(PyTuple_GET_SIZE(now->inputs));
    for (int i = 0; arrays && i < PyTuple_GET_SIZE(arrays); i++) {
        PyTuple_SET_ITEM(arrays, i, operand_on(now, i, device));
        if (!PyTuple_GET_ITEM(arrays, i)) {
            Py_CLEAR(arrays);
        }
    }
    return arrays;
}

static gn_status submit(gn_call *call, const gn_fourier_job *job) {
    call->leaves_running = true;
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_run(call, gn_cuda_fourier, NULL, job);
    PyEval_RestoreThread(python);
    return status;
}

void gntr_call_prepare(gntr_call *now, int device) {
    gn_call call;
    if (now->fourier.shape.axes && gnpy_call_begin(&call, NULL)) {
        call.device = device;
        gn_status_free(submit(&call, &now->fourier));
    }
    gnpy_ignore_failure();
}

static PyObject *by_cufft(gntr_call *now, gn_call *call, const gnpy_device_array *input) {
    if ((uintptr_t)input->view.data % (now->fourier.shape.is_single ? 8 : 16) != 0) {
        return PyErr_Format(PyExc_BufferError, "the numbers are aligned only as their parts are");
    }
    gnpy_array output = {.object = NULL};
    gn_view_copy(&output.view, &now->output->frame);
    const bool ok = gnpy_array_allocate(&output, call->device);
    now->fourier.input = input->view.data;
    now->fourier.output = output.view.data;
    now->trace->session.running_on = call->device;
    call->expected_seconds = now->gpu_seconds;
    if (ok && !gnpy_succeeded(submit(call, &now->fourier))) {
        gnpy_array_release(&output);
    }
    return output.object;
}

static PyObject *by_cupy(gntr_call *now, int device, PyObject *arrays, PyObject *failure) {
    PyObject *found =
        PyObject_CallMethod(now->work, "by_cupy", "iNOO", device,
                            PyLong_FromVoidPtr(gn_cuda_stream(device)), arrays, failure);
    PyObject *owner = NULL;
    unsigned long long address = 0;
    gn_view view;
    gn_view_copy(&view, &now->output->frame);
    PyObject *made = found && PyArg_ParseTuple(found, "OK", &owner, &address)
                         ? gntr_adopt(now->trace, owner, address, &view)
                         : NULL;
    Py_XDECREF(found);
    return made;
}

// Takes the exception that is set, unless it is such as Ctrl-C; or gives None if there is none.
static PyObject *take_failure(void) {
    if (gnpy_is_interrupted()) {
        return NULL;
    }
    const gnpy_exception held = gnpy_set_aside();
    PyObject *failure = Py_NewRef(held.value ? held.value : Py_None);
    gnpy_drop(held);
    return failure;
}

static PyObject *on_gpu(gntr_call *now, gn_call *call) {
    gntr_trace *trace = now->trace;
    gn_call timed;
    PyObject *recorder = NULL;
    trace->session.last_device = call->device;
    const bool ok = gnpy_call_begin(&timed, &recorder) && gntr_make_room(trace, now->gpu_seconds);
    const double started = gn_clock(&timed);
    PyObject *arrays = ok ? operands_on(now, call->device) : NULL;
    PyObject *made = arrays && now->fourier.shape.axes
                         ? by_cufft(now, call, (gnpy_device_array *)PyTuple_GET_ITEM(arrays, 0))
                         : NULL;
    PyObject *failure = arrays && !made ? take_failure() : NULL;
    made = failure ? by_cupy(now, call->device, arrays, failure) : made;
    if (made && recorder &&
        !gnpy_went_well(PyObject_CallMethod(now->work, "note", "Osd", trace,
                                            failure ? "CuPy" : "cuFFT",
                                            gn_clock(&timed) - started))) {
        Py_CLEAR(made);
    }
    Py_XDECREF(failure);
    Py_XDECREF(arrays);
    Py_XDECREF(recorder);
    return made;
}

static PyObject *on_host(const gntr_call *now) {
    long long fetched = 0;
    for (int i = 0; i < PyTuple_GET_SIZE(now->inputs); i++) {
        const gntr_store *store = gntr_store_at(now->inputs, i);
        fetched += store->copy[GNTR_HOST] ? 0 : gn_view_bytes(&store->frame);
    }
    PyObject *failure = take_failure();
    PyObject *arrays = failure ? operands_on(now, GN_CPU) : NULL;
    PyObject *made = arrays ? PyObject_CallMethod(now->work, "by_numpy", "OOOL", now->trace, arrays,
                                                  failure, fetched)
                            : NULL;
    Py_XDECREF(arrays);
    Py_XDECREF(failure);
    return made;
}

static bool run(gntr_task *task) {
    gntr_call *now = (gntr_call *)task;
    gn_call call;
    if (!gntr_choose_device(now->trace, 0, &call)) {
        return false;
    }
    PyObject *made = call.device != GN_CPU ? on_gpu(now, &call) : NULL;
    made = made ? made : on_host(now);
    if (made) {
        gntr_store_hold(now->output, PyArray_Check(made) ? GNTR_HOST : GNTR_GPU, made);
        now->output->awaited = 0;
        task->times = 0;
    }
    return gnpy_went_well(made);
}

static void discard(gntr_task *task) {
    Py_DECREF(((gntr_call *)task)->description);
    PyMem_Free(task);
}

// `given` is a Transform, whose result has that view.
static bool describe_transform(PyObject *given, const gn_view *view, gn_fourier_job *job) {
    gn_fourier_shape *shape = &job->shape;
    int is_inverse = false;
    long real_length = 0;
    if (!PyArg_ParseTuple(given, "ipl", &shape->axes, &is_inverse, &real_length)) {
        return false;
    }
    job->is_inverse = is_inverse;
    const gn_fourier_kind real = is_inverse ? GN_TO_REAL : GN_FROM_REAL;
    shape->kind = real_length ? real : GN_BOTH_COMPLEX;
    shape->is_single = view->dtype == GN_COMPLEX64 || view->dtype == GN_FLOAT32;
    shape->batch = gn_view_size(view);
    for (int axis = 0; axis < shape->axes; axis++) {
        shape->length[axis] = view->shape[view->rank - shape->axes + axis];
        shape->batch /= shape->length[axis];
    }
    if (real_length && shape->axes > 0) {
        shape->length[shape->axes - 1] = real_length;
    }
    return true;
}

gntr_call *gntr_call_new(gntr_trace *trace, PyObject *description) {
    gntr_call *now = PyMem_Calloc(1, sizeof *now);
    if (!now) {
        return (void *)PyErr_NoMemory();
    }
    now->task = (gntr_task){.run = run, .discard = discard, .times = 1};
    now->trace = trace;
    now->description = Py_NewRef(description);
    gn_view view = {.rank = 0};
    gn_dtype dtype = GN_FLOAT64;
    PyObject *layout = NULL;
    PyObject *rest = NULL;
    int64_t offset = 0;
    PyObject *transform = NULL;
    int is_read_only = false;
    const bool ok =
        PyArg_ParseTuple(description, "(OdOO!O&O)O!(O!)OOO", &now->work, &now->numpy_seconds,
                         &transform, &PyTuple_Type, &now->layouts, gnpy_dtype_converter, &dtype,
                         &layout, &PyTuple_Type, &now->inputs, &gntr_store_type, &now->output,
                         &rest, &rest, &rest) &&
        gnpy_parse_view(layout, &offset, &view, &is_read_only);
    view.dtype = dtype;
    if (!ok || (transform != Py_None && !describe_transform(transform, &view, &now->fourier))) {
        discard(&now->task);
        return NULL;
    }
    now->gpu_seconds = transform != Py_None
                           ? (double)gn_view_bytes(&view) / transformed_bytes_per_second
                           : now->numpy_seconds / gntr_gpu_speedup;
    gn_view_copy(&now->output->frame, &view);
    now->output->awaited = 1;
    now->output->has_crossed = true;
    return now;
}
