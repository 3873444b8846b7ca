#include "python/execute.h"

#include "python/device_array.h"
#include "python/devices.h"
#include "python/errors.h"
#include "python/execution.h"
#include "python/placement.h"
#include "runtime/execute.h"
#include "runtime/single.h"
#include "runtime/verify.h"

typedef struct {
    gnpy_execution execution;
    const gnpy_request *request;
    gnpy_placement placement;
    gnpy_credit credit;
    double argument_bytes;
    double result_bytes;
    PyObject *copies; // that request->uploaded gave; or NULL
} submission;

static PyObject *out_for(const gnpy_request *request, int result) {
    return request->outs && request->outs[result] != Py_None ? request->outs[result] : NULL;
}

// Counts the array in for the placement, and binds it unless `buffer` is negative.
static bool take_array(submission *now, PyObject *object, int buffer, double *bytes) {
    gnpy_array array;
    array.object = object;
    if (!gnpy_take_array(&array) || !gnpy_place_operand(&now->placement, array.device)) {
        return false;
    }
    *bytes += (double)gn_view_bytes(&array.view);
    return buffer < 0 || gnpy_bind(&now->execution.run, buffer, &array.view);
}

static bool bind_given(submission *now) {
    const gnpy_request *request = now->request;
    const gn_program *program = request->program;
    now->argument_bytes = 0;
    now->result_bytes = 0;
    bool ok = true;
    for (int i = 0; ok && i < program->arguments; i++) {
        if (program->buffer[i].role == GN_UPDATED) {
            return gnpy_succeeded(gn_invalid_program("an argument is written"));
        }
        ok = program->buffer[i].role == GN_UNUSED ||
             take_array(now, request->arguments[i], i, &now->argument_bytes);
    }
    for (int i = 0; ok && i < program->results; i++) {
        const int buffer = program->arguments + i;
        ok = !out_for(request, i) ||
             take_array(now, out_for(request, i), request->apart ? -1 : buffer, &now->result_bytes);
    }
    return ok;
}

// The results stay where they are: if "auto" chose a GPU, they are all on the host.
static bool bind_uploaded(gnpy_execution *execution, gnpy_work *work) {
    submission *now = (submission *)execution;
    const gnpy_request *request = now->request;
    const int device = execution->call.device;
    work->is_owed = execution->run.in_place;
    if (!request->uploaded || (device == GN_CPU && !now->copies)) {
        return true;
    }
    now->copies = now->copies ? now->copies : PyObject_CallFunction(request->uploaded, "i", device);
    bool ok = now->copies != NULL;
    for (int i = 0; ok && i < request->program->arguments; i++) {
        gnpy_array array;
        array.object = PyTuple_GetItem(now->copies, i);
        if (array.object != Py_None) {
            array.object = array.object && device == GN_CPU ? request->arguments[i] : array.object;
            ok = array.object && gnpy_array_describe(&array) &&
                 gnpy_bind(&execution->run, i, &array.view);
        }
    }
    return ok;
}

static bool can_start_over(gnpy_execution *now) {
    return !now->run.in_place || !now->call.delivered;
}

// Whether or not it succeeds, `now` must then be ended.
static bool begin(submission *now, const gnpy_request *request) {
    gnpy_execution *execution = &now->execution;
    execution->name = request->name;
    execution->calls_scipy = request->calls_scipy;
    execution->bind = bind_uploaded;
    execution->can_start_over = can_start_over;
    now->request = request;
    now->copies = NULL;
    now->credit = (gnpy_credit){.owner = request->owner};
    now->placement = (gnpy_placement){.name = request->name,
                                      .credit = &now->credit,
                                      .device = request->device,
                                      .resident_on = GN_AUTO,
                                      .takes_any_gpu = request->home != GNPY_RESULT_FOLLOWS,
                                      .whole_bytes = request->program->whole_bytes};
    return gnpy_execution_begin(execution, request->program, request->numbers,
                                request->number_count) &&
           bind_given(now);
}

static void end(submission *now) {
    gnpy_execution_end(&now->execution);
    Py_XDECREF(now->copies);
}

static bool place(submission *now) {
    const gn_cost cost = gn_run_cost(&now->execution.run);
    return gnpy_place(&now->placement, &cost, &now->execution.call);
}

static bool needs_apart(submission *now) {
    const gn_program *program = now->request->program;
    bool needs = false;
    for (int i = 0; !needs && !now->request->apart && i < program->results; i++) {
        needs = out_for(now->request, i) &&
                (program->may_fail || gn_run_clobbers(&now->execution.run, program->arguments + i));
    }
    return needs;
}

// The device of a result that we allocate; GN_AUTO for an ndarray.
static int home_of(const submission *now, int result, int rank) {
    PyObject *out = out_for(now->request, result);
    if (out) {
        return gnpy_is_device_array(out) ? ((gnpy_device_array *)out)->device : GN_AUTO;
    }
    if (now->request->home == GNPY_RESULT_FOLLOWS) {
        return rank > 0 ? now->placement.resident_on : GN_AUTO;
    }
    return now->request->home == GNPY_RESULT_RESIDENT ? now->execution.call.device : GN_AUTO;
}

static bool provide_result(submission *now, int result, PyObject **provided) {
    PyObject *out = out_for(now->request, result);
    if (out && !now->request->apart) {
        *provided = Py_NewRef(out);
        return true;
    }
    const int buffer = now->request->program->arguments + result;
    gnpy_array array;
    gn_describe_result(&now->request->program->buffer[buffer], &array.view);
    if (!gnpy_array_allocate(&array, home_of(now, result, array.view.rank))) {
        return false;
    }
    *provided = array.object;
    now->result_bytes += out ? 0 : (double)gn_view_bytes(&array.view);
    return gnpy_bind(&now->execution.run, buffer, &array.view);
}

static gn_status execute(gn_call *call, void *run) {
    return gn_execute(call, run);
}

// Where both are, which needs no transfer.
static bool copy_to_out(const submission *now, PyObject *result, PyObject *out) {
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
    gn_call call = {.options = now->execution.call.options,
                    .device = to.view.on_gpu ? now->execution.call.device : GN_CPU};
    call.options.progress = false;
    return gnpy_succeeded(gn_program_prepare(&copy.program)) && gnpy_bind(&run, 0, &from.view) &&
           gnpy_bind(&run, 1, &to.view) &&
           gnpy_run(&call, &(gnpy_work){.name = now->request->name,
                                        .cost = &copy.program.cost,
                                        .is_owed = true,
                                        .function = execute,
                                        .context = &run});
}

static bool present(const submission *now, int number, PyObject **result) {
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

static bool compute(submission *now, PyObject **results) {
    const gnpy_request *request = now->request;
    const int count = request->program->results;
    bool ok = place(now);
    const double allocating = gn_clock(&now->execution.call);
    for (int i = 0; ok && i < count; i++) {
        ok = provide_result(now, i, &results[i]);
    }
    gn_charge(&now->execution.call, GN_STAGE_ALLOCATE, allocating);
    ok = ok && gnpy_execution_run(&now->execution);
    for (int i = 0; ok && i < count; i++) {
        ok = present(now, i, &results[i]);
    }
    // A copy is one movement of its bytes, not a read and a write.
    const double bytes =
        now->result_bytes + (request->home == GNPY_RESULT_FOLLOWS ? now->argument_bytes : 0);
    return ok && gnpy_execution_report(&now->execution, bytes);
}

gnpy_outcome gnpy_execute(const gnpy_request *request, PyObject **results) {
    const int count = request->program->results;
    for (int i = 0; i < count; i++) {
        results[i] = NULL;
    }
    submission now;
    gnpy_outcome outcome = GNPY_FAILED;
    if (begin(&now, request)) {
        if (needs_apart(&now)) {
            outcome = GNPY_NEEDS_APART;
        } else if (compute(&now, results)) {
            outcome = GNPY_DONE;
            if (request->ran_on) {
                *request->ran_on = now.execution.call.device;
            }
        }
    }
    end(&now);
    for (int i = 0; outcome != GNPY_DONE && i < count; i++) {
        Py_CLEAR(results[i]);
    }
    return outcome;
}

PyObject *gnpy_foresee(const gnpy_request *request) {
    submission now;
    const bool has_begun = begin(&now, request);
    now.credit.is_trial = true;
    PyObject *answer = has_begun && place(&now)
                           ? Py_BuildValue("Ns", gnpy_device_name(now.execution.call.device),
                                           now.execution.call.reason)
                           : NULL;
    end(&now);
    return answer;
}
