#include "core/program.h"

#include <assert.h>
#include <stdlib.h>

void gn_access_view(const gn_access *access, const gn_space *space, const gn_buffer *buffers,
                    gn_view *view) {
    const gn_buffer *buffer = &buffers[access->buffer];
    view->data = buffer->data + access->offset;
    view->dtype = access->dtype;
    view->swapped = buffer->swapped;
    view->on_gpu = buffer->on_gpu;
    view->rank = space->rank;
    for (int axis = 0; axis < space->rank; axis++) {
        view->shape[axis] = space->shape[axis];
        view->stride[axis] = access->stride[axis];
    }
}

static void plan_pass(gn_plan *plan, gn_operand *operands, const gn_program_pass *pass,
                      const gn_buffer *buffers) {
    gn_plan_begin(plan, &pass->space, operands, pass->inputs, pass->outputs);
    for (int i = 0; i < pass->inputs + pass->outputs; i++) {
        gn_view view;
        gn_access_view(&pass->access[i], &pass->space, buffers, &view);
        gn_plan_operand(plan, &pass->space, &view, &operands[i]);
        operands[i].counting = buffers[pass->access[i].buffer].counting;
        for (int other = 0; i < pass->inputs && other < pass->inputs; other++) {
            operands[i].shared |=
                other != i && pass->access[other].buffer == pass->access[i].buffer;
        }
    }
}

static gn_status run_pass(gn_call *call, const gn_program_job *job, const gn_program_pass *pass,
                          const gn_plan *plan) {
    if (!pass->formula) {
        return pass->reduces ? job->backend.reduce(call, plan, &pass->reduce)
                             : job->backend.copy(call, plan, NULL);
    }
    const int own = pass->formula->scalars;
    assert(own >= 0);
    const int count =
        own + (pass->integrates ? (int)(sizeof(gn_integration) / sizeof(gn_bits)) : 0);
    gn_bits scalars[count + 1];
    for (int i = 0; i < count; i++) {
        scalars[i] = job->buffer[pass->scalar[i]].bits;
    }
    const gn_formula_job how = {pass->formula, scalars,
                                pass->reduces ? &pass->reduce.reduction : NULL};
    if (!pass->integrates) {
        return job->backend.formula(call, plan, &how);
    }
    gn_integral_job integral = {.integrand = how};
    memcpy(&integral.how, &scalars[own], sizeof integral.how);
    return job->backend.integrate(call, plan, &integral);
}

gn_status gn_program_run(gn_call *call, const gn_plan *unused, const void *arguments) {
    (void)unused;
    const gn_program_job *job = arguments;
    const gn_program *program = job->program;
    int64_t most_operands = 1;
    for (int i = 0; i < program->passes; i++) {
        most_operands = gn_max(most_operands, program->pass[i].inputs + program->pass[i].outputs);
    }
    gn_operand *operands = malloc((size_t)most_operands * sizeof *operands);
    gn_status status = operands ? NULL : gn_out_of_host_memory();
    const gn_cpu_figures cpu = {call->options.cpu_threads, job->backend.vector_bytes};
    for (int i = 0; operands && !status && i < program->passes; i++) {
        const gn_program_pass *pass = &program->pass[i];
        gn_plan plan;
        plan_pass(&plan, operands, pass, job->buffer);
        if (cpu.vector_bytes) {
            call->options.cpu_threads = gn_useful_threads(&pass->cost, cpu);
        }
        status = run_pass(call, job, pass, &plan);
        if (!status && pass->failure && *plan.output[0].data) {
            status = gn_fail(GN_ERROR_VALUE, "%s", pass->failure);
        }
    }
    free(operands);
    return status;
}
