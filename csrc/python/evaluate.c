// Runs a program: finds its buffers, places it, and hands it to a back end.
#include "python/program.h"

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/array.h"
#include "python/devices.h"
#include "python/errors.h"
#include "python/options.h"
#include "python/placement.h"
#include "python/run.h"

enum {
    PROGRAM,
    NAME,
    VALUES,
    OUTS, // a tuple with an array or None for each result; or None
    DEVICE,
    UPLOADED, // None, or gives the last of VALUES as they are on the GPU that it is called with
    ARGUMENTS
};

typedef struct {
    const gnpy_program *program;
    PyObject *const *argument;
    gn_call call;
    PyObject *recorder;
    gnpy_placement placement;
    gn_buffer *buffer;
    PyObject *held;     // a tuple that owns the results, the slots and the uploaded values
    int64_t bytes;      // of the arrays and results
    int64_t host_bytes; // of those, and of the slots, that are not on a GPU
    bool in_place;      // an out is also an input
} evaluation;

static void bind(evaluation *run, int index, const gn_view *view) {
    run->host_bytes += view->on_gpu ? 0 : gn_view_bytes(view);
    run->buffer[index] =
        (gn_buffer){.data = view->data, .swapped = view->swapped, .on_gpu = view->on_gpu};
}

static bool bind_array(evaluation *run, int index, PyObject *object) {
    gnpy_array array;
    const bool ok =
        gnpy_array_from(object, &array) && gnpy_place_operand(&run->placement, array.device);
    if (ok) {
        bind(run, index, &array.view);
        run->bytes += gn_view_bytes(&array.view);
    }
    gnpy_array_release(&array);
    return ok;
}

static void bind_scalar(gn_buffer *buffer, PyObject *scalar) {
    if (PyFloat_Check(scalar)) {
        buffer->bits = gn_double_bits(PyFloat_AS_DOUBLE(scalar));
    } else if (PyLong_Check(scalar)) {
        buffer->bits = PyLong_AsUnsignedLongLongMask(scalar);
    } else {
        PyArray_ScalarAsCtype(scalar, &buffer->bits);
    }
}

static PyObject *out_for(const evaluation *run, int result) {
    return run->argument[OUTS] == Py_None ? Py_None : PyTuple_GET_ITEM(run->argument[OUTS], result);
}

// The arrays must be ndarrays or DeviceArrays with the layouts that the program was made for.
static bool bind_given(evaluation *run) {
    const gnpy_program *program = run->program;
    bool ok = true;
    for (int i = 0; ok && i < program->values; i++) {
        PyObject *value = PyTuple_GET_ITEM(run->argument[VALUES], i);
        if (program->value_kind[i] == 's') {
            bind_scalar(&run->buffer[i], value);
        } else if (program->value_kind[i] == 'a') {
            ok = bind_array(run, i, value);
        } else if (program->value_kind[i] == 'i') {
            run->buffer[i] = (gn_buffer){.on_gpu = true, .counting = true}; // so it is never staged
        }
    }
    for (int i = 0; ok && i < program->results; i++) {
        ok = out_for(run, i) == Py_None || bind_array(run, program->values + i, out_for(run, i));
    }
    return ok;
}

// A pass may overwrite the very elements that it reads, as long as no other pass needs them.
static bool clobbers(evaluation *run, const gn_program_pass *writer, const gn_view *written) {
    const gn_program *passes = &run->program->passes;
    for (const gn_program_pass *reader = passes->pass; reader < passes->pass + passes->passes;
         reader++) {
        for (int i = 0; i < reader->inputs; i++) {
            if (reader->access[i].buffer >= run->program->values) {
                continue;
            }
            gn_view read;
            gn_access_view(&reader->access[i], &reader->space, run->buffer, &read);
            if (!gn_views_overlap(&read, written)) {
                continue;
            }
            run->in_place = true;
            const bool same_elements = !writer->reduces && gn_views_coincide(&read, written);
            if (reader > writer || (reader == writer && !same_elements)) {
                return true;
            }
        }
    }
    return false;
}

static bool outs_clobber_inputs(evaluation *run) {
    const gnpy_program *program = run->program;
    for (int p = 0; run->argument[OUTS] != Py_None && p < program->passes.passes; p++) {
        const gn_program_pass *pass = &program->passes.pass[p];
        for (int i = pass->inputs; i < pass->inputs + pass->outputs; i++) {
            const int result = pass->access[i].buffer - program->values;
            if (result >= program->results || out_for(run, result) == Py_None) {
                continue;
            }
            gn_view written;
            gn_access_view(&pass->access[i], &pass->space, run->buffer, &written);
            if (clobbers(run, pass, &written)) {
                return true;
            }
        }
    }
    return false;
}

// `index` counts results, and then slots.
static bool allocate(evaluation *run, int index, gnpy_array *array, int home) {
    if (!gnpy_array_allocate(array, home)) {
        return false;
    }
    PyTuple_SET_ITEM(run->held, index, array->object);
    bind(run, run->program->values + index, &array->view);
    return true;
}

static bool allocate_results(evaluation *run) {
    bool ok = true;
    for (int i = 0; ok && i < run->program->results; i++) {
        if (out_for(run, i) == Py_None) {
            gnpy_array result;
            result.view = run->program->result[i];
            run->bytes += gn_view_bytes(&result.view);
            ok = allocate(run, i, &result, result.view.rank ? run->placement.resident_on : GN_AUTO);
        }
    }
    return ok;
}

// Slots may take half of memory_limit, if the GPU has that. The rest of them stay on the host, and
// are streamed.
static bool allocate_slots(evaluation *run) {
    int64_t *limit = &run->call.options.memory_limit;
    int64_t room = *limit ? *limit / 2 : INT64_MAX;
    bool ok = true;
    for (int i = 0; ok && i < run->program->slots; i++) {
        const gnpy_slot *slot = &run->program->slot[i];
        const bool on_gpu = run->call.device != GN_CPU && slot->home != GNPY_SLOT_ON_HOST &&
                            (slot->bytes <= room || slot->home == GNPY_SLOT_WITH_KERNELS);
        if (on_gpu && *limit) {
            room -= slot->bytes;
            *limit = gn_max(*limit - slot->bytes, 1);
        }
        gnpy_array array;
        array.view.dtype = GN_UINT8;
        array.view.rank = 1;
        array.view.shape[0] = slot->bytes;
        array.view.stride[0] = 1;
        ok = allocate(run, run->program->results + i, &array, on_gpu ? run->call.device : GN_AUTO);
        if (!ok && slot->home == GNPY_SLOT_ANYWHERE && gnpy_gpu_was_full()) {
            PyErr_Clear();
            ok = allocate(run, run->program->results + i, &array, GN_AUTO);
        }
    }
    return ok;
}

static bool bind_uploaded(evaluation *run) {
    if (run->call.device == GN_CPU || run->argument[UPLOADED] == Py_None) {
        return true;
    }
    const gnpy_program *program = run->program;
    PyObject *values = PyObject_CallFunction(run->argument[UPLOADED], "i", run->call.device);
    PyTuple_SET_ITEM(run->held, program->results + program->slots, values);
    const int first = values ? program->values - (int)PyTuple_GET_SIZE(values) : 0;
    bool ok = values != NULL;
    for (int i = first; ok && i < program->values; i++) {
        if (program->value_kind[i] == 'a') {
            gnpy_array array;
            ok = gnpy_array_from(PyTuple_GET_ITEM(values, i - first), &array);
            bind(run, i, &array.view);
            gnpy_array_release(&array);
        }
    }
    return ok;
}

static gn_status run_passes(gn_call *call, const void *job) {
    return gnpy_dispatch(call, gn_program_run, gn_program_run, NULL, job);
}

static bool compute(evaluation *run) {
    gn_call *call = &run->call;
    const double started = gn_clock(call);
    if (!bind_uploaded(run) || !allocate_results(run) || !allocate_slots(run)) {
        return false;
    }
    gn_charge(call, GN_STAGE_ALLOCATE, started);

    const gn_backend cpu = {gn_cpu_copy, gn_cpu_reduce, gn_cpu_formula, gn_cpu_integrate,
                            gn_simd_vector_bytes()};
    const gn_backend gpu = {gn_cuda_copy, gn_cuda_reduce, gn_cuda_formula, gn_cuda_integrate, 0};
    const gn_program_job job = {&run->program->passes, run->buffer,
                                call->device == GN_CPU ? cpu : gpu, run->in_place};
    gn_cost cost = run->program->cost;
    // Each pass may stream the host's arrays again.
    cost.local_bytes = fmax(cost.bytes - (double)run->host_bytes * job.program->passes, 0);
    return gnpy_run(call, &(gnpy_work){run->placement.name, &cost, gn_program_subdivisions(&job),
                                       run_passes, &job});
}

// Lets go of all that a failed attempt on a GPU had made.
static bool start_over(evaluation *run, const gn_options *options) {
    Py_SETREF(run->held, PyTuple_New(PyTuple_GET_SIZE(run->held)));
    run->call.options = *options;
    run->bytes = 0;
    return run->held && bind_given(run);
}

static PyObject *present(const evaluation *run) {
    PyObject *results = PyTuple_New(run->program->results);
    for (int i = 0; results && i < run->program->results; i++) {
        PyObject *made = PyTuple_GET_ITEM(run->held, i);
        PyObject *result = Py_NewRef(made ? made : out_for(run, i));
        if (made && run->program->result[i].rank == 0) {
            result = PyArray_Return((PyArrayObject *)result);
        }
        PyTuple_SET_ITEM(results, i, result);
        if (!result) {
            Py_CLEAR(results);
        }
    }
    return results;
}

// Whether or not it succeeds, `run` must then be ended.
static bool begin(evaluation *run, PyObject *const *argument, Py_ssize_t count) {
    *run = (evaluation){.argument = argument};
    const gnpy_program *program =
        gnpy_expect_arguments(count, ARGUMENTS) ? gnpy_program_in(argument[PROGRAM]) : NULL;
    const char *name = program ? PyUnicode_AsUTF8(argument[NAME]) : NULL;
    if (!name || !gnpy_call_begin(&run->call, &run->recorder)) {
        return false;
    }
    run->program = program;
    run->placement =
        (gnpy_placement){.name = name, .device = argument[DEVICE], .resident_on = GN_AUTO};
    for (int i = 0; i < program->slots; i++) {
        run->placement.whole_bytes +=
            program->slot[i].home == GNPY_SLOT_WITH_KERNELS ? program->slot[i].bytes : 0;
    }
    run->buffer = PyMem_Calloc((size_t)program->values + program->results + program->slots,
                               sizeof *run->buffer);
    if (!run->buffer) {
        PyErr_NoMemory();
        return false;
    }
    run->held = PyTuple_New(program->results + program->slots + 1);
    return run->held && bind_given(run) && gnpy_place(&run->placement, &program->cost, &run->call);
}

static void end(evaluation *run) {
    PyMem_Free(run->buffer);
    Py_XDECREF(run->held);
    Py_XDECREF(run->recorder);
}

static PyObject *finish(evaluation *run) {
    if (outs_clobber_inputs(run)) {
        Py_RETURN_NONE;
    }
    const double started = gn_clock(&run->call);
    const gn_options options = run->call.options;
    bool ok = compute(run);
    if (!ok && !(run->in_place && run->call.delivered) && gnpy_fall_back(&run->call)) {
        ok = start_over(run, &options) && compute(run);
    }
    ok =
        ok && gnpy_call_record(&run->call, run->recorder, run->placement.name, started, run->bytes);
    return ok ? present(run) : NULL;
}

// Returns a tuple of the results; or None, with nothing done, if writing to the outs would destroy
// inputs that are still needed.
static PyObject *evaluate(PyObject *Py_UNUSED(module), PyObject *const *argument,
                          Py_ssize_t count) {
    evaluation run;
    PyObject *results = begin(&run, argument, count) ? finish(&run) : NULL;
    end(&run);
    return results;
}

// Returns the device on which `evaluate` would run, and why.
static PyObject *place(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    evaluation run;
    PyObject *answer = begin(&run, argument, count)
                           ? Py_BuildValue("Ns", gnpy_device_name(run.call.device), run.call.reason)
                           : NULL;
    end(&run);
    return answer;
}

PyMethodDef gnpy_evaluate_methods[] = {
    GNPY_FASTCALL("evaluate", evaluate), GNPY_FASTCALL("place", place), {NULL, NULL, 0, NULL}};
