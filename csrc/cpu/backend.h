// The CPU back end, as the bindings see it.
#pragma once

#include "core/call.h"
#include "core/formula.h"

typedef enum {
    GN_SIMD_BASELINE,
    GN_SIMD_AVX2,
    GN_SIMD_AVX512,
} gn_simd;

gn_simd gn_simd_best(void); // that the processor has

// Uses the best level up to `cap`. Call it before any job.
void gn_simd_choose(gn_simd cap);
extern gn_simd gn_simd_level;

static inline int gn_simd_vector_bytes(void) {
    return 16 << gn_simd_level;
}

// Each is a gn_runner.
gn_status gn_cpu_reduce(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_matvec(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_polyval(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_arange(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_formula(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_scan(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_scatter(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_sparse(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_draw(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_integrate(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_copy(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cpu_cubature(gn_call *call, const gn_plan *plan, const void *arguments);

// One integral of a job that calls a function, on this thread. Each part has four results.
gn_status gn_cpu_integrate_alone(const gn_integral_job *job, double a, double b, gn_bits *results);
gn_status gn_cpu_cubature_alone(const gn_integral_job *job, double a, double b, gn_bits *results);
