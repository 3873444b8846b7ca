#include "session/queue.h"

#include "cuda/backend.h"
#include "python/devices.h"
#include "python/hooks.h"
#include "python/program.h"
#include "record/number.h"
#include "runtime/execute.h"
#include "session/call.h"
#include "session/estimate.h"
#include "session/failure.h"
#include "session/launch.h"
#include "session/placing.h"
#include "session/value.h"
#include "python/interrupts.h"

enum {
    MOST_TASKS = 1024,
    KERNELS_PER_THREAD = 2 // more would gain little, and keep Ctrl-C waiting
};

void gntr_drop_queue(gntr_trace *trace) {
    gntr_task *task = trace->session.queue.first;
    trace->session.queue = (gntr_queue){.first = NULL};
    while (task) {
        gntr_task *next = task->next;
        task->discard(task);
        task = next;
    }
}

static bool work_off(gntr_trace *trace) {
    gntr_queue *queue = &trace->session.queue;
    const bool was_busy = trace->session.is_busy;
    trace->session.is_busy = true;
    bool ok = true;
    while (ok && queue->first) {
        gntr_task *task = queue->first;
        ok = task->run(task);
        if (task->times == 0) {
            queue->first = task->next;
            task->discard(task);
        }
    }
    if (!queue->first || trace->session.failure) {
        gntr_drop_queue(trace);
    }
    trace->session.is_busy = was_busy;
    return ok;
}

bool gntr_check_can_run(const gntr_trace *trace) {
    return trace->session.is_busy ? gntr_raise_escaped() != NULL : gntr_check_not_lost(trace);
}

bool gntr_catch_up(gntr_trace *trace) {
    return trace->session.queue.first ? gntr_check_can_run(trace) && work_off(trace)
                                      : gntr_check_not_lost(trace);
}

// Takes over a task that should take a GPU about so long. The queue may then be worked off.
static bool enqueue(gntr_trace *trace, gntr_task *task, double seconds) {
    gntr_queue *queue = &trace->session.queue;
    task->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = task;
    queue->last = task;
    queue->seconds += seconds;
    const bool has_room = ++queue->tasks < MOST_TASKS && queue->seconds < gntr_brief_seconds;
    return has_room || trace->mode == GNTR_EXPLAIN || work_off(trace);
}

// Whether the store's numbers will stay as they are until the queue has been worked off. For that,
// a caller's array is uploaded now. False with no exception if they may not.
static bool secure(gntr_store *store, int device) {
    if (store->is_pinned || store->is_borrowed || gntr_is_lent(store)) {
        return false;
    }
    if (!store->home || store->awaited || store->copy[GNTR_GPU]) {
        return true;
    }
    if (!gntr_store_can_upload(store) || !gntr_store_fetch(store, device)) {
        gnpy_ignore_failure(); // the launch will meet the same failure, and deal with it
        return false;
    }
    return true;
}

static void discard_launch(gntr_task *task) {
    gntr_launch_free((gntr_launch *)task);
}

// A replay's options cannot change between its launches.
static bool run_launch(gntr_task *task) {
    gntr_launch *launch = (gntr_launch *)task;
    launch->execution.started = gn_clock(&launch->execution.call);
    const bool ok = gntr_launch_run(launch);
    task->times -= launch->execution.has_run;
    return ok && (task->times == 0 || gntr_launch_renew(launch)) && gnpy_hear_signals();
}

static bool enqueue_launch(gntr_launch *launch, int64_t times, double seconds) {
    launch->task = (gntr_task){.run = run_launch, .discard = discard_launch, .times = times};
    return enqueue(launch->trace, &launch->task, seconds);
}

static bool is_program(PyObject *description) {
    return PyTuple_GET_SIZE(description) &&
           Py_IS_TYPE(PyTuple_GET_ITEM(description, 0), &gnpy_program_type);
}

bool gntr_queue_again(gntr_trace *trace, PyObject *description, PyObject *given, int64_t times) {
    if (!is_program(description)) {
        gntr_call *call = gntr_call_new(trace, description);
        trace->session.seen.library_seconds += call ? call->numpy_seconds : 0;
        return call && enqueue(trace, &call->task, 0);
    }
    gntr_launch *launch = gntr_launch_new(trace, description, given, times);
    return launch && enqueue_launch(launch, times, 0);
}

static bool is_program_waiting(const gntr_launch *now) {
    for (const gntr_task *task = now->trace->session.queue.first; task; task = task->next) {
        if (task->run == run_launch && ((const gntr_launch *)task)->program == now->program) {
            return true;
        }
    }
    return false;
}

// Returns how many kernels are then on their way. A failure is left for the launch to meet.
static int foresee_kernels(gntr_launch *now) {
    gn_run *run = &now->execution.run;
    for (int i = 0; i < now->program->arguments + now->program->results; i++) {
        run->memory[i].on_gpu = gntr_will_be_on_gpu(now, i);
    }
    int count = 0;
    PyThreadState *python = PyEval_SaveThread();
    gn_status_free(gn_foresee_kernels(&now->execution.call, run, &count));
    PyEval_RestoreThread(python);
    return count;
}

// While a call that will soon move to a GPU still runs on the CPU.
static bool compile_ahead(gntr_launch *now) {
    gn_call *call = &now->execution.call;
    const bool is_due = call->device == GN_CPU && now->trace->session.credit.is_close &&
                        !now->program->was_foreseen && !call->profiling &&
                        (gnpy_has_resolved_device() || gn_cuda_has_had_head_start());
    int gpu = GN_CPU;
    const bool ok = !is_due || gnpy_foresee_device(&gpu);
    now->program->was_foreseen |= is_due;
    if (ok && gpu >= 0 && gn_cuda_is_started(gpu) && !gn_cuda_is_taken(gpu)) {
        call->device = gpu;
        foresee_kernels(now);
        call->device = GN_CPU;
    }
    return ok;
}

static bool secure_inputs(const gntr_launch *now) {
    bool ok = true;
    for (int i = 0; ok && i < now->program->arguments; i++) {
        gntr_store *store = gntr_store_at(now->inputs, i);
        ok = (!store->home || gntr_will_be_on_gpu(now, i)) &&
             secure(store, now->execution.call.device);
    }
    return ok;
}

// Sets `*is_enough` if no more kernels should be gathered.
static bool waits_for_kernels(gntr_launch *now, bool can_wait, bool *is_enough) {
    const gn_call *call = &now->execution.call;
    const bool is_behind = now->trace->session.queue.first;
    if (!(can_wait || is_behind) || call->device == GN_CPU || call->profiling ||
        call->options.memory_limit || gn_cuda_is_taken(call->device)) {
        return false;
    }
    const bool is_new = now->program->gpu != call->device && !is_program_waiting(now);
    const int kernels = is_new ? foresee_kernels(now) : 0;
    *is_enough = kernels >= KERNELS_PER_THREAD * call->options.cpu_threads;
    return can_wait && (is_behind || kernels > 0) && !now->program->may_fail && secure_inputs(now);
}

static bool launch_in_turn(gntr_trace *trace, PyObject *description, bool can_wait,
                           bool *is_taken) {
    const bool is_observed = trace->session.observer;
    gntr_launch *now = gntr_launch_new(trace, description, NULL, 1);
    if (!now) {
        return false;
    }
    bool ok = is_observed || (gntr_launch_place(now) && compile_ahead(now));
    bool is_enough = false;
    const bool waits =
        ok && (is_observed ? can_wait : waits_for_kernels(now, can_wait, &is_enough));
    // A long one would be worked off at once, and would hold up the rest if it found no room.
    const double seconds = waits ? gntr_seconds_of(trace, &now->program->cost) : 0;
    if (!waits || (seconds >= gntr_brief_seconds && trace->mode != GNTR_EXPLAIN)) {
        ok = ok && work_off(trace) && gntr_launch_run(now);
        *is_taken = now->execution.has_run;
        gntr_launch_free(now);
        return ok;
    }
    *is_taken = true;
    gntr_launch_promise(now);
    return enqueue_launch(now, 1, seconds) && (!is_enough || work_off(trace));
}

static bool call_in_turn(gntr_trace *trace, PyObject *description) {
    gntr_call *now = gntr_call_new(trace, description);
    if (!now) {
        return false;
    }
    const int device = trace->session.last_device;
    bool waits = !trace->session.observer && trace->session.queue.first && device >= 0;
    for (int i = 0; waits && i < PyTuple_GET_SIZE(now->inputs); i++) {
        waits = secure(gntr_store_at(now->inputs, i), device);
    }
    if (waits) {
        gntr_call_prepare(now, device);
    }
    if (trace->mode == GNTR_EXPLAIN || (waits && now->gpu_seconds < gntr_brief_seconds)) {
        return enqueue(trace, &now->task, now->gpu_seconds);
    }
    const bool ok = work_off(trace) && now->task.run(&now->task);
    now->task.discard(&now->task);
    return ok;
}

static bool start(gntr_trace *trace, PyObject *description, bool can_wait, bool *is_taken) {
    PyObject *observer = trace->session.observer;
    return (!observer || gnpy_went_well(PyObject_CallOneArg(observer, description))) &&
           (is_program(description) ? launch_in_turn(trace, description, can_wait, is_taken)
                                    : call_in_turn(trace, description));
}

// The stores with these numbers. The list gets a new one for each that is past its end.
static PyObject *pick(PyObject *stores, PyObject *numbers) {
    PyObject *picked = PyTuple_New(PyTuple_GET_SIZE(numbers));
    for (Py_ssize_t i = 0; picked && i < PyTuple_GET_SIZE(numbers); i++) {
        const Py_ssize_t number = PyLong_AsSsize_t(PyTuple_GET_ITEM(numbers, i));
        const bool is_new = number == PyList_GET_SIZE(stores);
        PyObject *store =
            is_new ? (PyObject *)gntr_store_new() : PySequence_GetItem(stores, number);
        PyTuple_SET_ITEM(picked, i, store);
        if (!store || (is_new && PyList_Append(stores, store) < 0)) {
            Py_CLEAR(picked);
        }
    }
    return picked;
}

// `last` is the segment's description, if the stage ends that.
static PyObject *describe(gntr_trace *trace, PyObject *stage, PyObject *stores, PyObject *last) {
    PyObject *runs = NULL;
    PyObject *read = NULL;
    PyObject *written = NULL;
    PyObject *numbers = NULL;
    PyObject *expiring = NULL;
    if (!PyArg_ParseTuple(stage, "OOOOO", &runs, &read, &written, &numbers, &expiring)) {
        return NULL;
    }
    PyObject *description = Py_BuildValue(
        "ONNNNO", runs, pick(stores, read), pick(stores, written),
        gntr_pick_numbers(&trace->record.numbers, numbers),
        last ? Py_NewRef(PyTuple_GET_ITEM(last, 4))
             : PyObject_CallFunction((PyObject *)&PyBytes_Type, "n", PyTuple_GET_SIZE(written)),
        last ? PyTuple_GET_ITEM(last, 5) : Py_False);
    for (Py_ssize_t i = 0; description && i < PyTuple_GET_SIZE(expiring); i++) {
        PyList_SetItem(stores, PyLong_AsSsize_t(PyTuple_GET_ITEM(expiring, i)), Py_NewRef(Py_None));
    }
    return description;
}

bool gntr_launch_segment(gntr_trace *trace, PyObject *description, bool can_wait, bool *is_taken) {
    if (is_program(description)) {
        return start(trace, description, can_wait, is_taken);
    }
    PyObject *stages = PyTuple_GET_ITEM(description, 0);
    PyObject *stores = PySequence_List(PyTuple_GET_ITEM(description, 1));
    bool ok = stores &&
              gnpy_went_well(PySequence_InPlaceConcat(stores, PyTuple_GET_ITEM(description, 2)));
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(stages); i++) {
        const bool is_last = i == PyTuple_GET_SIZE(stages) - 1;
        PyObject *own =
            describe(trace, PyTuple_GET_ITEM(stages, i), stores, is_last ? description : NULL);
        ok = own && start(trace, own, can_wait || !is_last, is_last ? is_taken : &(bool){false});
        Py_XDECREF(own);
    }
    Py_XDECREF(stores);
    return ok;
}
