// A formula as a map for the CPU's skeletons. A tile's inputs are made packed for the tape.
#include "cpu/formula.h"

#include "core/gather.h"
#include "cpu/backend.h"
#include "cpu/cast.h"
#include "cpu/reduction.h"
#include "cpu/tape.h"

enum {
    TILE_BYTES = GN_TILE * 8 + GN_BUFFER_GAP,
    SHORTEST_ROW = 128, // for which a run of the tape costs less than packing it with others
};

static const gn_box one_element = {.count = {1, 1, 1}};

// A thread's extra memory holds a tile for each input and output, and then the registers.
int64_t gn_formula_bytes(const gn_formula *formula) {
    return (int64_t)(formula->inputs + formula->outputs) * TILE_BYTES + gn_register_bytes(formula);
}

static char *tile_buffer(const gn_scratch *scratch, int place) {
    return scratch->extra + (int64_t)place * TILE_BYTES;
}

// The operand's own memory, if the box lies there as NumPy's loops need it; or NULL.
static char *packed_in_place(const gn_operand *operand, const gn_box *box) {
    if (operand->counting) {
        return NULL;
    }
    char *start = gn_operand_at(operand, box);
    const gn_values packed = gn_packed_values(NULL, box, operand->dtype);
    const bool aligned = ((uintptr_t)start & (uintptr_t)(gn_dtype_size(operand->dtype) - 1)) == 0;
    return aligned && gn_lies_at(operand, box, packed.stride) ? start : NULL;
}

static void count_along(const gn_walk *walk, int64_t begin, int64_t count, int64_t origin,
                        int64_t *indices) {
    const int64_t step = gn_walk_step(walk);
    for (int64_t done = 0; done < count;) {
        const int64_t run = gn_min(count - done, gn_walk_run(walk, begin + done));
        int64_t index = origin + gn_walk_offset(walk, begin + done);
        for (const int64_t end = done + run; done < end; done++, index += step) {
            indices[done] = index;
        }
    }
}

static void count_up(const gn_operand *counter, const gn_box *box, int64_t *indices) {
    const int fastest = gn_fastest_group(box);
    const int middle = fastest == GN_INNER ? GN_REDUCED : GN_INNER;
    const int64_t length = box->count[fastest];
    for (int64_t outer = 0; outer < box->count[GN_OUTER]; outer++) {
        for (int64_t row = 0; row < box->count[middle]; row++, indices += length) {
            const int64_t origin =
                (intptr_t)counter->data +
                gn_walk_offset(&counter->walk[GN_OUTER], box->begin[GN_OUTER] + outer) +
                gn_walk_offset(&counter->walk[middle], box->begin[middle] + row);
            count_along(&counter->walk[fastest], box->begin[fastest], length, origin, indices);
        }
    }
}

static char *fetch_packed(const gn_operand *operand, const gn_box *box, char *buffer) {
    if (operand->counting) {
        count_up(operand, box, (int64_t *)buffer);
        return buffer;
    }
    char *in_place = packed_in_place(operand, box);
    if (!in_place) {
        gn_gather(operand, box, buffer, gn_packed_values(NULL, box, operand->dtype).stride);
    }
    return in_place ? in_place : buffer;
}

// Writes the box's values of each output, packed, to its `target`.
static void run_tape(const gn_formula_job *job, const gn_plan *plan, const gn_box *box,
                     char *const *target, const gn_scratch *scratch) {
    const gn_formula *formula = job->formula;
    const int64_t size = gn_box_size(box);
    if (size == 0) {
        return;
    }
    const int arrays = formula->inputs + formula->outputs;
    char *place[GN_MAX_INPUTS + GN_MAX_OUTPUTS];
    for (int i = 0; i < formula->inputs; i++) {
        const bool uniform = formula->uniform_inputs >> i & 1;
        place[i] =
            fetch_packed(&plan->input[i], uniform ? &one_element : box, tile_buffer(scratch, i));
    }
    for (int i = 0; i < formula->outputs; i++) {
        place[formula->inputs + i] = target[i];
    }
    gn_run_tape(job, place, size, tile_buffer(scratch, arrays), scratch->token);
}

void gn_formula_tile(const gn_formula_job *job, const gn_plan *plan, const gn_box *box,
                     const gn_scratch *scratch, char **values) {
    for (int i = 0; i < job->formula->outputs; i++) {
        values[i] = tile_buffer(scratch, plan->inputs + i);
    }
    run_tape(job, plan, box, values, scratch);
}

static gn_values yield_formula(const gn_cpu_map *map, const gn_box *box, gn_layout layout,
                               char *room, gn_scratch *scratch) {
    (void)layout;
    const gn_formula_job *job = map->arguments;
    const gn_dtype dtype = job->formula->output_dtype[0];
    char *computed[GN_MAX_OUTPUTS] = {dtype == map->dtype ? room : scratch->buffer[1]};
    run_tape(job, map->plan, box, computed, scratch);
    if (computed[0] != room) {
        gn_cast_run(dtype, map->dtype, computed[0], room, gn_box_size(box));
    }
    return gn_packed_values(room, box, map->dtype);
}

// Runs the tape on each row where it lies, if they all lie as it needs them.
static bool write_rows(const gn_formula_job *job, const gn_plan *plan, const gn_box *box,
                       const gn_scratch *scratch) {
    const int arrays = plan->inputs + plan->outputs;
    gn_box row = *box;
    row.count[GN_OUTER] = 1;
    char *place[GN_MAX_INPUTS + GN_MAX_OUTPUTS];
    for (int i = 0; i < arrays; i++) {
        const gn_operand *operand = &plan->input[i]; // the outputs follow
        const gn_walk *outer = &operand->walk[GN_OUTER];
        const bool uniform = i < plan->inputs && job->formula->uniform_inputs >> i & 1;
        place[i] = packed_in_place(operand, uniform ? &one_element : &row);
        if (!place[i] || gn_walk_step(outer) % gn_dtype_size(operand->dtype) != 0 ||
            (outer->rank > 1 && gn_walk_run(outer, box->begin[GN_OUTER]) < box->count[GN_OUTER])) {
            return false;
        }
    }
    for (int64_t done = 0; done < box->count[GN_OUTER]; done++) {
        gn_run_tape(job, place, box->count[GN_INNER], tile_buffer(scratch, arrays), scratch->token);
        for (int i = 0; i < arrays; i++) {
            place[i] += gn_walk_step(&plan->input[i].walk[GN_OUTER]);
        }
    }
    return true;
}

static void write_tile(const gn_cpu_map *map, const gn_box *box, bool in_place,
                       gn_scratch *scratch) {
    const gn_formula_job *job = map->arguments;
    const gn_plan *plan = map->plan;
    const bool has_long_rows = box->count[GN_OUTER] > 1 && box->count[GN_INNER] >= SHORTEST_ROW;
    if (has_long_rows && !in_place && write_rows(job, plan, box, scratch)) {
        return;
    }
    char *target[GN_MAX_OUTPUTS] = {NULL};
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
                      .extra_bytes = gn_formula_bytes(job->formula)};
    if (!job->reduction) {
        return gn_cpu_run_tiles(call, &map, write_tile);
    }
    map.dtype = gn_cpu_element_dtype(job->reduction);
    return gn_cpu_run_reduction(call, &map, job->reduction);
}
