#include "python/execute.h"

#include "python/array.h"
#include "python/device_array.h"
#include "python/devices.h"
#include "python/dtype.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/options.h"
#include "python/placement.h"
#include "python/run.h"
#include "runtime/execute.h"
#include "runtime/single.h"
#include "runtime/verify.h"

enum {
    FEW_BUFFERS = 16
};

typedef struct {
    const gnpy_request *request;
    gn_call call;
    PyObject *recorder;
    gnpy_placement placement;
    gn_run run;
    double argument_bytes;
    double result_bytes;
    gn_memory room[FEW_BUFFERS];
} execution;

static PyObject *out_for(const gnpy_request *request, int result) {
    return request->outs && request->outs[result] != Py_None ? request->outs[result] : NULL;
}

static gn_memory memory_of(const gn_view *view) {
    return (gn_memory){.data = view->data, .swapped = view->swapped, .on_gpu = view->on_gpu};
}

static bool bind(gn_run *run, int buffer, const gn_view *view) {
    return gnpy_succeeded(gn_run_bind(run, buffer, memory_of(view), gn_view_extent(view)));
}

// Counts the array in for the placement, and binds it unless `buffer` is negative.
static bool take_array(execution *now, PyObject *object, int buffer, double *bytes) {
    gnpy_array array;
    array.object = object;
    if (!gnpy_array_describe(&array) || !gnpy_place_operand(&now->placement, array.device) ||
        (array.device != GN_AUTO && !gnpy_device_array_settle((gnpy_device_array *)object))) {
        return false;
    }
    *bytes += (double)gn_view_bytes(&array.view);
    return buffer < 0 || bind(&now->run, buffer, &array.view);
}

static bool bind_given(execution *now) {
    const gnpy_request *request = now->request;
    const gn_program *program = request->program;
    now->argument_bytes = 0;
    now->result_bytes = 0;
    bool ok = true;
    for (int i = 0; ok && i < program->arguments; i++) {
        if (program->buffer[i].role == GN_UPDATED) {
            return gnpy_succeeded(gn_invalid_program("an argument is written"));
        }
        now->run.memory[i] = (gn_memory){.data = NULL};
        ok = program->buffer[i].role == GN_UNUSED ||
             take_array(now, request->arguments[i], i, &now->argument_bytes);
    }
    for (int i = 0; ok && i < program->results; i++) {
        const int buffer = program->arguments + i;
        now->run.memory[buffer] = (gn_memory){.data = NULL};
        ok = !out_for(request, i) ||
             take_array(now, out_for(request, i), request->apart ? -1 : buffer, &now->result_bytes);
    }
    return ok;
}

// Temporaries count as on the GPU, where they are if there is room.
static gn_cost cost_of(const execution *now) {
    const gn_program *program = now->request->program;
    gn_cost cost = program->cost;
    for (int i = 0; i < program->buffers; i++) {
        const bool is_local =
            i >= program->arguments + program->results || now->run.memory[i].on_gpu;
        cost.local_bytes += is_local ? program->buffer[i].traffic : 0;
    }
    return cost;
}

// Whether or not it succeeds, `now` must then be ended.
static bool begin(execution *now, const gnpy_request *request) {
    gn_program *program = request->program;
    now->request = request;
    now->recorder = NULL;
    now->placement = (gnpy_placement){.name = request->name,
                                      .device = request->device,
                                      .resident_on = GN_AUTO,
                                      .takes_any_gpu = request->home != GNPY_RESULT_FOLLOWS,
                                      .whole_bytes = program->whole_bytes};
    now->run =
        (gn_run){.program = program,
                 .memory = program->buffers <= FEW_BUFFERS ? now->room
                                                           : PyMem_New(gn_memory, program->buffers),
                 .numbers = request->numbers,
                 .number_count = request->number_count};
    if (!now->run.memory) {
        PyErr_NoMemory();
        return false;
    }
    return gnpy_succeeded(gn_run_check_numbers(&now->run)) &&
           gnpy_call_begin(&now->call, &now->recorder) && bind_given(now);
}

static void end(execution *now) {
    if (now->run.memory != now->room) {
        PyMem_Free(now->run.memory);
    }
    Py_XDECREF(now->recorder);
}

static bool place(execution *now) {
    const gn_cost cost = cost_of(now);
    return gnpy_place(&now->placement, &cost, &now->call);
}

static bool needs_apart(execution *now) {
    const gn_program *program = now->request->program;
    bool needs = false;
    for (int i = 0; !needs && !now->request->apart && i < program->results; i++) {
        needs = out_for(now->request, i) &&
                (program->may_fail || gn_run_clobbers(&now->run, program->arguments + i));
    }
    return needs;
}

// The device of a result that we allocate; GN_AUTO for an ndarray.
static int home_of(const execution *now, int result, int rank) {
    PyObject *out = out_for(now->request, result);
    if (out) {
        return gnpy_is_device_array(out) ? ((gnpy_device_array *)out)->device : GN_AUTO;
    }
    if (now->request->home == GNPY_RESULT_FOLLOWS) {
        return rank > 0 ? now->placement.resident_on : GN_AUTO;
    }
    return now->request->home == GNPY_RESULT_RESIDENT ? now->call.device : GN_AUTO;
}

static bool provide_result(execution *now, int result, PyObject **provided) {
    PyObject *out = out_for(now->request, result);
    if (out && !now->request->apart) {
        *provided = Py_NewRef(out);
        return true;
    }
    const int buffer = now->request->program->arguments + result;
    const gn_buffer *layout = &now->request->program->buffer[buffer];
    gnpy_array array;
    array.view.dtype = layout->dtype;
    array.view.rank = layout->rank;
    for (int axis = 0; axis < layout->rank; axis++) {
        array.view.shape[axis] = layout->shape[axis];
        array.view.stride[axis] = layout->stride[axis];
    }
    if (!gnpy_array_allocate(&array, home_of(now, result, layout->rank))) {
        return false;
    }
    *provided = array.object;
    now->result_bytes += out ? 0 : (double)gn_view_bytes(&array.view);
    return bind(&now->run, buffer, &array.view);
}

static gn_status execute(gn_call *call, void *run) {
    return gn_execute(call, run);
}

static bool run_program(execution *now) {
    const gn_program *program = now->request->program;
    const gn_cost cost = cost_of(now);
    const bool is_new_there = program->gpu != now->call.device;
    return program->commands == 0 ||
           gnpy_run(&now->call, &(gnpy_work){.name = now->request->name,
                                             .cost = &cost,
                                             .subdivisions = gn_run_subdivisions(&now->run),
                                             .may_compile = is_new_there,
                                             .is_owed = now->run.in_place,
                                             .function = execute,
                                             .context = &now->run});
}

static bool run_with_uploaded(execution *now) {
    const gnpy_request *request = now->request;
    if (!request->uploaded || now->call.device == GN_CPU) {
        return run_program(now);
    }
    PyObject *copies = PyObject_CallFunction(request->uploaded, "i", now->call.device);
    bool ok = copies != NULL;
    for (int i = 0; ok && i < request->program->arguments; i++) {
        PyObject *copy = PyTuple_GetItem(copies, i);
        ok = copy && (!gnpy_is_device_array(copy) ||
                      bind(&now->run, i, &((gnpy_device_array *)copy)->view));
    }
    ok = ok && run_program(now);
    Py_XDECREF(copies);
    return ok;
}

// If "auto" chose a GPU, all results are on the host, so the CPU can start over with the same ones.
static bool run_or_fall_back(void *context) {
    execution *now = context;
    if (run_with_uploaded(now)) {
        return true;
    }
    if ((now->run.in_place && now->call.delivered) || !gnpy_fall_back(&now->call)) {
        return false;
    }
    bool ok = true;
    for (int i = 0; ok && now->request->uploaded && i < now->request->program->arguments; i++) {
        double counted_already = 0;
        ok = take_array(now, now->request->arguments[i], i, &counted_already);
    }
    return ok && run_program(now);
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

// Where both are, which needs no transfer.
static bool copy_to_out(const execution *now, PyObject *result, PyObject *out) {
    gnpy_array from;
    from.object = result;
    gnpy_array to;
    to.object = out;
    if (!gnpy_array_describe(&from) || !gnpy_array_describe(&to)) {
        return false;
    }
    gn_single copy;
    gn_single_begin(&copy, GN_MAP);
    gn_space_from(&copy.command.space, &from.view);
    gn_single_read(&copy, &from.view);
    gn_single_write(&copy, &to.view, &to.view);
    copy.program.commands = gn_view_size(&to.view) > 0;
    gn_memory memory[2];
    gn_run run = {.program = &copy.program, .memory = memory};
    gn_call call = {.options = now->call.options,
                    .device = to.view.on_gpu ? now->call.device : GN_CPU};
    call.options.progress = false;
    return gnpy_succeeded(gn_program_prepare(&copy.program)) && bind(&run, 0, &from.view) &&
           bind(&run, 1, &to.view) &&
           gnpy_run(&call, &(gnpy_work){.name = now->request->name,
                                        .cost = &copy.program.cost,
                                        .is_owed = true,
                                        .function = execute,
                                        .context = &run});
}

static bool present(const execution *now, int number, PyObject **result) {
    const gnpy_request *request = now->request;
    PyObject *out = out_for(request, number);
    if (out && request->apart) {
        const bool ok = copy_to_out(now, *result, out);
        Py_SETREF(*result, Py_NewRef(out));
        return ok;
    }
    if (!out && request->home == GNPY_RESULT_FOLLOWS && PyArray_IsZeroDim(*result)) {
        *result = PyArray_Return((PyArrayObject *)*result);
    }
    return *result != NULL;
}

static bool compute(execution *now, PyObject **results) {
    const gnpy_request *request = now->request;
    const int count = request->program->results;
    const double started = gn_clock(&now->call);
    bool ok = place(now);
    const double allocating = gn_clock(&now->call);
    for (int i = 0; ok && i < count; i++) {
        ok = provide_result(now, i, &results[i]);
    }
    gn_charge(&now->call, GN_STAGE_ALLOCATE, allocating);
    ok = ok && gnpy_run_quietly(request->calls_scipy, run_or_fall_back, now);
    for (int i = 0; ok && i < count; i++) {
        ok = present(now, i, &results[i]);
    }
    // A copy is one movement of its bytes, not a read and a write.
    const double bytes =
        now->result_bytes + (request->home == GNPY_RESULT_FOLLOWS ? now->argument_bytes : 0);
    return ok && gnpy_call_record(&now->call, now->recorder, request->name, started,
                                  (int64_t)fmin(bytes, 0x1p62));
}

gnpy_outcome gnpy_execute(const gnpy_request *request, PyObject **results) {
    const int count = request->program->results;
    for (int i = 0; i < count; i++) {
        results[i] = NULL;
    }
    execution now;
    gnpy_outcome outcome = GNPY_FAILED;
    if (begin(&now, request)) {
        if (needs_apart(&now)) {
            outcome = GNPY_NEEDS_APART;
        } else if (compute(&now, results)) {
            outcome = GNPY_DONE;
        }
    }
    end(&now);
    for (int i = 0; outcome != GNPY_DONE && i < count; i++) {
        Py_CLEAR(results[i]);
    }
    return outcome;
}

PyObject *gnpy_foresee(const gnpy_request *request) {
    execution now;
    PyObject *answer = begin(&now, request) && place(&now)
                           ? Py_BuildValue("Ns", gnpy_device_name(now.call.device), now.call.reason)
                           : NULL;
    end(&now);
    return answer;
}
