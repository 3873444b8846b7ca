// A formula as a map for the CPU's skeletons. It hands a tile to the tape as rows, which are used
// where they lie if they can be, and otherwise packed.
#include "cpu/formula.h"

#include "core/gather.h"
#include "cpu/backend.h"
#include "cpu/cast.h"
#include "cpu/reduction.h"
#include "cpu/tape.h"

enum {
    TILE_BYTES = GN_TILE * 8 + GN_BUFFER_GAP,
    // A row is run by itself, and not packed with others, if it has this many elements, and if
    // each of the tape's calls then does this many operations on average.
    SHORTEST_ROW = 32,
    LEAST_WORK = 128,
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

typedef struct {
    const gn_formula *formula;
    const gn_plan *plan;
    const gn_box *box;
    const gn_scratch *scratch;
    gn_box first_row; // or the whole box, if it is taken as one row
    int64_t length;
    int along;
    int across;
    gn_rows rows;
} tile;

static bool is_uniform(const tile *t, int input) {
    return t->formula->uniform_inputs >> input & 1;
}

static bool rows_pay(const tile *t, int arrays) {
    const int64_t *count = t->box->count;
    if (count[t->along] < SHORTEST_ROW ||
        count[t->along] * t->formula->entries < (int64_t)LEAST_WORK * t->formula->calls ||
        count[t->along] * count[t->across] != gn_box_size(t->box)) {
        return false;
    }
    for (int i = 0; i < arrays; i++) {
        if (!is_uniform(t, i) && !packed_in_place(&t->plan->input[i], t->box)) {
            return true;
        }
    }
    return false;
}

// `arrays` counts the inputs, and the outputs too if they are written where they belong.
static void begin_tile(tile *t, const gn_formula_job *job, const gn_plan *plan, const gn_box *box,
                       const gn_scratch *scratch, int arrays) {
    t->formula = job->formula;
    t->plan = plan;
    t->box = box;
    t->scratch = scratch;
    t->along = gn_fastest_group(box);
    t->across = t->along == GN_INNER && box->count[GN_OUTER] == 1 ? GN_REDUCED : GN_OUTER;
    t->first_row = *box;
    t->rows.count = 1;
    t->rows.repeated = 0;
    if (box->count[t->across] > 1 && rows_pay(t, arrays)) {
        t->first_row.count[t->across] = 1;
        t->rows.count = box->count[t->across];
    }
    t->length = gn_box_size(&t->first_row);
}

static void set_rows(tile *t, int place, char *start, int64_t stride) {
    t->rows.start[place] = start;
    t->rows.stride[place] = stride;
}

static void set_packed(tile *t, int place, char *start) {
    set_rows(t, place, start, t->length * t->formula->stride[place]);
}

// `part` is the first row, or its first element. False if the others do not lie evenly after it.
static bool set_in_place(tile *t, int place, const gn_box *part) {
    const gn_operand *operand = &t->plan->input[place]; // the outputs follow
    const gn_walk *across = &operand->walk[t->across];
    const bool is_even =
        t->rows.count == 1 || (gn_walk_step(across) % gn_dtype_size(operand->dtype) == 0 &&
                               gn_walk_run(across, t->box->begin[t->across]) >= t->rows.count);
    set_rows(t, place, is_even ? packed_in_place(operand, part) : NULL, gn_walk_step(across));
    return t->rows.start[place] != NULL;
}

// A column that is broadcast along the rows, which a chain can take as a number for each.
static bool set_repeated(tile *t, int input) {
    const gn_walk *along = &t->plan->input[input].walk[t->along];
    const bool repeats = t->formula->chained_inputs >> input & 1 &&
                         t->length == t->box->count[t->along] && gn_walk_step(along) == 0 &&
                         gn_walk_run(along, t->box->begin[t->along]) >= t->length;
    gn_box first = t->first_row;
    first.count[t->along] = 1;
    if (!repeats || !set_in_place(t, input, &first)) {
        return false;
    }
    t->rows.repeated |= (uint64_t)1 << input;
    return true;
}

static void run_tile(tile *t, const gn_formula_job *job) {
    if (t->length == 0) {
        return;
    }
    for (int i = 0; i < t->formula->inputs; i++) {
        const gn_operand *input = &t->plan->input[i];
        char *buffer = tile_buffer(t->scratch, i);
        if (is_uniform(t, i)) {
            set_rows(t, i, fetch_packed(input, &one_element, buffer), 0);
        } else if (set_repeated(t, i) || set_in_place(t, i, &t->first_row)) {
            continue;
        } else if (input->walk[t->across].rank == 0) {
            set_rows(t, i, fetch_packed(input, &t->first_row, buffer), 0);
        } else {
            set_packed(t, i, fetch_packed(input, t->box, buffer));
        }
    }
    char *registers = tile_buffer(t->scratch, t->formula->inputs + t->formula->outputs);
    gn_run_tape(job, &t->rows, t->length, registers, t->scratch->token);
}

// Writes the box's values of each output, packed, to its `target`.
static void run_tape(const gn_formula_job *job, const gn_plan *plan, const gn_box *box,
                     char *const *target, const gn_scratch *scratch) {
    tile t;
    begin_tile(&t, job, plan, box, scratch, plan->inputs);
    for (int i = 0; i < job->formula->outputs; i++) {
        set_packed(&t, plan->inputs + i, target[i]);
    }
    run_tile(&t, job);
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
    const gn_formula *formula = job->formula;
    const gn_dtype dtype = formula->output_dtype[0];
    const int64_t bytes = gn_box_size(box) * gn_dtype_size(map->dtype);
    // The terms of fused sums would not fit `room`, so they go after the registers.
    char *values = job->reduction->sums ? scratch->extra + gn_formula_bytes(formula) : room;
    char *computed[GN_MAX_OUTPUTS] = {NULL};
    for (int i = 0; i < formula->outputs; i++) {
        computed[i] =
            dtype == map->dtype ? values + i * bytes : tile_buffer(scratch, formula->inputs + i);
    }
    run_tape(job, map->plan, box, computed, scratch);
    for (int i = 0; dtype != map->dtype && i < formula->outputs; i++) {
        gn_cast_run(dtype, map->dtype, computed[i], values + i * bytes, gn_box_size(box));
    }
    return gn_packed_values(values, box, map->dtype);
}

static bool would_spoil_an_input(const gn_formula *formula, const gn_plan *plan, int output) {
    for (int i = 0; i < plan->inputs; i++) {
        if (formula->still_read[output] >> i & 1 &&
            plan->input[i].data == plan->output[output].data) {
            return true;
        }
    }
    return false;
}

static void write_tile(const gn_cpu_map *map, const gn_box *box, bool in_place,
                       gn_scratch *scratch) {
    const gn_formula_job *job = map->arguments;
    const gn_plan *plan = map->plan;
    tile t;
    begin_tile(&t, job, plan, box, scratch, plan->inputs + plan->outputs);
    for (int i = 0; i < plan->outputs; i++) {
        const int place = plan->inputs + i;
        if ((in_place && would_spoil_an_input(job->formula, plan, i)) ||
            !set_in_place(&t, place, &t.first_row)) {
            set_packed(&t, place, tile_buffer(scratch, place));
        }
    }
    run_tile(&t, job);
    for (int i = 0; i < plan->outputs && !gn_is_cancelled(scratch->token); i++) {
        const char *buffer = tile_buffer(scratch, plan->inputs + i);
        if (t.rows.start[plan->inputs + i] == buffer) {
            gn_deliver(&plan->output[i], box, plan->output[i].dtype, buffer, scratch);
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
    map.extra_bytes += (int64_t)job->reduction->sums * TILE_BYTES;
    return gn_cpu_run_reduction(call, &map, job->reduction);
}
