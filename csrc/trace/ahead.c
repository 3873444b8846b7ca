#include "trace/ahead.h"

#include "cuda/backend.h"
#include "runtime/execute.h"
#include "trace/backlog.h"
#include "trace/launch.h"
#include "trace/pending.h"
#include "trace/step.h"

enum {
    KERNELS_PER_THREAD = 2 // more would gain little, and keep Ctrl-C waiting
};

typedef struct {
    gntr_task task;
    PyObject *step;
    gntr_launching launching;
} waiting_step;

static bool run(gntr_task *task) {
    gntr_launching *now = &((waiting_step *)task)->launching;
    now->started = gn_clock(&now->call);
    const bool ok = gntr_launch_run(now);
    task->has_run = now->has_run;
    return ok;
}

static void discard(gntr_task *task) {
    waiting_step *waiting = (waiting_step *)task;
    gntr_launch_end(&waiting->launching);
    Py_DECREF(waiting->step);
    PyMem_Free(waiting);
}

static bool is_in_backlog(const gntr_launching *now) {
    for (const gntr_task *task = now->trace->backlog.first; task; task = task->next) {
        if (task->run == run && ((const waiting_step *)task)->launching.program == now->program) {
            return true;
        }
    }
    return false;
}

// Returns how many kernels are then on their way. A failure is left for the launch to meet.
static int foresee_kernels(gntr_launching *now) {
    const gn_program *program = &now->program->program;
    for (int i = 0; i < program->arguments + program->results; i++) {
        now->run.memory[i].on_gpu = gntr_will_be_on_gpu(now, i);
    }
    int count = 0;
    PyThreadState *python = PyEval_SaveThread();
    gn_status_free(gn_foresee_kernels(&now->call, &now->run, &count));
    PyEval_RestoreThread(python);
    return count;
}

static bool secure_inputs(const gntr_launching *now) {
    bool ok = true;
    for (int i = 0; ok && i < now->program->program.arguments; i++) {
        gntr_store *store = gntr_store_at(now->inputs, i);
        ok = (!store->home || gntr_will_be_on_gpu(now, i)) && gntr_secure(store, now->call.device);
    }
    return ok;
}

// Sets `*is_enough` if no more kernels should be gathered.
static bool should_wait(gntr_launching *now, bool can_wait, bool *is_enough) {
    const gn_call *call = &now->call;
    const gn_program *program = &now->program->program;
    const bool is_behind = gntr_has_backlog(now->trace);
    if (!(can_wait || is_behind) || call->device == GN_CPU || call->profiling ||
        call->options.memory_limit || gn_cuda_is_taken(call->device)) {
        return false;
    }
    const bool is_new = program->gpu != call->device && !is_in_backlog(now);
    const int kernels = is_new ? foresee_kernels(now) : 0;
    *is_enough = kernels >= KERNELS_PER_THREAD * call->options.cpu_threads;
    return can_wait && (is_behind || kernels > 0) && !program->may_fail && secure_inputs(now);
}

bool gntr_launch_in_turn(gntr_trace *trace, PyObject *step, bool can_wait, bool *is_taken) {
    gntr_launching now;
    bool is_enough = false;
    bool ok =
        gntr_launch_begin(&now, trace, step, NULL) && (trace->observer || gntr_launch_place(&now));
    const bool waits = ok && (trace->observer ? can_wait : should_wait(&now, can_wait, &is_enough));
    // A long one would be worked off at once, and would hold up the rest if it found no room.
    const double seconds = waits ? gntr_seconds_of(trace, &now.program->program.cost) : 0;
    const bool is_put_off = waits && (trace->is_dry || seconds < gntr_brief_seconds);
    waiting_step *waiting = is_put_off ? PyMem_Malloc(sizeof *waiting) : NULL;
    if (!waiting) {
        ok = ok && gntr_work_off(trace) && gntr_launch_run(&now);
        *is_taken = now.has_run;
        gntr_launch_end(&now);
        return ok;
    }
    *is_taken = true;
    *waiting = (waiting_step){{.run = run, .discard = discard}, Py_NewRef(step), now};
    for (int i = 0; i < now.program->program.results; i++) {
        gntr_store_at(now.outputs, i)->awaited++;
    }
    gntr_set_frames((PyObject *)now.program, PySequence_Fast_ITEMS(now.outputs));
    trace->last_device = now.is_placed ? now.call.device : trace->last_device;
    const bool has_room = gntr_put_off(trace, &waiting->task, seconds) && !is_enough;
    return has_room || trace->is_dry || gntr_work_off(trace);
}
