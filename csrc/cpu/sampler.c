#include "cpu/sampler.h"

#include "cpu/tile.h"

#include <stdlib.h>

// A function that is called may use gpunum, and so the thread's scratch.
static char *memory_for(const gn_integral_job *job, gn_cancel_token *token, int64_t bytes) {
    if (job->call) {
        return malloc((size_t)bytes);
    }
    const gn_scratch *scratch =
        gn_thread_scratch(token, bytes + gn_register_bytes(job->integrand.formula));
    return scratch ? scratch->extra : NULL;
}

bool gn_sampler_begin(gn_sampler *self, const gn_integral_job *job, gn_cancel_token *token,
                      int64_t extra_bytes) {
    const int64_t row_bytes = (int64_t)GN_SAMPLER_ROWS * GN_SAMPLER_ROW * (int64_t)sizeof(double);
    const int64_t coordinates = gn_max(job->rule.dimensions, 1);
    char *memory = memory_for(job, token, row_bytes + extra_bytes);
    if (!memory) {
        return false;
    }
    self->job = job;
    self->points = (double *)memory;
    self->values = self->points + coordinates * GN_SAMPLER_ROW;
    self->extra = memory + row_bytes;
    self->registers = self->extra + extra_bytes;
    self->token = token;
    self->arrays = (gn_rows){.count = 1};
    const gn_formula *formula = job->integrand.formula;
    const gn_bits *arguments = self->given + GN_LIMITS;
    for (int64_t i = 0; formula && i < formula->inputs; i++) {
        self->arrays.start[i] = i < coordinates ? (char *)(self->points + i * GN_SAMPLER_ROW)
                                                : (char *)&arguments[i - coordinates];
    }
    for (int64_t i = 0; formula && i < formula->outputs; i++) {
        self->arrays.start[formula->inputs + i] = (char *)(self->values + i * GN_SAMPLER_ROW);
    }
    return true;
}

void gn_sampler_end(const gn_sampler *self) {
    if (self->job->call) {
        free(self->points);
    }
}

gn_status gn_sample(const gn_sampler *self, int64_t count) {
    const gn_integral_job *job = self->job;
    if (job->call) {
        return job->call(job, self->points, self->values, count, GN_SAMPLER_ROW);
    }
    gn_run_tape(&job->integrand, &self->arrays, count, self->registers, self->token);
    return gn_check_cancelled(self->token);
}
