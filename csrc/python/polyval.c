#include "python/job.h"

#include "core/jobs.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/dtype.h"
#include "python/tracing.h"

enum {
    COEFFICIENTS,
    POINTS,
    ASCENDING,
    COMPENSATED,
    DTYPE,
    OUT,
    DEVICE,
    ARGUMENTS
};

// Ten operations a step recover its rounding errors, and an eleventh accumulates them.
enum {
    COMPENSATED_OPERATIONS = 11
};

static bool check_coefficients(const gn_view *p) {
    if (p->rank != 1) {
        PyErr_Format(p->rank == 0 ? PyExc_TypeError : PyExc_ValueError,
                     "polyval: p must be a sequence of coefficients with one dimension, not %d; "
                     "the points x come second",
                     p->rank);
    }
    return p->rank == 1;
}

static gn_view leading_first(gn_view p, bool ascending) {
    static const gn_bits zero = 0;
    if (p.shape[0] == 0) { // the zero polynomial
        return (gn_view){.data = (char *)&zero, .dtype = GN_BOOL, .rank = 1, .shape = {1}};
    }
    if (ascending) {
        p.data += (p.shape[0] - 1) * p.stride[0];
        p.stride[0] = -p.stride[0];
    }
    return p;
}

static PyObject *evaluate(PyObject *const *argument, const gnpy_array *p, const gnpy_array *x,
                          const gnpy_array *out) {
    const int ascending = PyObject_IsTrue(argument[ASCENDING]);
    const int compensated = ascending < 0 ? -1 : PyObject_IsTrue(argument[COMPENSATED]);
    if (compensated < 0 || !check_coefficients(&p->view)) {
        return NULL;
    }
    gn_polyval_job how = {.coefficients = leading_first(p->view, ascending)};
    how.dtype = gnpy_promote(how.coefficients.dtype, x->view.dtype);
    if (!gnpy_parse_dtype(argument[DTYPE], &how.dtype) ||
        !gnpy_check_cast("polyval", "p", how.coefficients.dtype, how.dtype) ||
        !gnpy_check_cast("polyval", "x", x->view.dtype, how.dtype) ||
        (out && !gnpy_check_cast("polyval", "the result, for out,", how.dtype, out->view.dtype))) {
        return NULL;
    }
    how.compensated = compensated && gn_is_float(how.dtype); // integers are exact already

    gnpy_job job;
    gnpy_job_init(&job, "polyval", argument[DEVICE], gn_cpu_polyval, gn_cuda_polyval, &how);
    gn_space_from(&job.space, &x->view);
    job.inputs = 1;
    job.input[0] = x;
    job.table = p;
    job.dtype = how.dtype;
    job.out = out;
    job.serial_steps = (double)how.coefficients.shape[0];
    job.operations = job.serial_steps * (how.compensated ? COMPENSATED_OPERATIONS : 1);
    return gnpy_job_run(&job);
}

static PyObject *polyval(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    const char *deferring = gnpy_deferring_module(argument, count);
    if (deferring) {
        return gnpy_defer(deferring, "polyval", argument, count);
    }
    gnpy_array p;
    gnpy_array x;
    gnpy_array out;
    p.object = NULL;
    x.object = NULL;
    out.object = NULL;
    PyObject *result = NULL;
    if (gnpy_expect_arguments(count, ARGUMENTS) && gnpy_array_from(argument[COEFFICIENTS], &p) &&
        gnpy_array_from(argument[POINTS], &x) && gnpy_array_for_out(argument[OUT], &out)) {
        result = evaluate(argument, &p, &x, out.object ? &out : NULL);
    }
    gnpy_array_release(&p);
    gnpy_array_release(&x);
    gnpy_array_release(&out);
    return result;
}

PyMethodDef gnpy_polyval_methods[] = {GNPY_FASTCALL("polyval", polyval), {NULL, NULL, 0, NULL}};
