#include "trace/launch.h"

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/array.h"
#include "python/device_array.h"
#include "python/devices.h"
#include "python/errors.h"
#include "python/execute.h"
#include "python/hooks.h"
#include "python/options.h"
#include "python/placement.h"
#include "python/program.h"
#include "python/run.h"
#include "runtime/execute.h"
#include "trace/failure.h"
#include "trace/number.h"
#include "trace/pending.h"
#include "trace/step.h"

// An array that the last segment goes through no more often than this is streamed.
static const double streamed_passes = 1.5;
// Of a GPU's memory, and of memory_limit. The rest is for temporaries and staging.
static const double share_of_memory = 0.6;
static const double share_of_limit = 0.25;
// A segment that the caller can see would have to start over after Ctrl-C. That pays only for a
// long one, of which the caller may see little.
static const double owed_seconds = 2;
// About the least that a GPU's kernel takes to compile.
static const double compile_seconds = 0.25;
// The host's wait for a number costs about this many launches.
static const double launches_per_wait = 4;

static bool are_stores(PyObject *stores, int count) {
    bool are = PyTuple_GET_SIZE(stores) == count;
    for (int i = 0; are && i < count; i++) {
        are = Py_IS_TYPE(PyTuple_GET_ITEM(stores, i), &gntr_store_type);
    }
    return are;
}

static bool read_step(gntr_launching *now, gntr_trace *trace, PyObject *tuple) {
    *now = (gntr_launching){.trace = trace};
    Py_ssize_t flags = 0;
    if (!PyTuple_Check(tuple)) {
        PyErr_BadArgument();
        return false;
    }
    if (!PyArg_ParseTuple(tuple, "O!O!O!y#y#p", &gnpy_program_type, &now->program, &PyTuple_Type,
                          &now->inputs, &PyTuple_Type, &now->outputs, &now->number_words,
                          &now->number_bytes, &now->for_host, &flags, &now->is_last)) {
        return false;
    }
    const gn_program *program = &now->program->program;
    if (!are_stores(now->inputs, program->arguments) ||
        !are_stores(now->outputs, program->results) || flags != program->results) {
        PyErr_SetString(PyExc_ValueError, "the program was made for another segment");
        return false;
    }
    return gnpy_call_begin(&now->call, &now->recorder);
}

static bool is_used(const gn_buffer *buffer) {
    return buffer->role == GN_UPDATED || !gn_extent_is_empty(buffer->touched);
}

// What would cross the link is counted wherever the call runs, so that the choice does not swing.
static void count_work(const gntr_launching *now) {
    const gn_program *program = &now->program->program;
    gn_cost *seen = &now->trace->seen;
    seen->bytes += program->cost.bytes;
    seen->local_bytes += program->cost.bytes;
    seen->operations += program->cost.operations;
    seen->float64_operations += program->cost.float64_operations;
    seen->scalar_operations += program->cost.scalar_operations;
    seen->serial_steps = 1;
    seen->dtype = program->cost.dtype;
    seen->compile_seconds = program->cost.compile_seconds;
    seen->longest_compile_seconds = program->cost.longest_compile_seconds;
    seen->launches += program->launches +
                      launches_per_wait * (memchr(now->for_host, 1, program->results) != NULL);
    for (int i = 0; i < program->arguments; i++) {
        gntr_store *store = gntr_store_at(now->inputs, i);
        if (is_used(&program->buffer[i]) && !store->has_crossed) {
            seen->local_bytes -= (double)gn_view_bytes(&store->frame);
            store->has_crossed = true;
        }
    }
    for (int i = 0; i < program->results; i++) {
        gntr_store_at(now->outputs, i)->has_crossed = true;
        seen->local_bytes -= now->is_last ? program->buffer[program->arguments + i].traffic : 0;
    }
}

static bool place(gntr_launching *now) {
    gntr_trace *trace = now->trace;
    const gnpy_placement placement = {.name = PyUnicode_AsUTF8(trace->name),
                                      .device = trace->device,
                                      .resident_on = trace->resident_on,
                                      .whole_bytes =
                                          now->program ? now->program->program.whole_bytes : 0};
    if (trace->has_left_gpu) {
        now->call.device = GN_CPU;
        now->call.optional_gpu = false;
        now->call.reason = "the GPU was full or lost";
        return true;
    }
    return placement.name && gnpy_place(&placement, &trace->seen, &now->call);
}

// After Ctrl-C, the steps that are left end in the middle of a round, and a GPU would first have to
// compile kernels for that.
static bool is_sooner_on_cpu(const gntr_launching *now) {
    const gn_program *program = &now->program->program;
    const gn_cpu_figures cpu = {now->call.options.cpu_threads, gn_simd_vector_bytes()};
    return now->trace->is_interrupted && program->gpu == GN_CPU &&
           gn_cpu_seconds(&program->cost, cpu) < compile_seconds;
}

bool gntr_launch_place(gntr_launching *now) {
    if (is_sooner_on_cpu(now)) {
        now->call.device = GN_CPU;
        now->call.reason = "the call was interrupted";
        now->is_placed = true;
    } else {
        now->is_placed = place(now);
    }
    return now->is_placed;
}

bool gntr_choose_device(gntr_trace *trace, int *device) {
    gntr_launching now = {.trace = trace};
    const bool ok = gnpy_call_begin(&now.call, &now.recorder) && place(&now);
    Py_XDECREF(now.recorder);
    *device = now.call.device;
    return ok;
}

bool gntr_foresee_step(gntr_trace *trace, PyObject *tuple, PyObject **answer) {
    gntr_launching now;
    bool ok = read_step(&now, trace, tuple);
    if (ok && !answer) {
        count_work(&now);
        trace->steps_foreseen++;
    } else if (ok) {
        *answer = place(&now)
                      ? Py_BuildValue("Ns", gnpy_device_name(now.call.device), now.call.reason)
                      : NULL;
        ok = *answer != NULL;
    }
    Py_XDECREF(now.recorder);
    return ok;
}

static bool belongs_on_gpu(const gntr_launching *now, const gn_buffer *buffer,
                           const gn_view *layout, bool is_passing) {
    const double bytes = (double)gn_view_bytes(layout);
    if (now->call.device == GN_CPU || (is_passing && buffer->traffic <= streamed_passes * bytes)) {
        return false;
    }
    double room = share_of_memory * (double)gn_cuda_gpu_info(now->call.device)->memory;
    if (now->call.options.memory_limit) {
        room = fmin(room, share_of_limit * (double)now->call.options.memory_limit);
    }
    return now->trace->resident_on >= 0 || (double)gntr_gpu_bytes + bytes <= room;
}

// What does not fit on the GPU stays on the host, and is streamed.
static bool forgive_full_gpu(void) {
    const bool is_full = PyErr_ExceptionMatches(PyExc_MemoryError);
    if (is_full) {
        PyErr_Clear();
    }
    return is_full;
}

static bool bind(gntr_launching *now, int buffer, PyObject *object) {
    gnpy_array array;
    array.object = object;
    if (!gnpy_array_describe(&array) ||
        (array.device != GN_AUTO && !gnpy_device_array_settle((gnpy_device_array *)object))) {
        return false;
    }
    const gn_view *view = &array.view;
    const gn_memory memory = {.data = view->data, .swapped = view->swapped, .on_gpu = view->on_gpu};
    return PyList_SetItem(now->arrays, buffer, Py_NewRef(object)) == 0 &&
           gnpy_succeeded(gn_run_bind(&now->run, buffer, memory, gn_view_extent(view)));
}

static bool bind_argument(gntr_launching *now, int number) {
    const gn_buffer *buffer = &now->program->program.buffer[number];
    gntr_store *store = gntr_store_at(now->inputs, number);
    const int device = now->call.device;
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
    store->is_watched &= buffer->role != GN_UPDATED;
    return (side == GNTR_GPU || gntr_store_fetch(store, GN_CPU)) &&
           (buffer->role != GN_UPDATED || !store->is_borrowed || gntr_store_own(store, side)) &&
           bind(now, number, store->copy[side]);
}

static void describe_result(const gn_buffer *buffer, gn_view *view) {
    memset(view, 0, offsetof(gn_view, shape));
    view->dtype = buffer->dtype;
    view->rank = buffer->rank;
    for (int axis = 0; axis < buffer->rank; axis++) {
        view->shape[axis] = buffer->shape[axis];
        view->stride[axis] = buffer->stride[axis];
    }
}

bool gntr_will_be_on_gpu(const gntr_launching *now, int buffer) {
    const gn_program *program = &now->program->program;
    const gn_buffer *wanted = &program->buffer[buffer];
    if (buffer < program->arguments) {
        const gntr_store *store = gntr_store_at(now->inputs, buffer);
        return store->copy[GNTR_GPU] || store->awaited ||
               (gntr_store_can_upload(store) &&
                belongs_on_gpu(now, wanted, &store->frame, now->is_last));
    }
    gn_view layout;
    describe_result(wanted, &layout);
    return belongs_on_gpu(now, wanted, &layout, now->for_host[buffer - program->arguments]);
}

static bool bind_result(gntr_launching *now, int result) {
    const gn_program *program = &now->program->program;
    const int number = program->arguments + result;
    const gn_buffer *buffer = &program->buffer[number];
    if (buffer->lies_in >= 0) {
        PyObject *argument = PyList_GET_ITEM(now->arrays, buffer->lies_in);
        return PyList_SetItem(now->arrays, number, Py_NewRef(argument)) == 0;
    }
    gnpy_array array;
    describe_result(buffer, &array.view);
    array.object = NULL;
    if (belongs_on_gpu(now, buffer, &array.view, now->for_host[result]) &&
        !gnpy_array_allocate(&array, now->call.device) && !forgive_full_gpu()) {
        return false;
    }
    const bool ok =
        (array.object || gnpy_array_allocate(&array, GN_AUTO)) && bind(now, number, array.object);
    gnpy_array_release(&array);
    return ok;
}

static gn_status execute(gn_call *call, void *context) {
    gntr_launching *now = context;
    gn_status status = gn_execute(call, &now->run);
    now->has_run = !status || now->run.is_taken_over;
    return status;
}

static bool bind_and_run(gntr_launching *now) {
    gn_program *program = &now->program->program;
    bool ok = true;
    bool overwrites = false;
    bool is_seen = now->trace->has_left_values;
    for (int i = 0; ok && i < program->arguments; i++) {
        ok = !is_used(&program->buffer[i]) || bind_argument(now, i);
        overwrites |= program->buffer[i].role == GN_UPDATED;
    }
    for (int i = 0; ok && i < program->results; i++) {
        ok = bind_result(now, i);
        is_seen |= gntr_store_at(now->outputs, i)->home != NULL;
    }
    if (!ok || program->commands == 0) {
        now->has_run = ok;
        return ok;
    }
    gn_call *call = &now->call;
    gn_cost cost = program->cost;
    for (int i = 0; i < program->buffers; i++) {
        const bool is_local =
            i >= program->arguments + program->results || now->run.memory[i].on_gpu;
        cost.local_bytes += is_local ? program->buffer[i].traffic : 0;
    }
    call->is_segment = true;
    call->leaves_running = call->device != GN_CPU && !now->is_last;
    const gn_cpu_figures cpu = {call->options.cpu_threads, gn_simd_vector_bytes()};
    call->expected_seconds = gn_cpu_seconds(&cost, cpu);
    if (call->device != GN_CPU) {
        const gn_gpu_figures gpu = gn_cuda_gpu_info(call->device)->figures;
        call->expected_seconds =
            gn_kernel_seconds(&cost, gpu) + gn_transfer_seconds(&cost, cpu, gpu);
        cost.launches = program->launches;
        if (!gntr_make_room(now->trace, call->expected_seconds + gn_launch_seconds(&cost))) {
            return false;
        }
    }
    const bool may_compile = call->device != GN_CPU && program->gpu != call->device;
    call->options.progress &= now->is_last && now->trace->segment == 0; // else the call has one bar
    const double seconds = may_compile && !overwrites ? INFINITY : call->expected_seconds;
    return gnpy_run(call, &(gnpy_work){.name = PyUnicode_AsUTF8(now->trace->name),
                                       .cost = &cost,
                                       .may_compile = may_compile,
                                       .is_brief = seconds < gntr_brief_seconds,
                                       .is_owed = overwrites || (is_seen && seconds < owed_seconds),
                                       .is_interrupted = now->trace->is_interrupted,
                                       .function = execute,
                                       .context = now});
}

// After a run that did not end. False if it has overwritten the only copy of an array.
static bool can_start_over(gntr_launching *now) {
    const gn_program *program = &now->program->program;
    bool can = true;
    for (int i = 0; now->run.has_overwritten && i < program->arguments; i++) {
        const gntr_side side = now->run.memory[i].on_gpu ? GNTR_GPU : GNTR_HOST;
        can &= program->buffer[i].role != GN_UPDATED ||
               gntr_store_drop(gntr_store_at(now->inputs, i), side);
    }
    now->run.has_overwritten = false;
    if (!can) {
        gntr_lose_record(now->trace);
    }
    return can;
}

static bool run_or_fall_back(void *context) {
    gntr_launching *now = context;
    while (!now->has_run && !bind_and_run(now)) {
        const bool is_whole = now->has_run ? now->run.is_taken_over : can_start_over(now);
        if (!is_whole || !gnpy_fall_back(&now->call)) {
            return false;
        }
        now->trace->has_left_gpu = true;
    }
    return true;
}

void gntr_set_frames(PyObject *object, PyObject *const *outputs) {
    const gn_program *program = &((gnpy_program *)object)->program;
    for (int i = 0; i < program->results; i++) {
        gntr_store *store = (gntr_store *)outputs[i];
        describe_result(&program->buffer[program->arguments + i], &store->frame);
        store->is_repacked = store->has_gaps;
    }
}

static void deliver(const gntr_launching *now) {
    const gn_program *program = &now->program->program;
    for (int i = 0; i < program->results; i++) {
        gntr_store *store = gntr_store_at(now->outputs, i);
        PyObject *array = PyList_GET_ITEM(now->arrays, program->arguments + i);
        gntr_store_hold(store, PyArray_Check(array) ? GNTR_HOST : GNTR_GPU, array);
        store->awaited -= store->awaited > 0;
    }
    gntr_set_frames((PyObject *)now->program, PySequence_Fast_ITEMS(now->outputs));
    gntr_trace *trace = now->trace;
    trace->last_device = now->call.device;
    if (now->call.device != GN_CPU && program->commands > 0) {
        trace->running_on = now->call.leaves_running ? now->call.device : GN_CPU;
    }
}

bool gntr_launch_begin(gntr_launching *now, gntr_trace *trace, PyObject *step, PyObject *given) {
    if (!read_step(now, trace, step)) {
        return false;
    }
    gn_program *program = &now->program->program;
    const gntr_table words = {.words = (int64_t *)now->number_words,
                              .used = now->number_bytes / (Py_ssize_t)sizeof(int64_t)};
    gn_bits *numbers = PyMem_New(gn_bits, gntr_number_count(&words) + 1);
    now->run = (gn_run){.program = program,
                        .memory = PyMem_Calloc(program->buffers + 1, sizeof(gn_memory)),
                        .numbers = numbers,
                        .number_count = gntr_number_count(&words)};
    now->arrays = numbers && now->run.memory ? PyList_New(program->arguments + program->results)
                                             : PyErr_NoMemory();
    if (trace->steps_foreseen > 0) {
        trace->steps_foreseen--;
    } else {
        count_work(now);
    }
    now->started = gn_clock(&now->call);
    return now->arrays && gntr_gather_numbers(&words, given, numbers) &&
           gnpy_succeeded(gn_run_check_numbers(&now->run));
}

bool gntr_launch_run(gntr_launching *now) {
    const gntr_trace *trace = now->trace;
    // The GPU may have been given up since the step was placed.
    const bool ok = ((now->is_placed && !trace->has_left_gpu) || gntr_launch_place(now)) &&
                    gnpy_run_quietly(now->program->calls_scipy, run_or_fall_back, now);
    if (now->has_run) {
        deliver(now);
    }
    return ok && gnpy_succeeded(gn_report_check(&now->run)) &&
           gnpy_call_record(&now->call, now->recorder, PyUnicode_AsUTF8(trace->name), now->started,
                            (int64_t)fmin(now->program->program.cost.bytes, 0x1p62)) &&
           (!trace->bar || gnpy_went_well(PyObject_CallMethod(trace->bar, "advance", NULL)));
}

void gntr_launch_end(gntr_launching *now) {
    PyMem_Free((void *)now->run.numbers);
    PyMem_Free(now->run.memory);
    Py_XDECREF(now->arrays);
    Py_XDECREF(now->recorder);
}

bool gntr_launch(gntr_trace *trace, PyObject *step, PyObject *given) {
    gntr_launching now;
    const bool ok = gntr_launch_begin(&now, trace, step, given) && gntr_launch_run(&now);
    gntr_launch_end(&now);
    return ok;
}
