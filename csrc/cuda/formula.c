#include "core/formula.h"
#include "cuda/fold.h"
#include "cuda/map.h"

#include <stdio.h>

// A thread works on several elements at once, to keep loads in flight. These bound the code and the
// registers that it may spend on that.
enum {
    UNROLLED_WEIGHT = 512,
    UNROLLED_BYTES = 256,
};

static int elements_at_once(const gn_formula *formula, const gn_plan *plan) {
    int64_t bytes = 0;
    for (int i = 0; i < plan->inputs; i++) {
        bytes += formula->uniform_inputs >> i & 1 ? 0 : gn_dtype_size(plan->input[i].dtype);
    }
    int count = GN_BATCH;
    while (count > 1 &&
           (count * bytes > UNROLLED_BYTES || count * formula->weight > UNROLLED_WEIGHT)) {
        count /= 2;
    }
    return count;
}

gn_status gn_cuda_formula(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_formula_job *job = arguments;
    gn_cuda_map map = {.header = "formula.cuh",
                       .definition = job->formula->cuda_definition,
                       .parameters = job->scalars,
                       .most_at_once = elements_at_once(job->formula, plan)};
    (void)snprintf(map.type, sizeof map.type, "%s", job->formula->cuda_type);
    return job->reduction ? gn_cuda_run_fold(call, plan, &map, job->reduction)
                          : gn_cuda_run_map(call, plan, &map);
}
