// A thread takes one adaptive integral at a time, and runs the integrand's tape over the samples of
// many panels at once.
#include "core/cubature.h"
#include "core/pool.h"
#include "cpu/backend.h"
#include "cpu/sampler.h"
#include "cpu/simd.h"

enum {
    PANELS_AT_ONCE = GN_MOST_SAMPLES / GN_SAMPLES
};

typedef struct {
    const gn_integral_job *job;
    const gn_plan *plan;
    gn_cancel_token *token;
} batch;

GN_INLINE void place_samples(bool single, gn_panel panel, double *points) {
    if (panel.opening != GN_CLOSED || panel.reach != 0) {
        for (int sample = 0; sample < GN_SAMPLES; sample++) {
            points[sample] = gn_sample_point(single, &panel, sample);
        }
        return;
    }
    // The same, in a form that vectorises.
    points[0] = panel.low;
#pragma GCC unroll GN_NODES
    for (int node = 0; node < GN_NODES; node++) {
        points[1 + node] = gn_node_place(&panel, node);
    }
    points[GN_SAMPLES - 1] = panel.high;
}

GN_INLINE void measure_panels(const gn_sampler *sampler, const gn_panels *list,
                              const int32_t *numbers, int count, gn_status *status) {
    const gn_integration how = sampler->job->how;
    for (int64_t i = 0; i < count; i++) {
        place_samples(how.single, list->panel[numbers[i]], &sampler->points[i * GN_SAMPLES]);
    }
    *status = gn_sample(sampler, (int64_t)count * GN_SAMPLES);
    for (int64_t i = 0; !*status && i < count; i++) {
        gn_take_samples(&how, list, numbers[i], &sampler->values[i * GN_SAMPLES], 1,
                        GN_SAMPLER_ROW);
    }
}

GN_PER_SIMD_LEVEL(measure,
                  (const gn_sampler *sampler, const gn_panels *list, const int32_t *numbers,
                   int count, gn_status *status),
                  measure_panels(sampler, list, numbers, count, status));

// The integral lies in the sampler's extra memory.
static bool begin(gn_sampler *sampler, const gn_integral_job *job, gn_cancel_token *token) {
    return gn_sampler_begin(sampler, job, token,
                            gn_integral_bytes(&job->how, gn_panel_capacity(&job->how)));
}

static gn_status integrate_one(const gn_sampler *sampler, double a, double b, gn_bits *results) {
    const gn_integration *how = &sampler->job->how;
    gn_integral *integral = (gn_integral *)sampler->extra;
    const gn_panels *list = &integral->list;
    gn_integral_begin(integral, how, gn_panel_capacity(how), a, b);
    while (list->fresh_count > 0) {
        for (int done = 0; done < list->fresh_count; done += PANELS_AT_ONCE) {
            const int count = (int)gn_min(list->fresh_count - done, PANELS_AT_ONCE);
            gn_status status = NULL;
            measure[gn_simd_level](sampler, list, &list->fresh[done], count, &status);
            if (status) {
                return status;
            }
        }
        gn_integral_advance(integral, how);
    }
    for (int i = 0; i < how->parts * GN_INTEGRAL_RESULTS; i++) {
        results[i] = gn_integral_result(integral, how, i);
    }
    return NULL;
}

static gn_status integrate_some(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    const batch *all = context;
    const gn_plan *plan = all->plan;
    gn_sampler sampler;
    if (!begin(&sampler, all->job, all->token)) {
        return gn_out_of_host_memory();
    }
    gn_status status = NULL;
    for (gn_claim claim = {0, 0}; !status && gn_next_task(tasks, &claim);) {
        const gn_box one = {.begin = {0, 0, claim.task}, .count = {1, 1, 1}};
        gn_read_member(plan, claim.task, sampler.given);
        gn_bits results[GN_MAX_OUTPUTS] = {0};
        status = integrate_one(&sampler, gn_double_of(sampler.given[0]),
                               gn_double_of(sampler.given[1]), results);
        for (int i = 0; i < plan->outputs; i++) {
            gn_store(plan->output[i].dtype, gn_operand_at(&plan->output[i], &one), results[i]);
        }
        gn_advance(all->token, 1);
    }
    gn_sampler_end(&sampler);
    return status;
}

gn_status gn_cpu_integrate_alone(const gn_integral_job *job, double a, double b, gn_bits *results) {
    gn_sampler sampler;
    if (!begin(&sampler, job, NULL)) {
        return gn_out_of_host_memory();
    }
    gn_status status = integrate_one(&sampler, a, b, results);
    gn_sampler_end(&sampler);
    return status;
}

gn_status gn_cpu_integrate(gn_call *call, const gn_plan *plan, const void *arguments) {
    batch all = {arguments, plan, call->token};
    return gn_pool_run(call->options.cpu_threads, call->token, plan->whole.count[GN_INNER],
                       integrate_some, &all);
}
