#include "python/reduce.h"

#include "core/jobs.h"
#include "python/dtype.h"
#include "python/job.h"
#include "python/defer.h"

typedef enum {
    SUM,
    PRODUCT,
    MEAN,
    SPREAD,
    EXTREME,
    SEARCH,
    TRUTH,
    COUNT
} family;

typedef struct {
    const char *name;
    family family;
    gn_reducer on_floats;
    gn_reducer on_integers;
    gn_statistic statistic;
    bool and_highest;
} function;

static const function functions[] = {
    {"sum", SUM, GN_FLOAT_SUM, GN_INTEGER_SUM, GN_TOTAL, false},
    {"min", EXTREME, GN_RANGE, GN_RANGE, GN_LOWEST, false},
    {"max", EXTREME, GN_RANGE, GN_RANGE, GN_HIGHEST, false},
    {"mean", MEAN, GN_FLOAT_SUM, GN_INTEGER_SUM, GN_MEAN, false},
    {"var", SPREAD, GN_MOMENTS, GN_MOMENTS, GN_VARIANCE, false},
    {"std", SPREAD, GN_MOMENTS, GN_MOMENTS, GN_DEVIATION, false},
    {"argmin", SEARCH, GN_ARGMIN, GN_ARGMIN, GN_POSITION, false},
    {"argmax", SEARCH, GN_ARGMAX, GN_ARGMAX, GN_POSITION, false},
    {"minmax", EXTREME, GN_RANGE, GN_RANGE, GN_LOWEST, true},
    {"prod", PRODUCT, GN_FLOAT_PRODUCT, GN_INTEGER_PRODUCT, GN_TOTAL, false},
    {"any", TRUTH, GN_NONZERO_COUNT, GN_NONZERO_COUNT, GN_TOTAL, false},
    {"all", TRUTH, GN_NONZERO_COUNT, GN_NONZERO_COUNT, GN_ALL, false},
    {"count_nonzero", COUNT, GN_NONZERO_COUNT, GN_NONZERO_COUNT, GN_TOTAL, false},
    {"nansum", SUM, GN_NAN_SUM, GN_INTEGER_SUM, GN_TOTAL, false},
    {"nanmean", MEAN, GN_NAN_SUM, GN_INTEGER_SUM, GN_MEAN, false},
    {"nanvar", SPREAD, GN_NAN_MOMENTS, GN_MOMENTS, GN_VARIANCE, false},
    {"nanstd", SPREAD, GN_NAN_MOMENTS, GN_MOMENTS, GN_DEVIATION, false},
    {"nanmin", EXTREME, GN_NAN_RANGE, GN_RANGE, GN_LOWEST, false},
    {"nanmax", EXTREME, GN_NAN_RANGE, GN_RANGE, GN_HIGHEST, false},
    {"nanargmin", SEARCH, GN_NAN_ARGMIN, GN_ARGMIN, GN_POSITION, false},
    {"nanargmax", SEARCH, GN_NAN_ARGMAX, GN_ARGMAX, GN_POSITION, false},
};

static const function *function_named(PyObject *name) {
    const char *text = PyUnicode_AsUTF8(name);
    for (size_t i = 0; text && i < Py_ARRAY_LENGTH(functions); i++) {
        if (strcmp(text, functions[i].name) == 0) {
            return &functions[i];
        }
    }
    PyErr_Format(PyExc_ValueError, "unknown reduction %R", name);
    return NULL;
}

static bool parse_axes(const function *f, PyObject *argument, gn_dtype dtype, gn_space *space) {
    int axis = 0;
    if (argument == Py_None) {
        memset(space->reduced, true, (size_t)space->rank);
        return true;
    }
    if (!PyTuple_Check(argument) || f->family == SEARCH) {
        // NumPy lets a 0-d array have an axis 0, except in mean, var and std.
        const bool strict = (f->family == MEAN || f->family == SPREAD) &&
                            !(gn_skips_nan(f->on_floats) && gn_is_float(dtype));
        const bool ok = gnpy_parse_axis(argument, space->rank ? space->rank : !strict, &axis);
        space->reduced[axis] = true;
        return ok;
    }
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(argument); i++) {
        if (!gnpy_parse_axis(PyTuple_GET_ITEM(argument, i), space->rank, &axis)) {
            return false;
        }
        if (space->reduced[axis]) {
            PyErr_Format(PyExc_ValueError, "duplicate value in 'axis': %R", argument);
            return false;
        }
        space->reduced[axis] = true;
    }
    return true;
}

static bool check_not_empty(const function *f, const gn_space *space) {
    for (int axis = 0; (f->family == EXTREME || f->family == SEARCH) && axis < space->rank;
         axis++) {
        if (space->reduced[axis] && space->shape[axis] == 0) {
            PyErr_Format(PyExc_ValueError,
                         "%s of a zero-size array: axis %d is empty, and %s has "
                         "no identity",
                         f->name, axis, f->name);
            return false;
        }
    }
    return true;
}

// The dtype that NumPy would compute in when given no `dtype=`.
static gn_dtype natural_dtype(const function *f, gn_dtype input, const gn_dtype *out) {
    switch (f->family) {
    case SUM:
    case PRODUCT:
        if (out) {
            return gnpy_promote(input, *out);
        }
        if (gn_is_float(input)) {
            return input;
        }
        return gn_is_unsigned(input) ? GN_UINT64 : GN_INT64;
    case MEAN:
    case SPREAD:
        if (!gn_is_float(input)) {
            return GN_FLOAT64;
        }
        return out ? gnpy_promote(input, *out) : input;
    case EXTREME:
        return input;
    case TRUTH:
        return GN_BOOL;
    default:
        return GN_INT64;
    }
}

static bool check_dtypes(const function *f, gn_dtype input, gn_dtype result, const gn_dtype *out) {
    const gn_dtype stored = out ? *out : result;
    const bool averages = f->family == MEAN || f->family == SPREAD;
    const bool skips_nan = gn_skips_nan(f->on_floats) && gn_is_float(input);
    const bool needs_float_dtype =
        f->family == SPREAD || (averages && (skips_nan || result == GN_BOOL));
    const bool needs_float_out = f->statistic == GN_DEVIATION || (averages && skips_nan);
    if (needs_float_dtype && !gn_is_float(result)) {
        PyErr_Format(PyExc_TypeError, "%s cannot compute in %s; use dtype=np.float64", f->name,
                     gnpy_dtype_name(result));
    } else if (needs_float_out && !gn_is_float(stored)) {
        PyErr_Format(PyExc_TypeError, "%s needs a float array as out, not %s", f->name,
                     gnpy_dtype_name(stored));
    } else if (f->family == SEARCH && !gnpy_can_cast(stored, GN_INT64, NPY_SAFE_CASTING)) {
        PyErr_Format(PyExc_TypeError, "%s needs an int64 array as out, not %s", f->name,
                     gnpy_dtype_name(stored));
    }
    return !PyErr_Occurred();
}

static double reduced_length(const gn_space *space) {
    double length = 1;
    for (int axis = 0; axis < space->rank; axis++) {
        length *= space->reduced[axis] ? (double)space->shape[axis] : 1;
    }
    return length;
}

// `how->reduction.result` is already set.
static void choose_reducer(const function *f, gn_dtype input, const gn_space *space,
                           gn_reduce_job *how) {
    gn_reduction *reduction = &how->reduction;
    const gn_dtype result = reduction->result;
    reduction->reducer = gn_is_float(input) ? f->on_floats : f->on_integers;
    reduction->statistic[0] = f->statistic;
    reduction->statistic[1] = GN_HIGHEST;
    reduction->element = input;
    if (f->family == SPREAD && gn_dtype_size(input) <= 2 &&
        reduced_length(space) <= GN_MOST_POWERS) {
        reduction->reducer = GN_INTEGER_MOMENTS;
    }
    if (f->family != SUM && f->family != PRODUCT && f->family != MEAN) {
        return;
    }
    // NumPy casts each element first. That matters only where the cast changes a float: integers
    // wrap the same before the sum as after it.
    if (gn_is_float(input) && result != GN_FLOAT64) {
        reduction->element = result;
    }
    how->zero_nan = gn_is_float(input) && !gn_is_float(result) && gn_skips_nan(f->on_floats);
    if (result == GN_BOOL) {
        reduction->reducer = GN_NONZERO_COUNT;
        reduction->statistic[0] = f->family == PRODUCT ? GN_ALL : GN_TOTAL;
    } else if (!gn_is_float(result)) {
        reduction->reducer = f->on_integers;
    } else if (!gn_is_float(input)) {
        reduction->reducer = f->family == PRODUCT ? GN_FLOAT_PRODUCT : GN_FLOAT_SUM;
    }
}

bool gnpy_describe_reduction(PyObject *name, gn_dtype input, gn_dtype result, const gn_space *space,
                             gn_reduce_job *how) {
    const function *f = function_named(name);
    if (!f || !check_dtypes(f, input, result, NULL)) {
        return false;
    }
    how->reduction.result = result;
    choose_reducer(f, input, space, how);
    return true;
}

enum {
    NAME,
    ARRAY,
    AXIS,
    DTYPE,
    OUT,
    KEEPDIMS,
    DDOF,
    DEVICE,
    WHERE, // these two may be left out together
    INITIAL
};

// Checks the axes and dtypes, marks the reduced axes in the space, and finds the dtype to compute
// in.
static bool check(const function *f, gn_dtype input, PyObject *axis, PyObject *dtype,
                  const gn_dtype *out, gn_space *space, gn_dtype *result) {
    *result = natural_dtype(f, input, out);
    return parse_axes(f, axis, input, space) && gnpy_parse_dtype(dtype, result) &&
           check_dtypes(f, input, *result, out) && check_not_empty(f, space);
}

static PyObject *reduce_array(PyObject *const *argument, const function *f, const gnpy_array *array,
                              const gnpy_array *out) {
    const gn_dtype input = array->view.dtype;
    gnpy_job job;
    gn_command *command = gnpy_job_begin(&job, f->name, argument[DEVICE], GN_REDUCE);
    gn_reduce_job *how = &command->reduce;
    *how = (gn_reduce_job){.reduction = {.ddof = PyFloat_AsDouble(argument[DDOF])}};
    const int keepdims = PyErr_Occurred() ? -1 : PyObject_IsTrue(argument[KEEPDIMS]);
    gn_space_from(&command->space, &array->view);
    if (keepdims < 0 || !check(f, input, argument[AXIS], argument[DTYPE],
                               out ? &out->view.dtype : NULL, &command->space, &job.dtype)) {
        return NULL;
    }
    how->reduction.result = job.dtype;
    choose_reducer(f, input, &command->space, how);
    gnpy_job_read(&job, array);
    job.results = f->and_highest ? 2 : 1;
    job.out = f->and_highest ? NULL : out;
    job.keepdims = keepdims;
    job.broadcast_input = gn_view_repeats(&array->view) ? &array->view : NULL;
    return gnpy_job_run(&job);
}

// For the tracer: checks (name, shape, dtype, axis, dtype=, out's dtype or None) as `reduce` would.
// Returns the dtype to compute in, and a byte for each axis that says whether it is reduced.
static PyObject *check_reduction(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *name = NULL;
    PyObject *shape = NULL;
    gn_dtype input = GN_BOOL;
    PyObject *axis = NULL;
    PyObject *dtype = NULL;
    PyObject *out = NULL;
    if (!PyArg_ParseTuple(arguments, "UOO&OOO", &name, &shape, gnpy_dtype_converter, &input, &axis,
                          &dtype, &out)) {
        return NULL;
    }
    const function *f = function_named(name);
    gn_space space = {.rank = 0};
    gn_dtype stored = GN_BOOL;
    gn_dtype result = GN_BOOL;
    space.rank = f ? gnpy_parse_integers(shape, space.shape) : -1;
    if (space.rank < 0 || !gnpy_parse_dtype(out, &stored) ||
        !check(f, input, axis, dtype, out == Py_None ? NULL : &stored, &space, &result)) {
        return NULL;
    }
    return Py_BuildValue("Ny#", gnpy_descriptor(result), space.reduced, (Py_ssize_t)space.rank);
}

static PyObject *reduce(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    PyObject *result = NULL;
    if (count == INITIAL + 1) {
        if (argument[WHERE] != Py_True || argument[INITIAL] != Py_None) {
            return gnpy_traced_job("reduce", argument, count);
        }
        count = WHERE;
    }
    if (gnpy_deferred("reduce", argument, count, &result)) {
        return result;
    }
    const function *f = gnpy_expect_arguments(count, WHERE) ? function_named(argument[NAME]) : NULL;
    if (!f) {
        return NULL;
    }
    gnpy_array array;
    gnpy_array out;
    out.object = NULL;
    if (gnpy_array_from(argument[ARRAY], &array) && gnpy_array_for_out(argument[OUT], &out)) {
        result = gnpy_has_complex(&array, &array, &out, argument[DTYPE])
                     ? gnpy_traced_job("reduce", argument, count)
                     : reduce_array(argument, f, &array, out.object ? &out : NULL);
    }
    gnpy_array_release(&array);
    gnpy_array_release(&out);
    return result;
}

PyMethodDef gnpy_reduce_methods[] = {GNPY_FASTCALL("reduce", reduce),
                                     {"check_reduction", check_reduction, METH_VARARGS, NULL},
                                     {NULL, NULL, 0, NULL}};
