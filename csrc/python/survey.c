// Runs cpu/survey.h on the records of gpunum/_integrate/survey.py.
#include "python/api.h"

#include "cpu/survey.h"
#include "python/execution.h"
#include "python/fields.h"
#include "python/options.h"
#include "python/run.h"
#include "python/ufunc_loop.h"

#include <stdlib.h>

enum {
    BRIEF_STEPS = 1 << 17, // a few milliseconds of them, counted once for each axis
    KEPT_EDGES = 1 << 23,
    ROW_WORDS = 7, // of a step; gpunum/_integrate/steps.py says what they are
};

// A packed array that the reader keeps. A `size` that is negative is found out, and else checked.
static void *array_field(gnpy_reader *reader, PyObject *record, const char *name, int type,
                         int64_t *size) {
    PyArrayObject *array = (PyArrayObject *)gnpy_field(reader, record, name);
    const bool fits = array && PyArray_CheckExact(array) && PyArray_TYPE(array) == type &&
                      PyArray_ISCARRAY(array) && (*size < 0 || PyArray_SIZE(array) == *size);
    *size = fits ? PyArray_SIZE(array) : 0;
    return gnpy_reader_expect(fits, "a survey's array does not fit") ? PyArray_DATA(array) : NULL;
}

static double *floats_field(gnpy_reader *reader, PyObject *record, const char *name, int64_t size) {
    return array_field(reader, record, name, NPY_DOUBLE, &size);
}

static bool read_function(gnpy_reader *reader, PyObject *record, gn_bound_step *step) {
    PyObject *ufunc = gnpy_field(reader, record, "ufunc");
    step->growth = gnpy_count_field(record, "growth");
    step->takes_exponent = gnpy_integer_field(record, "takes_exponent");
    step->low = gnpy_float_field(record, "low");
    step->high = gnpy_float_field(record, "high");
    gn_tape_entry loop = {.arguments = 2 + step->takes_exponent,
                          .dtype = {GN_FLOAT64, GN_FLOAT64, GN_FLOAT64}};
    const bool ok =
        gnpy_reader_expect(ufunc, "a function is missing") && gnpy_borrow_loop(ufunc, false, &loop);
    step->loop = loop.loop;
    step->data = loop.data;
    return ok;
}

static bool read_table(gnpy_reader *reader, PyObject *record, gn_bound_step *step) {
    step->knot_count = -1;
    step->knots = array_field(reader, record, "knots", NPY_DOUBLE, &step->knot_count);
    step->values = floats_field(reader, record, "values", step->knot_count);
    return gnpy_reader_expect(step->knot_count > 0, "a table is empty");
}

// A quadratic's steps come before it, and are of the polynomial kinds.
static bool read_quadratic(const gn_survey *job, gn_bound_step *step, const int64_t *words,
                           int64_t left) {
    const int64_t number = step - job->outline.step;
    bool ok = left >= 2 && words[0] > 0 && words[0] <= job->outline.axes && words[1] > 0 &&
              words[1] <= left - 2 - words[0];
    for (int64_t i = 0; ok && i < words[0] + words[1]; i++) {
        ok = (uint64_t)words[2 + i] <= (uint64_t)number &&
             (i < words[0] || job->outline.step[words[2 + i]].op >= GN_BOUND_ADD);
    }
    if (ok) {
        step->variables = (int)words[0];
        step->terms = (int)words[1];
        step->variable = words + 2;
        step->term = step->variable + step->variables;
    }
    return ok;
}

static bool read_steps(gnpy_reader *reader, PyObject *record, gn_survey *job) {
    int64_t words = -1;
    int64_t length = -1;
    int detail_count = 0;
    const int64_t *quadratics = array_field(reader, record, "quadratics", NPY_INT64, &length);
    const int64_t *code = array_field(reader, record, "code", NPY_INT64, &words);
    PyObject *const *details = gnpy_items_field(reader, record, "details", &detail_count);
    job->outline.steps = (int)(words / ROW_WORDS);
    gn_bound_step *steps = gnpy_reader_room(reader, job->outline.steps, sizeof *steps);
    job->outline.step = steps;
    bool ok = code && steps && quadratics && !PyErr_Occurred();
    for (int i = 0; ok && i < job->outline.steps; i++, code += ROW_WORDS) {
        gn_bound_step *step = &steps[i];
        *step = (gn_bound_step){.op = (gn_bound_op)code[0], .varies = code[4]};
        uint64_t limit = code[0] == GN_BOUND_NUMBER ? job->shared_count + job->own_count : i;
        limit = code[0] == GN_BOUND_COORDINATE ? (uint64_t)job->outline.axes : limit;
        for (int k = 0; k < 3; k++) {
            step->operand[k] = (int)code[1 + k];
            ok &= (uint64_t)code[1 + k] < limit || code[0] == GN_BOUND_UNKNOWN;
        }
        ok = ok &&
             (code[6] < 0 || (code[6] < length &&
                              read_quadratic(job, step, quadratics + code[6], length - code[6])));
        const bool has_detail = code[0] >= GN_BOUND_INTERPOLATE;
        ok = gnpy_reader_expect(ok && (uint64_t)code[0] < GN_BOUND_OPERATIONS &&
                                    (!has_detail || (uint64_t)code[5] < (uint64_t)detail_count),
                                "a survey's step is out of range") &&
             (!has_detail || (code[0] == GN_BOUND_FUNCTION ? read_function : read_table)(
                                 reader, details[code[5]], step));
    }
    return ok;
}

static bool read_job(gnpy_reader *reader, PyObject *record, gn_survey *job) {
    int64_t parts = -1;
    int64_t edges = -1;
    int64_t shared = -1;
    const int axes = gnpy_count_field(record, "axes");
    const int64_t members = gnpy_count_field(record, "members");
    *job =
        (gn_survey){.outline = {.axes = axes, .resolution = gnpy_float_field(record, "resolution")},
                    .outputs = array_field(reader, record, "outputs", NPY_INT64, &parts),
                    .first = array_field(reader, record, "first", NPY_DOUBLE, &edges),
                    .most_boxes = gnpy_count_field(record, "most_boxes"),
                    .most_regions = gnpy_count_field(record, "most_regions"),
                    .rtol = gnpy_float_field(record, "rtol"),
                    .cuts_tails = gnpy_integer_field(record, "cuts_tails"),
                    .shared = array_field(reader, record, "shared", NPY_DOUBLE, &shared),
                    .own_count = gnpy_count_field(record, "own_count"),
                    .members = members};
    if (!gnpy_reader_expect(axes > 0 && axes <= GN_MOST_AXES && members >= 0 && parts > 0 &&
                                job->own_count >= 0 && edges >= 2L * axes,
                            "a survey's sizes are out of range")) {
        return false;
    }
    job->parts = (int)parts;
    job->first_count = (int)(edges / 2 / axes);
    job->shared_count = (int)shared;
    job->is_coupled = array_field(reader, record, "coupled", NPY_BOOL, &(int64_t){axes});
    job->own = floats_field(reader, record, "own", members * job->own_count);
    job->atol = floats_field(reader, record, "atol", members * parts);
    job->unseen = gnpy_field(reader, record, "unseen")
                      ? floats_field(reader, record, "unseen", members)
                      : NULL;
    job->doubt = floats_field(reader, record, "doubt", members * parts);
    job->narrow = floats_field(reader, record, "narrow", members * parts);
    job->scale = floats_field(reader, record, "scale", members * axes);
    job->room = KEPT_EDGES / axes;
    job->finding = gnpy_reader_room(reader, members + 1, sizeof(gn_finding));
    bool ok = job->finding && read_steps(reader, record, job);
    for (int i = 0; ok && i < job->parts; i++) {
        ok = gnpy_reader_expect((uint64_t)job->outputs[i] < (uint64_t)job->outline.steps,
                                "a survey's output is out of range");
    }
    return ok;
}

// Most surveys are over before a worker would have woken. The others go on there, where Ctrl-C
// can stop them.
static bool run(void *context) {
    gn_survey *job = context;
    gn_call call;
    bool ok = gnpy_call_begin(&call, NULL);
    call.device = GN_CPU;
    call.options.progress = false;
    const gn_cost cost = {.operations = 1e12, .serial_steps = 1, .dtype = GN_FLOAT64};
    gnpy_work work = {.name = "integrate_nd",
                      .cost = &cost,
                      .is_brief = true,
                      .function = gn_cpu_survey,
                      .context = job};
    job->patience = BRIEF_STEPS / job->outline.steps / job->outline.axes;
    ok = ok && (job->members > job->patience || gnpy_run(&call, &work));
    for (int64_t i = 0; i < job->members; i++) {
        work.is_brief &= job->finding[i].is_done;
    }
    job->patience = INT64_MAX;
    return ok && (work.is_brief || gnpy_run(&call, &work));
}

static PyObject *findings_of(const gn_survey *job) {
    const npy_intp edges = 2L * job->outline.axes;
    npy_intp boxes[] = {0, 2, job->outline.axes};
    for (int64_t i = 0; i < job->members; i++) {
        boxes[0] += job->finding[i].count;
    }
    PyArrayObject *all = (PyArrayObject *)PyArray_SimpleNew(3, boxes, NPY_DOUBLE);
    PyArrayObject *counts = (PyArrayObject *)PyArray_SimpleNew(1, &job->members, NPY_INT64);
    PyArrayObject *blind = (PyArrayObject *)PyArray_SimpleNew(1, &job->members, NPY_BOOL);
    for (int64_t i = 0, before = 0; all && counts && blind && i < job->members; i++) {
        const gn_finding *finding = &job->finding[i];
        ((int64_t *)PyArray_DATA(counts))[i] = finding->is_done ? finding->count : -1;
        ((bool *)PyArray_DATA(blind))[i] = finding->is_blind;
        if (finding->count) {
            memcpy((double *)PyArray_DATA(all) + before * edges, finding->regions,
                   (size_t)(finding->count * edges) * sizeof(double));
        }
        before += finding->count;
    }
    return Py_BuildValue("NNN", all, counts, blind);
}

// (record) Returns all members' regions, how many each has or -1 if it was left undone, and whether
// each is blind. The other findings are written to the record's arrays.
static PyObject *survey(PyObject *Py_UNUSED(module), PyObject *record) {
    gnpy_reader reader = {PyList_New(0)};
    gn_survey job = {.finding = NULL};
    const bool ok = reader.kept && read_job(&reader, record, &job) &&
                    gnpy_run_quietly(gnpy_integer_field(record, "calls_scipy"), run, &job);
    PyObject *found = ok ? findings_of(&job) : NULL;
    for (int64_t i = 0; job.finding && i < job.members; i++) {
        free(job.finding[i].regions);
    }
    Py_XDECREF(reader.kept);
    return found;
}

PyMethodDef gnpy_survey_methods[] = {{"survey", survey, METH_O, NULL}, {NULL, NULL, 0, NULL}};
