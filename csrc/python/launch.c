// Launches a user's kernel: marshals its arguments, places it, and settles its grid and block.
#include "python/marshal.h"

#include "cuda/backend.h"
#include "python/devices.h"
#include "python/emulate.h"
#include "python/errors.h"
#include "python/loaded.h"
#include "python/options.h"

enum {
    SIGNATURE,
    FUNCTIONS, // gives a tuple for a GPU's index, whose first item is from _core.find_function.
               // Its method `emulate` runs the kernel on the CPU
    VALUES,
    THREADS,
    GRID,
    BLOCK,
    SHARED,
    DEVICE,
    BLOCK_SIZE, // for threads= without block=; 0 chooses by occupancy
    ARGUMENTS
};

enum {
    EMULATED_BLOCK = 256
};

// Numbers too large for an int64 are clipped, and then meet the GPU's limits like any other.
static bool parse_count(const char *what, PyObject *argument, int64_t least, int64_t *count) {
    if (PyBool_Check(argument) || !PyIndex_Check(argument)) {
        PyErr_Format(PyExc_TypeError, "%s takes whole numbers, not %R", what, argument);
        return false;
    }
    *count = PyNumber_AsSsize_t(argument, NULL);
    if (!PyErr_Occurred() && *count < least) {
        PyErr_Format(PyExc_ValueError, "%s must be at least %d, not %lld", what, (int)least,
                     (long long)*count);
    }
    return !PyErr_Occurred();
}

// None leaves the extents at one.
static bool parse_extents(const char *what, PyObject *argument, int64_t least, int64_t *extent) {
    for (int axis = 0; axis < GN_DIMENSIONS; axis++) {
        extent[axis] = 1;
    }
    if (!PyTuple_Check(argument) && !PyList_Check(argument)) {
        return argument == Py_None || parse_count(what, argument, least, extent);
    }
    PyObject *items = PySequence_Tuple(argument);
    const Py_ssize_t count = items ? PyTuple_GET_SIZE(items) : 0;
    bool ok = count >= 1 && count <= GN_DIMENSIONS;
    if (items && !ok) {
        PyErr_Format(PyExc_ValueError, "%s has 1 to 3 dimensions, not %zd", what, count);
    }
    for (Py_ssize_t axis = 0; ok && axis < count; axis++) {
        ok = parse_count(what, PyTuple_GET_ITEM(items, axis), least, &extent[axis]);
    }
    Py_XDECREF(items);
    return ok;
}

static bool parse_geometry(PyObject *const *argument, int64_t *threads, gn_geometry *geometry) {
    const bool by_threads = argument[THREADS] != Py_None;
    if (by_threads == (argument[GRID] != Py_None) || (!by_threads && argument[BLOCK] == Py_None)) {
        PyErr_SetString(PyExc_TypeError, "a launch needs either threads=, or grid= and block=");
        return false;
    }
    return parse_extents("threads=", argument[THREADS], 0, threads) &&
           parse_extents("grid=", argument[GRID], 0, geometry->grid) &&
           parse_extents("block=", argument[BLOCK], 1, geometry->block) &&
           (PyCallable_Check(argument[SHARED]) ||
            parse_count("shared=", argument[SHARED], 0, &geometry->shared));
}

static bool shared_for(PyObject *shared, int64_t block_size, int64_t *bytes) {
    PyObject *given = PyCallable_Check(shared)
                          ? PyObject_CallFunction(shared, "L", (long long)block_size)
                          : Py_NewRef(shared);
    const bool ok = given && parse_count("shared=", given, 0, bytes);
    Py_XDECREF(given);
    return ok;
}

static int choose_block_size(gn_function *function, PyObject *shared) {
    if (function->device == GN_CPU) {
        return EMULATED_BLOCK;
    }
    int64_t bytes[GN_BLOCK_SIZES] = {0};
    for (int i = 0; i < GN_BLOCK_SIZES && gn_block_size_at(function, i); i++) {
        if (!shared_for(shared, gn_block_size_at(function, i), &bytes[i])) {
            return 0;
        }
    }
    return gnpy_succeeded(gn_choose_block_size(function, bytes)) ? function->block_size : 0;
}

static bool settle_geometry(PyObject *const *argument, const int64_t *threads,
                            gn_function *function, gn_launch_job *job) {
    gn_geometry *geometry = &job->geometry;
    if (argument[BLOCK] == Py_None) {
        int size = (int)PyLong_AsLong(argument[BLOCK_SIZE]);
        size = size ? size : choose_block_size(function, argument[SHARED]);
        if (size <= 0) {
            return false;
        }
        gn_shape_block(size, threads, geometry);
    }
    for (int axis = 0; argument[GRID] == Py_None && axis < GN_DIMENSIONS; axis++) {
        geometry->grid[axis] = threads[axis] ? (threads[axis] - 1) / geometry->block[axis] + 1 : 0;
    }
    return shared_for(argument[SHARED], gn_block_threads(geometry), &geometry->shared) &&
           gnpy_succeeded(gn_check_geometry(function, job->name, geometry));
}

// The emulator runs only where the CPU was asked for.
static bool place(const gnpy_placement *placement, gn_call *call) {
    int wanted = call->options.device;
    if (!gnpy_place(placement, NULL, call) || !gnpy_parse_device(placement->device, &wanted)) {
        return false;
    }
    if (call->device == GN_CPU && wanted != GN_CPU) {
        PyErr_Format(
            PyExc_ValueError,
            "%s: a DeviceArray is on the CPU. Move it to the GPU with gn.to_device, or pass "
            "device=\"cpu\" to emulate the kernel.",
            placement->name);
        return false;
    }
    return true;
}

static bool is_empty(const gn_geometry *geometry) {
    return geometry->grid[0] == 0 || geometry->grid[1] == 0 || geometry->grid[2] == 0;
}

static bool run(gn_call *call, const gn_launch_job *job) {
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_run(call, gn_cuda_launch, NULL, job);
    PyEval_RestoreThread(python);
    return gnpy_succeeded(status);
}

static bool launch_on_gpu(PyObject *const *argument, const int64_t *threads, gn_launch_job *job,
                          gn_call *call) {
    PyObject *index = PyLong_FromLong(call->device);
    PyObject *found = index ? PyObject_GetItem(argument[FUNCTIONS], index) : NULL;
    gn_function *function = found ? gnpy_function_in(PyTuple_GetItem(found, 0)) : NULL;
    job->function = function;
    const bool ok = function && settle_geometry(argument, threads, function, job) &&
                    (is_empty(&job->geometry) || run(call, job));
    Py_XDECREF(found);
    Py_XDECREF(index);
    return ok;
}

static bool launch_with(PyObject *const *argument, const gnpy_signature *signature,
                        gnpy_arguments *arguments, gn_call *call) {
    int64_t threads[GN_DIMENSIONS];
    gn_launch_job *job = &arguments->job;
    if (!parse_geometry(argument, threads, &job->geometry) || !place(&arguments->placement, call)) {
        return false;
    }
    if (call->device != GN_CPU) {
        return launch_on_gpu(argument, threads, job, call);
    }
    gn_function emulated = {.device = GN_CPU, .most_threads = GN_MOST_BLOCK_THREADS};
    return settle_geometry(argument, threads, &emulated, job) &&
           (is_empty(&job->geometry) ||
            gnpy_emulate(argument[FUNCTIONS], signature, argument[VALUES], arguments));
}

// Returns the threads in a block.
static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    const gnpy_signature *signature =
        gnpy_expect_arguments(count, ARGUMENTS) ? gnpy_signature_in(argument[SIGNATURE]) : NULL;
    gn_call call;
    PyObject *recorder = NULL;
    if (!signature || !gnpy_call_begin(&call, &recorder)) {
        return NULL;
    }
    const double started = gn_clock(&call);
    gnpy_arguments arguments = {.job = {.name = signature->name},
                                .placement = {.name = signature->name,
                                              .device = argument[DEVICE],
                                              .resident_on = GN_AUTO,
                                              .needs_gpu = true}};
    const bool ok = gnpy_marshal(signature, argument[VALUES], &arguments) &&
                    launch_with(argument, signature, &arguments, &call) &&
                    gnpy_call_record(&call, recorder, signature->name, started, arguments.bytes);
    gnpy_arguments_release(&arguments);
    Py_XDECREF(recorder);
    return ok ? PyLong_FromLongLong(gn_block_threads(&arguments.job.geometry)) : NULL;
}

PyMethodDef gnpy_launch_methods[] = {GNPY_FASTCALL("launch", launch), {NULL, NULL, 0, NULL}};
