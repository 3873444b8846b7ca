#include "session/launch.h"

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/device_array.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/program.h"
#include "record/number.h"
#include "runtime/uploads.h"
#include "session/estimate.h"
#include "session/failure.h"
#include "session/placing.h"

// An array that the last segment goes through no more often than this is streamed.
static const double streamed_passes = 1.5;
// Of a GPU's memory, and of memory_limit. The rest is for temporaries and staging.
static const double share_of_memory = 0.6;
static const double share_of_limit = 0.25;
// A segment that the caller can see would have to start over after Ctrl-C. That pays only for a
// long one, of which the caller may see little.
static const double owed_seconds = 2;
static bool belongs_on_gpu(const gntr_launch *now, const gn_buffer *buffer, const gn_view *layout,
                           bool is_passing) {
    const double bytes = (double)gn_view_bytes(layout);
    if (now->execution.call.device == GN_CPU ||
        (is_passing && buffer->traffic <= streamed_passes * bytes && !gn_is_read_often(buffer))) {
        return false;
    }
    double room = share_of_memory * (double)gn_cuda_gpu_info(now->execution.call.device)->memory;
    if (now->execution.call.options.memory_limit) {
        room = fmin(room, share_of_limit * (double)now->execution.call.options.memory_limit);
    }
    return now->trace->session.resident_on >= 0 || (double)gntr_gpu_bytes + bytes <= room;
}

// What does not fit on the GPU stays on the host, and is streamed.
static bool forgive_full_gpu(void) {
    const bool is_full = PyErr_ExceptionMatches(PyExc_MemoryError);
    if (is_full) {
        PyErr_Clear();
    }
    return is_full;
}

static bool bind(gntr_launch *now, int buffer, PyObject *object) {
    gnpy_array array;
    array.object = object;
    return gnpy_take_array(&array) && PyList_SetItem(now->arrays, buffer, Py_NewRef(object)) == 0 &&
           gnpy_bind(&now->execution.run, buffer, &array.view);
}

static bool bind_argument(gntr_launch *now, int number) {
    const gn_buffer *buffer = &now->program->buffer[number];
    gntr_store *store = gntr_store_at(now->inputs, number);
    const int device = now->execution.call.device;
    const gnpy_device_array *there = (gnpy_device_array *)store->copy[GNTR_GPU];
    if (!there && gntr_store_can_upload(store) &&
        belongs_on_gpu(now, buffer, &store->frame, now->is_last)) {
        there = (gnpy_device_array *)gntr_store_fetch(store, device);
        if (!there && !forgive_full_gpu()) {
            return false;
        }
    }
    const gntr_side side = there && there->device == device ? GNTR_GPU : GNTR_HOST;
    // The other side's copy stays until the run has ended, in case that fails.
    return (side == GNTR_GPU || gntr_store_fetch(store, GN_CPU)) &&
           (buffer->role != GN_UPDATED || !store->is_borrowed || gntr_store_own(store, side)) &&
           bind(now, number, store->copy[side]);
}

bool gntr_will_be_on_gpu(const gntr_launch *now, int buffer) {
    const gn_program *program = now->program;
    const gn_buffer *wanted = &program->buffer[buffer];
    if (buffer < program->arguments) {
        const gntr_store *store = gntr_store_at(now->inputs, buffer);
        return store->copy[GNTR_GPU] || store->awaited ||
               (gntr_store_can_upload(store) &&
                belongs_on_gpu(now, wanted, &store->frame, now->is_last));
    }
    gn_view layout;
    gn_describe_result(wanted, &layout);
    return belongs_on_gpu(now, wanted, &layout, now->for_host[buffer - program->arguments]);
}

static bool bind_result(gntr_launch *now, int result) {
    const gn_program *program = now->program;
    const int number = program->arguments + result;
    const gn_buffer *buffer = &program->buffer[number];
    if (buffer->lies_in >= 0) {
        PyObject *argument = PyList_GET_ITEM(now->arrays, buffer->lies_in);
        return PyList_SetItem(now->arrays, number, Py_NewRef(argument)) == 0;
    }
    gnpy_array array;
    gn_describe_result(buffer, &array.view);
    array.object = NULL;
    if (belongs_on_gpu(now, buffer, &array.view, now->for_host[result]) &&
        !gnpy_array_allocate(&array, now->execution.call.device) && !forgive_full_gpu()) {
        return false;
    }
    const bool ok =
        (array.object || gnpy_array_allocate(&array, GN_AUTO)) && bind(now, number, array.object);
    gnpy_array_release(&array);
    return ok;
}

static gntr_launch *launch_of(gnpy_execution *execution) {
    return (gntr_launch *)((char *)execution - offsetof(gntr_launch, execution));
}

static bool estimate_seconds(gntr_launch *now) {
    gn_call *call = &now->execution.call;
    gn_cost cost = gn_run_cost(&now->execution.run);
    const gn_cpu_figures cpu = {call->options.cpu_threads, gn_simd_vector_bytes()};
    if (call->device == GN_CPU) {
        call->expected_seconds = gn_cpu_seconds(&cost, cpu);
        return true;
    }
    const gn_gpu_figures gpu = gn_cuda_gpu_info(call->device)->figures;
    call->expected_seconds = gn_kernel_seconds(&cost, gpu) + gn_transfer_seconds(&cost, cpu, gpu);
    cost.launches = now->program->launches;
    return gntr_make_room(now->trace, call->expected_seconds + gn_launch_seconds(&cost));
}

static bool bind_stores(gnpy_execution *execution, gnpy_work *work) {
    gntr_launch *now = launch_of(execution);
    const gntr_session *session = &now->trace->session;
    const gn_program *program = now->program;
    bool ok = true;
    bool overwrites = false;
    bool is_seen = gntr_has_escapes(session);
    for (int i = 0; ok && i < program->arguments; i++) {
        ok = !gn_is_used(&program->buffer[i]) || bind_argument(now, i);
        overwrites |= program->buffer[i].role == GN_UPDATED;
    }
    for (int i = 0; ok && i < program->results; i++) {
        ok = bind_result(now, i);
        is_seen |= gntr_store_at(now->outputs, i)->home != NULL;
    }
    if (!ok || program->commands == 0) {
        return ok;
    }
    ok = estimate_seconds(now);
    gn_call *call = &execution->call;
    call->is_segment = true;
    call->leaves_running = call->device != GN_CPU && !now->is_last;
    call->options.progress &= now->is_last && session->segment == 0; // else the call has one bar
    const double seconds = work->may_compile && !overwrites ? INFINITY : call->expected_seconds;
    work->is_brief = seconds < gntr_brief_seconds;
    work->is_owed = overwrites || (is_seen && seconds < owed_seconds);
    work->is_interrupted = session->is_interrupted;
    return ok;
}

// False if it has overwritten the only copy of an array.
static bool can_start_over(gnpy_execution *execution) {
    const gntr_launch *now = launch_of(execution);
    gn_run *run = &execution->run;
    bool can = true;
    for (int i = 0; run->has_overwritten && i < now->program->arguments; i++) {
        const gntr_side side = run->memory[i].on_gpu ? GNTR_GPU : GNTR_HOST;
        can &= now->program->buffer[i].role != GN_UPDATED ||
               gntr_store_drop(gntr_store_at(now->inputs, i), side);
    }
    run->has_overwritten = false;
    if (!can) {
        gntr_lose_record(now->trace);
    }
    return can;
}

static gntr_store *framed_result(const gntr_launch *now, int result) {
    gntr_store *store = gntr_store_at(now->outputs, result);
    gn_describe_result(&now->program->buffer[now->program->arguments + result], &store->frame);
    store->is_repacked = store->has_gaps;
    return store;
}

void gntr_launch_promise(const gntr_launch *now) {
    for (int i = 0; i < now->program->results; i++) {
        framed_result(now, i)->awaited++;
    }
    if (now->is_placed) {
        now->trace->session.last_device = now->execution.call.device;
    }
}

static void deliver(const gntr_launch *now) {
    const gn_call *call = &now->execution.call;
    for (int i = 0; i < now->program->results; i++) {
        gntr_store *store = framed_result(now, i);
        PyObject *array = PyList_GET_ITEM(now->arrays, now->program->arguments + i);
        gntr_store_hold(store, PyArray_Check(array) ? GNTR_HOST : GNTR_GPU, array);
        store->awaited -= store->awaited > 0;
    }
    now->trace->session.last_device = call->device;
    if (call->device != GN_CPU && now->program->commands > 0) {
        now->trace->session.running_on = call->leaves_running ? call->device : GN_CPU;
    }
}

bool gntr_launch_run(gntr_launch *now) {
    gntr_session *session = &now->trace->session;
    gnpy_execution *execution = &now->execution;
    now->arrays = PyList_New(now->program->arguments + now->program->results);
    // The GPU may have been given up since it was placed.
    const bool ok = now->arrays &&
                    ((now->is_placed && !session->has_left_gpu) || gntr_launch_place(now)) &&
                    gnpy_execution_run(execution);
    session->has_left_gpu |= execution->has_fallen_back;
    if (now->arrays && execution->has_run) {
        deliver(now);
    }
    Py_CLEAR(now->arrays);
    return ok && gnpy_succeeded(gn_report_check(&execution->run)) &&
           gnpy_execution_report(execution, now->program->cost.bytes) &&
           (!session->bar || gnpy_went_well(PyObject_CallMethod(session->bar, "advance", NULL)));
}

bool gntr_launch_renew(gntr_launch *now) {
    gnpy_execution *execution = &now->execution;
    now->is_placed = false;
    gnpy_execution_end(execution);
    return gnpy_execution_begin(execution, now->program, now->numbers, execution->run.number_count);
}

void gntr_launch_free(gntr_launch *now) {
    gnpy_execution_end(&now->execution);
    Py_DECREF(now->description);
    PyMem_Free(now);
}

static bool are_stores(PyObject *stores, int count) {
    bool are = PyTuple_GET_SIZE(stores) == count;
    for (int i = 0; are && i < count; i++) {
        are = Py_IS_TYPE(PyTuple_GET_ITEM(stores, i), &gntr_store_type);
    }
    return are;
}

gntr_launch *gntr_launch_new(gntr_trace *trace, PyObject *description, PyObject *given,
                             int64_t times) {
    gntr_launch read = {.trace = trace, .description = description};
    gnpy_program *program = NULL;
    gntr_table numbers = {.words = NULL};
    Py_ssize_t bytes = 0;
    Py_ssize_t flags = 0;
    if (!PyArg_ParseTuple(description, "O!O!O!y#y#p", &gnpy_program_type, &program, &PyTuple_Type,
                          &read.inputs, &PyTuple_Type, &read.outputs, &numbers.words, &bytes,
                          &read.for_host, &flags, &read.is_last)) {
        return NULL;
    }
    read.program = &program->program;
    if (!are_stores(read.inputs, read.program->arguments) ||
        !are_stores(read.outputs, read.program->results) || flags != read.program->results) {
        return (void *)PyErr_Format(PyExc_ValueError, "the program was made for another segment");
    }
    numbers.used = bytes / (Py_ssize_t)sizeof(int64_t);
    const int count = gntr_number_count(&numbers);
    gntr_launch *now = PyMem_Malloc(sizeof read + count * sizeof(gn_bits));
    if (!now) {
        return (void *)PyErr_NoMemory();
    }
    memcpy(now, &read, sizeof read);
    Py_INCREF(description);
    gnpy_execution *execution = &now->execution;
    execution->name = PyUnicode_AsUTF8(trace->record.name);
    execution->calls_scipy = program->calls_scipy;
    execution->bind = bind_stores;
    execution->can_start_over = can_start_over;
    if (!execution->name || !gntr_gather_numbers(&numbers, given, now->numbers) ||
        !gnpy_execution_begin(execution, now->program, now->numbers, count)) {
        gntr_launch_free(now);
        return NULL;
    }
    gntr_count_work(now, (double)times);
    return now;
}
