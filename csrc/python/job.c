#include "python/job.h"

#include "core/layout.h"
#include "python/errors.h"

gn_command *gnpy_job_begin(gnpy_job *job, const char *name, PyObject *device,
                           gn_command_kind kind) {
    job->name = name;
    job->device = device;
    job->results = 1;
    job->out = NULL;
    job->broadcast_input = NULL;
    job->keepdims = false;
    job->only_allocates = false;
    job->home = GNPY_RESULT_FOLLOWS;
    gn_single_begin(&job->single, kind);
    return &job->single.command;
}

void gnpy_job_read(gnpy_job *job, const gnpy_array *input) {
    job->arguments[job->single.program.arguments] = input->object;
    gn_single_read(&job->single, &input->view);
}

// The view of a result as its user sees it, without the reduced axes.
static void lay_out_result(const gnpy_job *job, gn_view *view) {
    const gn_space *space = &job->single.command.space;
    view->dtype = job->out ? job->out->view.dtype : job->dtype;
    gn_space_lay_out(space, view);
    if (job->broadcast_input) { // the space has its repeats fastest, but NumPy's result has not
        gn_axis_order order;
        gn_common_order(&job->broadcast_input, 1, space->rank, &order);
        gn_view_pack(view, &order);
    }
    view->rank = 0;
    for (int axis = 0; axis < space->rank; axis++) {
        if (job->keepdims || !space->reduced[axis]) {
            view->shape[view->rank] = view->shape[axis];
            view->stride[view->rank] = view->stride[axis];
            view->rank++;
        }
    }
}

static bool check_out_shape(const gnpy_job *job, const gn_view *wanted) {
    const gn_view *given = &job->out->view;
    if (gn_same_shape(given, wanted)) {
        return true;
    }
    gnpy_raise_shapes("%s: out has shape %S, but the result has shape %S", job->name, given,
                      wanted);
    return false;
}

static gnpy_outcome run_with_layout(gnpy_job *job, const gn_view *layout, bool apart,
                                    PyObject **results) {
    gn_single *single = &job->single;
    gn_view aligned;
    gn_view_copy(&aligned, layout);
    for (int axis = 0; axis < single->command.space.rank && !job->keepdims; axis++) {
        if (single->command.space.reduced[axis]) {
            gn_view_insert_axis(&aligned, axis);
        }
    }
    gn_single_remove_results(single);
    for (int i = 0; i < job->results; i++) {
        gn_single_write(single, &aligned, layout);
    }
    single->program.commands = !job->only_allocates && gn_view_size(layout) > 0;
    if (!gnpy_succeeded(gn_program_prepare(&single->program))) {
        return GNPY_FAILED;
    }
    const gnpy_request request = {.name = job->name,
                                  .device = job->device,
                                  .program = &single->program,
                                  .arguments = job->arguments,
                                  .outs = job->out ? &job->out->object : NULL,
                                  .apart = apart,
                                  .home = job->home};
    return gnpy_execute(&request, results);
}

PyObject *gnpy_job_run(gnpy_job *job) {
    gn_view layout;
    lay_out_result(job, &layout);
    if (!gnpy_check_size(&layout) || (job->out && !check_out_shape(job, &layout))) {
        return NULL;
    }
    PyObject *results[GN_MAX_STATISTICS];
    gnpy_outcome outcome =
        run_with_layout(job, job->out ? &job->out->view : &layout, false, results);
    if (outcome == GNPY_NEEDS_APART) {
        outcome = run_with_layout(job, &layout, true, results);
    }
    if (outcome != GNPY_DONE) {
        return NULL;
    }
    if (job->out) { // another library's array is returned as it was given
        Py_SETREF(results[0], Py_NewRef(job->out->given));
    }
    return job->results == 1 ? results[0] : Py_BuildValue("NN", results[0], results[1]);
}
