#include "cuda/formula.h"

#include "cuda/reduction.h"
#include "cuda/map.h"

#include <stdio.h>

// A thread works on several elements at once, to keep loads in flight. These bound the code and the
// registers that it may spend on that.
enum {
    UNROLLED_WEIGHT = 1200,
    UNROLLED_BYTES = 256,
    CACHED_BYTES = 32, // of values, where no load has to wait for memory
    // Left to itself, the compiler either spills a reduction's constants or fills the registers.
    REDUCING_BLOCKS = 2,
};

static bool every_input_is_reused(const gn_plan *plan) {
    bool reused = true;
    for (int i = 0; i < plan->inputs; i++) {
        reused =
            reused && (plan->input[i].counting || gn_is_broadcast(&plan->input[i], &plan->whole));
    }
    return reused;
}

static int elements_at_once(const gn_formula_job *job, const gn_plan *plan) {
    const gn_formula *formula = job->formula;
    int64_t bytes = 0;
    for (int i = 0; i < plan->inputs; i++) {
        bytes += formula->uniform_inputs >> i & 1 ? 0 : gn_dtype_size(plan->input[i].dtype);
    }
    int count = GN_BATCH;
    if (job->reduction && every_input_is_reused(plan)) {
        count = (int)gn_min(count, CACHED_BYTES / gn_dtype_size(formula->output_dtype[0]));
    }
    while (count > 1 &&
           (count * bytes > UNROLLED_BYTES || count * formula->weight > UNROLLED_WEIGHT)) {
        count /= 2;
    }
    return count;
}

gn_cuda_map gn_formula_map(const gn_formula_job *job, const gn_plan *plan) {
    gn_cuda_map map = {.header = "map/formula.cuh",
                       .definition = job->formula->cuda_definition,
                       .parameters = job->scalars,
                       .parameter_bytes = job->formula->scalars * (int)sizeof(gn_bits),
                       .most_at_once = elements_at_once(job, plan),
                       .min_blocks = job->reduction ? REDUCING_BLOCKS : 0};
    (void)snprintf(map.type, sizeof map.type, "%s", job->formula->cuda_type);
    return map;
}

int gn_wrap_scalars(const gn_formula_job *job, const void *settings, size_t settings_bytes,
                    gn_bits *words) {
    const int count = gn_wrapped_words(job, settings_bytes);
    words[count - 1] = 0;
    memcpy(words, settings, settings_bytes);
    memcpy((char *)words + settings_bytes, job->scalars, job->formula->scalars * sizeof *words);
    return count * (int)sizeof *words;
}

gn_status gn_cuda_formula(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_formula_job *job = arguments;
    const gn_cuda_map map = gn_formula_map(job, plan);
    return job->reduction ? gn_cuda_run_reduction(call, plan, &map, job->reduction)
                          : gn_cuda_run_map(call, plan, &map);
}
