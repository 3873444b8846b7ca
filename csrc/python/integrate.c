// One integral of a Python function that cannot be traced. It runs on Python's thread.
#include "python/api.h"

#include "cpu/backend.h"
#include "python/errors.h"
#include "python/fields.h"
#include "python/interrupts.h"

enum {
    MOST_SUBDIVISIONS = 1 << 24
};

static double *row_of(PyObject *array, int64_t row) {
    return PyArray_GETPTR2((PyArrayObject *)array, row, 0);
}

// The function takes a row for each coordinate, and gives one for each part.
static gn_status call(const gn_integral_job *job, const double *points, double *values,
                      int64_t count, int64_t spacing) {
    const npy_intp shape[] = {gn_max(job->rule.dimensions, 1), count};
    PyObject *given = gnpy_hear_signals() ? PyArray_SimpleNew(2, shape, NPY_DOUBLE) : NULL;
    for (int64_t row = 0; given && row < shape[0]; row++) {
        memcpy(row_of(given, row), points + row * spacing, count * sizeof *points);
    }
    PyObject *returned = given ? PyObject_CallOneArg(job->function, given) : NULL;
    PyObject *found =
        returned ? PyArray_FROMANY(returned, NPY_DOUBLE, 2, 2, NPY_ARRAY_CARRAY_RO) : NULL;
    const bool fits =
        found && gnpy_reader_expect(PyArray_DIM((PyArrayObject *)found, 0) == job->how.parts &&
                                        PyArray_DIM((PyArrayObject *)found, 1) == count,
                                    "an integrand's values have the wrong shape");
    for (int64_t row = 0; fits && row < job->how.parts; row++) {
        memcpy(values + row * spacing, row_of(found, row), count * sizeof *values);
    }
    Py_XDECREF(given);
    Py_XDECREF(returned);
    Py_XDECREF(found);
    return fits ? NULL : gn_fail(GN_ERROR_STOPPED, "the integrand raised");
}

static bool read_job(PyObject *record, PyArrayObject *table, gn_integral_job *job) {
    job->how = (gn_integration){.rtol = gnpy_float_field(record, "rtol"),
                                .atol = gnpy_float_field(record, "atol"),
                                .limit = gnpy_integer_field(record, "limit"),
                                .single = gnpy_integer_field(record, "single"),
                                .parts = gnpy_count_field(record, "parts"),
                                .is_complex = gnpy_integer_field(record, "is_complex") != 0,
                                .is_blind = true,
                                .forgives = true};
    job->rule =
        (gn_rule){PyArray_DATA(table), gnpy_count_field(record, "dimensions"),
                  gnpy_count_field(record, "nodes"), gnpy_count_field(record, "inner_nodes"),
                  gnpy_count_field(record, "first_regions")};
    if (!job->rule.dimensions) {
        job->how.points = PyArray_DATA(table);
        job->how.point_count = PyArray_SIZE(table);
    }
    return gnpy_reader_expect(gn_integral_is_sound(&job->how, &job->rule, PyArray_SIZE(table)) &&
                                  job->how.limit >= 0 &&
                                  (job->rule.dimensions || job->how.limit <= MOST_SUBDIVISIONS),
                              "an integral's settings are out of range");
}

// (function, settings, break points or rule, a, b) Each part's four results, as their bits.
static PyObject *integrate_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function = NULL;
    PyObject *record = NULL;
    PyObject *given = NULL;
    double a = 0;
    double b = 0;
    if (!PyArg_ParseTuple(arguments, "OOOdd", &function, &record, &given, &a, &b)) {
        return NULL;
    }
    PyObject *table =
        PyArray_FROMANY(given, NPY_DOUBLE, 1, 1, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_ENSURECOPY);
    gn_integral_job job = {.call = call, .function = function};
    const bool is_sound = table && read_job(record, (PyArrayObject *)table, &job) &&
                          gnpy_reader_expect(a == a && b == b, "a limit is NaN");
    PyObject *results =
        is_sound
            ? PyArray_ZEROS(2, ((npy_intp[]){job.how.parts, GN_INTEGRAL_RESULTS}), NPY_INT64, 0)
            : NULL;
    if (results) {
        gn_bits *bits = PyArray_DATA((PyArrayObject *)results);
        gn_status status = job.rule.dimensions ? gn_cpu_cubature_alone(&job, a, b, bits)
                                               : gn_cpu_integrate_alone(&job, a, b, bits);
        if (PyErr_Occurred()) {
            gn_status_free(status);
            Py_CLEAR(results);
        } else if (!gnpy_succeeded(status)) {
            Py_CLEAR(results);
        }
    }
    Py_XDECREF(table);
    return results;
}

PyMethodDef gnpy_integrate_methods[] = {
    {"integrate_function", integrate_function, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
