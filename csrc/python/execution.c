#include "python/execution.h"

#include "python/device_array.h"
#include "python/devices.h"
#include "python/errors.h"
#include "python/formula.h"
#include "python/hooks.h"
#include "python/options.h"
#include "python/placement.h"
#include "runtime/execute.h"

bool gnpy_execution_begin(gnpy_execution *now, gn_program *program, const gn_bits *numbers,
                          int number_count) {
    const int buffers = program->buffers;
    now->recorder = NULL;
    now->has_run = now->has_fallen_back = false;
    now->run =
        (gn_run){.program = program,
                 .memory = buffers <= GNPY_FEW_BUFFERS ? now->room : PyMem_New(gn_memory, buffers),
                 .numbers = numbers,
                 .number_count = number_count};
    if (!now->run.memory) {
        PyErr_NoMemory();
        return false;
    }
    memset(now->run.memory, 0, (size_t)buffers * sizeof(gn_memory));
    const bool ok = gnpy_succeeded(gn_run_check_numbers(&now->run)) &&
                    gnpy_call_begin(&now->call, &now->recorder);
    now->started = ok ? gn_clock(&now->call) : 0;
    return ok;
}

void gnpy_execution_end(gnpy_execution *now) {
    if (now->run.memory != now->room) {
        PyMem_Free(now->run.memory);
    }
    Py_XDECREF(now->recorder);
}

bool gnpy_take_array(gnpy_array *array) {
    return gnpy_array_describe(array) &&
           (array->device == GN_AUTO ||
            gnpy_device_array_settle((gnpy_device_array *)array->object));
}

bool gnpy_bind(gn_run *run, int buffer, const gn_view *view) {
    const gn_memory memory = {.data = view->data, .swapped = view->swapped, .on_gpu = view->on_gpu};
    return gnpy_succeeded(gn_run_bind(run, buffer, memory, gn_view_extent(view)));
}

static gn_status execute(gn_call *call, void *context) {
    gnpy_execution *now = context;
    gn_status status = gn_execute(call, &now->run);
    now->has_run = !status || now->run.is_taken_over;
    return status;
}

static bool bind_and_run(gnpy_execution *now) {
    const gn_program *program = now->run.program;
    const int device = now->call.device;
    gnpy_work work = {.name = now->name,
                      .subdivisions = gn_run_subdivisions(&now->run),
                      .may_compile = device != GN_CPU && program->gpu != device,
                      .function = execute,
                      .context = now};
    if ((device == GN_CPU && !gnpy_compile_formulas(program, now->call.options.cpu_threads)) ||
        !now->bind(now, &work)) {
        return false;
    }
    const gn_cost cost = gn_run_cost(&now->run);
    work.cost = &cost;
    now->has_run = program->commands == 0;
    return now->has_run || gnpy_run(&now->call, &work);
}

static bool run_or_fall_back(void *context) {
    gnpy_execution *now = context;
    while (!now->has_run && !bind_and_run(now)) {
        const bool is_whole = now->has_run ? now->run.is_taken_over : now->can_start_over(now);
        if (!is_whole || !gnpy_fall_back(&now->call)) {
            return false;
        }
        now->has_fallen_back = true;
    }
    return true;
}

bool gnpy_run_quietly(bool calls_scipy, bool (*run)(void *context), void *context) {
    PyObject *restore = calls_scipy ? gnpy_call_hook(GNPY_SILENCE_SCIPY, "()") : Py_NewRef(Py_None);
    bool ok = restore && run(context);
    if (restore && restore != Py_None) {
        ok = gnpy_clean_up(restore, NULL, ok);
    }
    Py_XDECREF(restore);
    return ok;
}

bool gnpy_execution_run(gnpy_execution *now) {
    return gnpy_run_quietly(now->calls_scipy, run_or_fall_back, now);
}

bool gnpy_execution_report(const gnpy_execution *now, double bytes) {
    return gnpy_call_record(&now->call, now->recorder, now->name, now->started,
                            (int64_t)fmin(bytes, 0x1p62));
}
