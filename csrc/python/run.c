#include "python/run.h"

#include "core/worker.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/interrupts.h"

// Releasing the GIL for less than this costs more than other threads could gain.
enum {
    BYTES_WORTH_THE_GIL = 32 << 10
};

// A call that is estimated to take less gets no cancel token. It ends soon enough even if the
// estimate is far off, as it is on the host for data that must come from a disk.
static const double brief_host_seconds = 2e-3;
static const double brief_kernel_seconds = 10e-3;
static const double brief_compile_seconds = 0.3;
static const double look_seconds = 40e-3;
static const double silent_seconds = 0.3; // after Ctrl-C
// An adaptive integral's cost is that of its first panels, and counts once more for each so many
// subdivisions that it may take. Taking them all then stays within ten times the estimate.
static const double subdivisions_per_cost = 250;

typedef struct {
    gn_call *call;
    const gnpy_work *work;
    gn_cancel_token token;
    gn_worker *worker;
    PyObject *bar;            // from gpunum/_progress.py; or NULL
    gnpy_exception interrupt; // that waits for the end
} long_call;

// Returns whether the call needs a cancel token, and sets that up.
static bool is_long(const gn_call *call, const gnpy_work *work, gn_cancel_token *token) {
    const gn_cpu_figures cpu = {call->options.cpu_threads, gn_simd_vector_bytes()};
    if (call->device == GN_CPU && work->subdivisions) {
        gn_cost alone = *work->cost;
        alone.serial_steps = 1; // a thread measures many samples side by side
        const double stretch = 1 + (double)work->subdivisions / subdivisions_per_cost;
        return gn_cpu_seconds(&alone, (gn_cpu_figures){1, cpu.vector_bytes}) * stretch >
               brief_host_seconds;
    }
    if (call->device == GN_CPU) {
        return gn_cpu_seconds(work->cost, cpu) > brief_host_seconds;
    }
    gn_gpu_figures gpu = gn_cuda_gpu_info(call->device)->figures;
    if (call->options.max_blocks) {
        gpu.multiprocessors = (int)gn_min(gpu.multiprocessors, call->options.max_blocks);
    }
    // How long adaptive integrals take is not known.
    token->kernel_seconds = work->subdivisions ? INFINITY : gn_kernel_seconds(work->cost, gpu);
    return token->kernel_seconds > brief_kernel_seconds || gn_cuda_is_taken(call->device) ||
           (work->may_compile && gn_compile_seconds(work->cost, cpu) > brief_compile_seconds) ||
           gn_transfer_seconds(work->cost, cpu, gpu) > brief_host_seconds;
}

static gn_status do_work(void *context) {
    const long_call *run = context;
    return run->work->function(run->call, run->work->context);
}

// Python ends a daemon thread that asks for the GIL during shutdown, and the work uses its stack.
static void abandon(void *context) {
    long_call *run = context;
    gn_cancel(&run->token);
    gn_status_free(gn_worker_finish(run->worker));
}

static bool show(const long_call *run, double progress) {
    PyObject *result = run->bar ? PyObject_CallMethod(run->bar, "show", "d", progress) : NULL;
    Py_XDECREF(result);
    return !run->bar || result;
}

// Returns, with the GIL, when the work has ended or an exception says that it should.
static bool look_on(long_call *run) {
    bool is_interrupted = run->work->is_interrupted;
    double speaks_at = is_interrupted ? gn_now() + silent_seconds : INFINITY;
    for (;;) {
        PyThreadState *python = PyEval_SaveThread();
        const bool ended = gn_worker_wait(run->worker, look_seconds);
        PyEval_RestoreThread(python);
        if (ended) {
            return true;
        }
        if (!gnpy_hear_signals() || !show(run, gn_progress(&run->token))) {
            if (is_interrupted || !run->work->is_owed) {
                return false;
            }
            run->interrupt = gnpy_set_aside();
            is_interrupted = true;
            speaks_at = gn_now() + silent_seconds;
        } else if (gn_now() > speaks_at) {
            PySys_FormatStderr("gpunum is finishing the steps that %s has taken. Press Ctrl-C "
                               "again to abandon them.\n",
                               run->work->name);
            speaks_at = INFINITY;
        }
    }
}

static void note_abandoned(const char *name) {
    const gnpy_exception second = gnpy_set_aside();
    Py_XDECREF(PyObject_CallMethod(
        second.value, "add_note", "N",
        PyUnicode_FromFormat("%s was abandoned, so what it wrote may be half-written.", name)));
    gnpy_take_up(second);
}

static bool run_here(gn_call *call, const gnpy_work *work) {
    const bool tiny = call->device == GN_CPU && !call->token &&
                      fmax(work->cost->bytes, work->cost->operations) < BYTES_WORTH_THE_GIL;
    PyThreadState *python = tiny ? NULL : PyEval_SaveThread();
    gn_status status = work->function(call, work->context);
    if (python) {
        PyEval_RestoreThread(python);
    }
    return gnpy_succeeded(status);
}

static bool run_on_worker(long_call *run) {
    run->worker = gn_worker_start(do_work, run);
    if (!run->worker) {
        return run_here(run->call, run->work);
    }
    volatile bool ended = false;
    pthread_cleanup_push(abandon, run);
    ended = look_on(run);
    pthread_cleanup_pop(false);
    if (ended) {
        gn_status status = gn_worker_finish(run->worker);
        if (!status) {
            return gnpy_take_up(run->interrupt);
        }
        gnpy_drop(run->interrupt); // a failure matters more
        return gnpy_succeeded(status);
    }
    PyThreadState *python = PyEval_SaveThread();
    abandon(run);
    PyEval_RestoreThread(python);
    gnpy_drop(run->interrupt);
    if (run->work->is_owed) {
        note_abandoned(run->work->name);
    }
    return false;
}

static bool run_anywhere(gn_call *call, const gnpy_work *work) {
    long_call run = {.call = call,
                     .work = work,
                     .token = {.shown = call->options.progress, .lock = PTHREAD_MUTEX_INITIALIZER}};
    if (work->is_brief || !is_long(call, work, &run.token)) {
        return run_here(call, work);
    }
    run.bar = run.token.shown ? gnpy_call_hook(GNPY_PROGRESS_BAR, "(s)", work->name) : NULL;
    if (run.token.shown && !run.bar) {
        return false;
    }
    call->token = &run.token;
    const bool ok = run_on_worker(&run);
    call->token = NULL;
    const bool closed = !run.bar || gnpy_clean_up(run.bar, ok ? Py_True : Py_False, ok);
    Py_XDECREF(run.bar);
    return ok && closed;
}

bool gnpy_run(gn_call *call, const gnpy_work *work) {
    const bool ok = run_anywhere(call, work);
    if (ok && call->optional_gpu) {
        gnpy_end_outage();
    }
    return ok;
}

void gnpy_stop_all_calls(void) {
    gn_exiting = true;
    gn_cuda_quiesce();
}
