// Runs a formula's tape. A tile's inputs are made packed, and then all the steps run over one strip
// of it after another, so that what one step writes is still in the first-level cache for the next.
#include "core/formula.h"
#include "core/gather.h"
#include "cpu/backend.h"
#include "cpu/cast.h"
#include "cpu/fold.h"

enum {
    STRIP = 1024,
    // NumPy's loops take buffers that touch for overlapping, and then round differently.
    GAP = 64,
    TILE_BYTES = GN_TILE * 8 + GAP,
    REGISTER_BYTES = STRIP * 8 + GAP,
};

// A thread's extra memory holds a tile for each input and output, and then the registers.
static int64_t extra_bytes(const gn_formula *formula) {
    return (int64_t)(formula->inputs + formula->outputs) * TILE_BYTES +
           (int64_t)formula->registers * REGISTER_BYTES;
}

static char *tile_buffer(const gn_scratch *scratch, int place) {
    return scratch->extra + (int64_t)place * TILE_BYTES;
}

// The operand's own memory, if the box lies there as NumPy's loops need it; or NULL.
static char *packed_in_place(const gn_operand *operand, const gn_box *box) {
    char *start = gn_operand_at(operand, box);
    const gn_values packed = gn_packed_values(NULL, box, operand->dtype);
    const bool aligned = ((uintptr_t)start & (uintptr_t)(gn_dtype_size(operand->dtype) - 1)) == 0;
    return aligned && gn_lies_at(operand, box, packed.stride) ? start : NULL;
}

static char *fetch_packed(const gn_operand *operand, const gn_box *box, char *buffer) {
    char *in_place = packed_in_place(operand, box);
    if (!in_place) {
        gn_gather(operand, box, buffer, gn_packed_values(NULL, box, operand->dtype).stride);
    }
    return in_place ? in_place : buffer;
}

// Writes the box's values of each output, packed, to its `target`.
static void run_tape(const gn_formula_job *job, const gn_plan *plan, const gn_box *box,
                     char *const *target, const gn_scratch *scratch) {
    static const gn_box one_element = {.count = {1, 1, 1}};
    const gn_formula *formula = job->formula;
    const int64_t size = gn_box_size(box);
    if (size == 0) {
        return;
    }
    const int arrays = formula->inputs + formula->outputs;
    char *place[arrays + formula->scalars + formula->registers];
    for (int i = 0; i < formula->inputs; i++) {
        const bool uniform = formula->uniform_inputs >> i & 1;
        place[i] =
            fetch_packed(&plan->input[i], uniform ? &one_element : box, tile_buffer(scratch, i));
    }
    memcpy((void *)&place[formula->inputs], (const void *)target,
           (size_t)formula->outputs * sizeof *place);
    for (int i = 0; i < formula->scalars; i++) {
        place[arrays + i] = (char *)&job->scalars[i];
    }
    for (int i = 0; i < formula->registers; i++) {
        place[arrays + formula->scalars + i] =
            tile_buffer(scratch, arrays) + (int64_t)i * REGISTER_BYTES;
    }

    for (int64_t done = 0; done < size; done += STRIP) {
        for (const gn_step *step = formula->step; step < formula->step + formula->steps; step++) {
            char *argument[GN_MAX_STEP_ARGUMENTS];
            for (int i = 0; i < step->arguments; i++) {
                argument[i] =
                    place[step->place[i]] + (step->place[i] < arrays ? done * step->stride[i] : 0);
            }
            const intptr_t count =
                step->stride[step->arguments - 1] ? gn_min(STRIP, size - done) : 1;
            step->loop(argument, &count, step->stride, step->data);
        }
    }
}

static gn_values yield_formula(const gn_cpu_map *map, const gn_box *box, gn_layout layout,
                               char *room, gn_scratch *scratch) {
    (void)layout;
    const gn_formula_job *job = map->arguments;
    const gn_dtype dtype = job->formula->output_dtype[0];
    char *target = dtype == map->dtype ? room : scratch->buffer[1];
    run_tape(job, map->plan, box, &target, scratch);
    if (target != room) {
        gn_cast_run(dtype, map->dtype, target, room, gn_box_size(box));
    }
    return gn_packed_values(room, box, map->dtype);
}

static void write_tile(const gn_cpu_map *map, const gn_box *box, bool in_place,
                       gn_scratch *scratch) {
    const gn_formula_job *job = map->arguments;
    const gn_plan *plan = map->plan;
    char *target[GN_MAX_OUTPUTS];
    for (int i = 0; i < plan->outputs; i++) {
        char *direct = in_place ? NULL : packed_in_place(&plan->output[i], box);
        target[i] = direct ? direct : tile_buffer(scratch, plan->inputs + i);
    }
    run_tape(job, plan, box, target, scratch);
    for (int i = 0; i < plan->outputs; i++) {
        if (target[i] == tile_buffer(scratch, plan->inputs + i)) {
            gn_deliver(&plan->output[i], box, plan->output[i].dtype, target[i], scratch);
        }
    }
}

gn_status gn_cpu_formula(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_formula_job *job = arguments;
    gn_cpu_map map = {.yield = yield_formula,
                      .plan = plan,
                      .arguments = job,
                      .tile_size = GN_TILE,
                      .extra_bytes = extra_bytes(job->formula)};
    if (!job->reduction) {
        return gn_cpu_run_tiles(call, &map, write_tile);
    }
    map.dtype = gn_cpu_fold_dtype(job->reduction);
    return gn_cpu_run_fold(call, &map, job->reduction);
}
