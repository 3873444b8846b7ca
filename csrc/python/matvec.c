// matvec, vecmat and vecdot. Each lines its operands up as (stack..., [kept,] summed), and is then
// the same job: the sum of products over the last axis.
#include "python/job.h"

#include "core/jobs.h"
#include "python/dtype.h"
#include "python/defer.h"

enum {
    NAME,
    FIRST,
    SECOND,
    AXIS,
    DTYPE,
    OUT,
    DEVICE,
    ARGUMENTS
};

static bool line_up(const char *name, PyObject *axis_argument, gn_view *a, gn_view *b) {
    const bool matrix_first = strcmp(name, "matvec") == 0;
    const bool matrix_second = strcmp(name, "vecmat") == 0;
    if (a->rank < 1 + matrix_first || b->rank < 1 + matrix_second) {
        gnpy_raise_shapes(
            "%s: operands of shapes %S and %S have too few dimensions; a vector needs "
            "one, and a matrix two",
            name, a, b);
        return false;
    }
    if (matrix_first) {
        gn_view_insert_axis(b, b->rank - 1);
    } else if (matrix_second) {
        gn_view_move_axis_last(b, b->rank - 2);
        gn_view_insert_axis(a, a->rank - 1);
    } else {
        int in_a = 0;
        int in_b = 0;
        if (!gnpy_parse_axis(axis_argument, a->rank, &in_a) ||
            !gnpy_parse_axis(axis_argument, b->rank, &in_b)) {
            return false;
        }
        gn_view_move_axis_last(a, in_a);
        gn_view_move_axis_last(b, in_b);
    }
    gn_view_raise_rank(a, b->rank);
    gn_view_raise_rank(b, a->rank);
    return true;
}

static bool build_space(const char *name, PyObject *axis_argument, gn_view *a, gn_view *b,
                        gn_space *space) {
    const gn_view given[] = {*a, *b};
    if (!line_up(name, axis_argument, a, b)) {
        return false;
    }
    const int last = a->rank - 1;
    if (a->shape[last] != b->shape[last]) {
        gnpy_raise_shapes("%s: shapes %S and %S have a mismatch in the axis that is summed over",
                          name, &given[0], &given[1]);
        return false;
    }
    // The larger operand is the one worth reading in memory order.
    const bool a_leads = gn_view_size(a) >= gn_view_size(b);
    gn_space_from(space, a_leads ? a : b);
    if (!gn_space_broadcast(space, a_leads ? b : a)) {
        gnpy_raise_shapes("%s: the stacks in shapes %S and %S could not be broadcast together",
                          name, &given[0], &given[1]);
        return false;
    }
    space->reduced[last] = true;
    return true;
}

static PyObject *multiply(PyObject *const *argument, gnpy_array *a, gnpy_array *b,
                          const gnpy_array *out) {
    const char *name = PyUnicode_AsUTF8(argument[NAME]);
    gn_dtype dtype = gnpy_promote(a->view.dtype, b->view.dtype);
    if (!name || !gnpy_parse_dtype(argument[DTYPE], &dtype) ||
        !gnpy_check_cast(name, "the first operand", a->view.dtype, dtype) ||
        !gnpy_check_cast(name, "the second operand", b->view.dtype, dtype) ||
        (out && !gnpy_check_cast(name, "the result, for out,", dtype, out->view.dtype))) {
        return NULL;
    }
    gnpy_job job;
    gn_command *command = gnpy_job_begin(&job, name, argument[DEVICE], GN_DOT);
    if (!build_space(name, argument[AXIS], &a->view, &b->view, &command->space)) {
        return NULL;
    }
    command->reduce = gn_dot_job(dtype);
    gnpy_job_read(&job, a);
    gnpy_job_read(&job, b);
    job.dtype = dtype;
    job.out = out;
    return gnpy_job_run(&job);
}

static PyObject *matvec(PyObject *Py_UNUSED(module), PyObject *const *argument, Py_ssize_t count) {
    PyObject *result = NULL;
    if (gnpy_deferred("matvec", argument, count, &result)) {
        return result;
    }
    gnpy_array a;
    gnpy_array b;
    gnpy_array out;
    a.object = NULL;
    b.object = NULL;
    out.object = NULL;
    if (gnpy_expect_arguments(count, ARGUMENTS) && gnpy_array_from(argument[FIRST], &a) &&
        gnpy_array_from(argument[SECOND], &b) && gnpy_array_for_out(argument[OUT], &out)) {
        result = gnpy_has_complex(&a, &b, &out, argument[DTYPE])
                     ? gnpy_traced_job("matvec", argument, count)
                     : multiply(argument, &a, &b, out.object ? &out : NULL);
    }
    gnpy_array_release(&a);
    gnpy_array_release(&b);
    gnpy_array_release(&out);
    return result;
}

PyMethodDef gnpy_matvec_methods[] = {GNPY_FASTCALL("matvec", matvec), {NULL, NULL, 0, NULL}};
