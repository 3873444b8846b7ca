#include "runtime/verify.h"

#include <stddef.h>

// Each check gives NULL, or says what is wrong.
typedef const char *fault;

gn_status gn_invalid_program(const char *fault) {
    return gn_fail(GN_ERROR_VALUE,
                   "gpunum refused to run a program of its own, in which %s. "
                   "Please report this, with the function that led to it.",
                   fault);
}

static fault check_space(const gn_space *space) {
    if (space->rank < 0 || space->rank > GN_MAX_RANK || space->outer_axes < 0 ||
        space->outer_axes > space->rank) {
        return "a command has too many axes";
    }
    bool listed[GN_MAX_RANK];
    memset(listed, 0, (size_t)space->rank);
    int64_t size = 1;
    for (int place = 0; place < space->rank; place++) {
        const int axis = space->order[place];
        if (axis < 0 || axis >= space->rank || listed[axis]) {
            return "the order of a command's axes is not a permutation";
        }
        listed[axis] = true;
        if (space->shape[axis] < 0 ||
            __builtin_mul_overflow(size, gn_max(space->shape[axis], 1), &size)) {
            return "a command's shape is negative or too large";
        }
    }
    return NULL;
}

static bool has_role(const gn_program *program, int buffer, gn_role role) {
    return buffer >= 0 && buffer < program->buffers && program->buffer[buffer].role == role;
}

static void note_use(gn_buffer *buffer, const gn_access *access, int rank, gn_extent extent) {
    const int64_t size = gn_dtype_size(access->dtype);
    int64_t steps = access->offset;
    for (int axis = 0; axis < rank; axis++) {
        steps |= access->stride[axis];
    }
    for (int i = 0; i < access->seams; i++) {
        steps |= access->seam[i].jump;
    }
    const bool aligned = buffer->alignment && (steps & (size - 1)) == 0;
    buffer->alignment = aligned ? gn_max(buffer->alignment, size) : 0;
    buffer->touched = gn_extent_hull(buffer->touched, extent);
}

static bool note_number(gn_program *program, int index) {
    program->numbers = (int)gn_max(program->numbers, (int64_t)index + 1);
    return index >= 0 && index < INT32_MAX;
}

static fault check_access(gn_program *program, const gn_command *command, int number) {
    const gn_access *access = &command->access[number];
    if (access->buffer < 0 || access->buffer >= program->buffers) {
        return "an access names no buffer";
    }
    gn_buffer *buffer = &program->buffer[access->buffer];
    const bool writes = number >= command->inputs;
    if (buffer->role == GN_UNUSED || (writes && buffer->role == GN_ARGUMENT)) {
        return "an argument is written, or an unused one is read";
    }
    if (access->farthest && !note_number(program, access->moved_by)) {
        return "an access moves by no number";
    }
    if (gn_is_complex(access->dtype)) {
        return "complex numbers are not taken apart";
    }
    if (buffer->role == GN_COUNTER) {
        const bool counts =
            command->kind != GN_INTEGRATE && command->formula && !writes && !access->seams;
        return counts && access->dtype == GN_INT64 ? NULL : "a counter is used as memory";
    }
    const bool is_cubature = command->kind == GN_INTEGRATE && command->integrate.rule.dimensions;
    buffer->by_kernel |= writes && !is_cubature && (command->kind != GN_MAP || command->formula);
    buffer->is_scattered |= writes && command->kind == GN_SCATTER;
    note_use(buffer, access, command->space.rank, gn_access_extent(command, number));
    return NULL;
}

// How many of an integrand's inputs are the point's.
static int coordinates_of(const gn_command *command) {
    return (int)gn_max(command->integrate.rule.dimensions, 1);
}

// The number of inputs and outputs is fixed by the kind, or by the formula.
static bool has_its_operands(const gn_command *command) {
    const gn_formula *formula = command->formula;
    const int inputs = command->inputs;
    const int outputs = command->outputs;
    switch (command->kind) {
    case GN_MAP:
        return formula ? inputs == formula->inputs && outputs == formula->outputs
                       : inputs == 1 && outputs == 1;
    case GN_REDUCE:
        return formula ? inputs == formula->inputs && outputs == formula->outputs &&
                             outputs == gn_max(command->reduce.reduction.sums, 1)
                       : inputs == 1 && outputs >= 1 && outputs <= GN_MAX_STATISTICS;
    case GN_DOT:
        return !formula && inputs == 2 && outputs == 1;
    case GN_POLY:
        return !formula && inputs == 1 && outputs == 1;
    case GN_ARANGE:
        return !formula && inputs == 0 && outputs == 1;
    case GN_INTEGRATE:
        return formula && formula->inputs >= coordinates_of(command) &&
               inputs == formula->inputs - coordinates_of(command) + GN_LIMITS &&
               formula->outputs == gn_integrand_outputs(&command->integrate.how) &&
               outputs == GN_INTEGRAL_RESULTS * command->integrate.how.parts;
    case GN_CHECK:
        return !formula && inputs == 0 && outputs == 0;
    case GN_SCAN:
        return formula && inputs == formula->inputs && formula->outputs == 1 && outputs == 1;
    case GN_SCATTER:
        return formula && inputs == formula->inputs && formula->outputs == 2 && outputs == 1;
    case GN_SPARSE:
        return !formula && (inputs == 2 || inputs == 4) && outputs == 1;
    case GN_DRAW:
        return !formula && inputs == 1 && outputs == 1;
    }
    return false;
}

static fault check_operands(const gn_command *command) {
    if (!has_its_operands(command) || command->inputs > GN_MAX_INPUTS ||
        command->outputs > GN_MAX_OUTPUTS) {
        return "a command has the wrong number of operands";
    }
    const bool reduces =
        command->kind == GN_REDUCE || command->kind == GN_DOT || command->kind == GN_SCAN;
    for (int axis = 0; axis < command->space.rank; axis++) {
        if (command->space.reduced[axis] && !reduces) {
            return "a command that does not reduce has a reduced axis";
        }
    }
    return command->space.outer_axes && !command->formula ? "a command cannot have rows" : NULL;
}

// What the tape finds in the place of one of its inputs or outputs.
static gn_dtype dtype_in_place(const gn_command *command, int place) {
    const gn_formula *formula = command->formula;
    if (command->kind != GN_INTEGRATE) {
        const bool is_stored = place < formula->inputs || command->kind == GN_MAP;
        return is_stored ? command->access[place].dtype
                         : formula->output_dtype[place - formula->inputs];
    }
    const int argument = place - coordinates_of(command);
    return argument >= 0 && place < formula->inputs ? command->access[argument + GN_LIMITS].dtype
                                                    : GN_FLOAT64;
}

static fault check_entry(const gn_command *command, const gn_tape_entry *entry) {
    const gn_formula *formula = command->formula;
    const int arrays = formula->inputs + formula->outputs;
    for (int i = 0; i < entry->arguments; i++) {
        const int place = entry->place[i];
        const bool is_result = i == entry->arguments - 1;
        if (place < 0 || place >= arrays + formula->scalars + formula->registers) {
            return "an entry names no place";
        }
        const bool is_input = place < formula->inputs;
        const bool is_scalar = place >= arrays && place < arrays + formula->scalars;
        const bool is_uniform = is_scalar || (is_input && formula->uniform_inputs >> place & 1);
        if ((is_result && (is_input || is_scalar)) || (is_uniform && entry->stride[i])) {
            return "an entry writes to an input, or reads many elements where there is one";
        }
        if (gn_is_complex(entry->dtype[i]) ||
            (place < arrays && entry->dtype[i] != dtype_in_place(command, place))) {
            return "an entry takes an operand for another dtype";
        }
    }
    return NULL;
}

static fault check_tables(const gn_program *program, const gn_command *command,
                          const gn_tape_entry *entry) {
    const gn_formula *formula = command->formula;
    int64_t longest = INT64_MAX;
    for (int i = 0; i <= entry->tables; i++) {
        const int number = entry->place[1 + i] - formula->inputs - formula->outputs;
        if (number < 0 || number >= formula->scalars ||
            command->scalar[number].is_address != (i < entry->tables)) {
            return "an entry lacks its tables";
        }
        gn_scalar *scalar = &command->scalar[number];
        if (scalar->is_address) {
            const int64_t bytes = program->buffer[scalar->index].bytes;
            longest = gn_min(longest, bytes / gn_dtype_size(entry->table_dtype));
        } else {
            scalar->longest = scalar->longest ? gn_min(scalar->longest, longest) : longest;
        }
    }
    return longest > 0 ? NULL : "a table is empty";
}

static fault check_formula(gn_program *program, const gn_command *command) {
    const gn_formula *formula = command->formula;
    for (int i = 0; i < formula->scalars; i++) {
        const gn_scalar *scalar = &command->scalar[i];
        if (scalar->is_address ? !has_role(program, scalar->index, GN_TABLE)
                               : scalar->index != -1 && !note_number(program, scalar->index)) {
            return "a scalar names no number or table";
        }
    }
    fault found = NULL;
    for (const gn_tape_entry *entry = formula->entry;
         !found && entry < formula->entry + formula->entries; entry++) {
        found = check_entry(command, entry);
        found = found || !entry->tables ? found : check_tables(program, command, entry);
    }
    return found;
}

static fault check_poly(gn_program *program, const gn_poly_command *poly) {
    const int buffer = poly->coefficients.buffer;
    if (poly->count < 1 ||
        !(has_role(program, buffer, GN_ARGUMENT) || has_role(program, buffer, GN_TEMPORARY) ||
          has_role(program, buffer, GN_RESULT) || has_role(program, buffer, GN_UPDATED)) ||
        poly->coefficients.farthest) {
        return "a polynomial has no coefficients";
    }
    note_use(&program->buffer[buffer], &poly->coefficients, 1, gn_coefficients_extent(poly));
    return NULL;
}

static fault check_integral(gn_program *program, const gn_command *command) {
    const gn_integrate_command *how = &command->integrate;
    const bool has_numbers = note_number(program, how->rtol) && note_number(program, how->atol) &&
                             note_number(program, how->limit);
    const bool has_table = has_role(program, how->points, GN_TABLE);
    const int64_t length = has_table ? program->buffer[how->points].bytes / 8 : 0;
    return has_numbers && (how->points == -1 || has_table) &&
                   gn_integral_is_sound(&how->how, &how->rule, length) &&
                   command->formula->uniform_inputs ==
                       (1ULL << command->formula->inputs) - (1ULL << coordinates_of(command))
               ? NULL
               : "an integral lacks its settings, or an argument varies with the point";
}

static fault check_sums(const gn_command *command) {
    const gn_reduction *reduction = &command->reduce.reduction;
    bool fit = !reduction->sums ||
               (reduction->reducer == GN_FLOAT_SUM && reduction->sums <= GN_STATE_WORDS);
    for (int i = 1; fit && i < reduction->sums; i++) {
        fit = command->formula->output_dtype[i] == command->formula->output_dtype[0];
    }
    return fit ? NULL : "reductions are fused that are no sums of one dtype";
}

static fault check_scan(const gn_command *command) {
    const gn_dtype dtype = command->access[command->inputs].dtype;
    return command->scan <= GN_SCAN_MINIMUM && gn_can_scan(dtype) &&
                   dtype == command->formula->output_dtype[0] && !command->space.outer_axes
               ? NULL
               : "a scan is of no known kind";
}

static fault check_scatter(const gn_command *command) {
    const gn_access *target = &command->access[command->inputs];
    const gn_dtype value = command->formula->output_dtype[1];
    const gn_scatter_op op = command->scatter.op;
    bool fits = op <= GN_SCATTER_RAISE && command->formula->output_dtype[0] == GN_INT64 &&
                (value == target->dtype || (value == GN_BOOL && op == GN_SCATTER_ADD)) &&
                (op < GN_SCATTER_ADD || gn_dtype_size(target->dtype) == 8) &&
                command->scatter.length >= 0 && !command->space.outer_axes && !target->seams;
    for (int axis = 0; axis < command->space.rank; axis++) {
        fits &= target->stride[axis] == 0;
    }
    return fits ? NULL : "a scatter does not suit its target";
}

// The table can then be its input's memory, from the access's offset on.
static fault check_optional(gn_program *program, const gn_command *copy) {
    const gn_access *from = &copy->access[0];
    const gn_access *to = &copy->access[1];
    bool fits = !copy->formula && has_role(program, to->buffer, GN_TABLE) &&
                from->buffer < to->buffer && from->dtype == to->dtype && !from->farthest;
    for (int axis = 0; fits && axis < copy->space.rank; axis++) {
        fits = copy->space.shape[axis] == 1 || from->stride[axis] == to->stride[axis];
    }
    const gn_extent filled = gn_access_extent(copy, 1);
    if (!fits || to->offset || filled.begin || filled.end != program->buffer[to->buffer].bytes) {
        return "a table is no copy of what it may lie in";
    }
    program->buffer[to->buffer].original = from;
    return NULL;
}

static bool fills_from_tables(const gn_program *program, const gn_command *command) {
    const gn_access *output = &command->access[command->inputs];
    bool does = command->space.rank == 1 && command->space.shape[0] > 0 && !output->farthest &&
                gn_dtype_size(output->dtype) == 8 &&
                (output->stride[0] == 8 || command->space.shape[0] == 1);
    for (const gn_access *each = command->access; each < output; each++) {
        does &= has_role(program, each->buffer, GN_TABLE) && !each->offset && !each->farthest;
    }
    return does;
}

static int64_t table_length(const gn_program *program, const gn_access *access) {
    return program->buffer[access->buffer].bytes / gn_dtype_size(access->dtype);
}

static fault check_sparse(const gn_program *program, gn_command *command) {
    const gn_access *input = command->access;
    gn_sparse *a = &command->sparse.matrix;
    const gn_sparse_kind kind = {input[0].dtype, input[1].dtype, command->inputs > 2};
    const bool fits =
        fills_from_tables(program, command) && a->width > 0 &&
        (kind.index == GN_INT32 || kind.index == GN_INT64) &&
        (gn_is_float(kind.element) || kind.element == GN_INT64) &&
        (!kind.has_values || (input[2].dtype == kind.index && input[3].dtype == kind.element));
    if (fits) {
        command->sparse.kind = kind;
        a->rows = table_length(program, input) - 1;
        a->entries = a->x_rows = table_length(program, &input[1]) / a->width;
    }
    if (fits && kind.has_values) {
        a->entries = gn_min(table_length(program, &input[2]), table_length(program, &input[3]));
    }
    return fits && a->rows > 0 && a->rows == command->space.shape[0] / a->width
               ? NULL
               : "a sparse matrix does not suit its tables";
}

static fault check_draw(const gn_program *program, gn_command *command) {
    gn_draw_job *job = &command->draw;
    const size_t of_pcg =
        job->method == GN_PCG_NORMAL ? sizeof(gn_pcg_table) : offsetof(gn_pcg_table, layer);
    const size_t bytes = job->method >= GN_TWISTER_UNIFORM ? sizeof(gn_twister_table) : of_pcg;
    const bool fits = fills_from_tables(program, command) && job->method <= GN_TWISTER_NORMAL &&
                      command->access->dtype == GN_UINT64 &&
                      program->buffer[command->access->buffer].bytes == (int64_t)bytes;
    job->count = fits ? command->space.shape[0] - gn_ending_length(job->method) : 0;
    return job->count > 0 && (job->method != GN_TWISTER_NORMAL || job->count % 2 == 0)
               ? NULL
               : "a draw does not suit its table";
}

static fault check_particulars(gn_program *program, gn_command *command) {
    switch (command->kind) {
    case GN_MAP:
        return command->is_optional ? check_optional(program, command) : NULL;
    case GN_REDUCE:
        return check_sums(command);
    case GN_SCAN:
        return check_scan(command);
    case GN_SCATTER:
        return check_scatter(command);
    case GN_SPARSE:
        return check_sparse(program, command);
    case GN_DRAW:
        return check_draw(program, command);
    case GN_POLY:
        return check_poly(program, &command->poly);
    case GN_INTEGRATE:
        return check_integral(program, command);
    case GN_CHECK:
        return has_role(program, command->check.flag, GN_FLAG) &&
                       program->buffer[command->check.flag].bytes > 0
                   ? NULL
                   : "a check has no flag";
    default:
        return NULL;
    }
}

gn_status gn_verify_command(gn_program *program, gn_command *command) {
    fault found = check_space(&command->space);
    found = found ? found : check_operands(command);
    for (int i = 0; !found && i < command->inputs + command->outputs; i++) {
        found = check_access(program, command, i);
    }
    found = found || !command->formula ? found : check_formula(program, command);
    found = found ? found : check_particulars(program, command);
    return found ? gn_invalid_program(found) : NULL;
}

gn_status gn_verify_buffers(const gn_program *program) {
    for (int i = 0; i < program->buffers; i++) {
        const gn_buffer *buffer = &program->buffer[i];
        const bool is_given = gn_is_argument(buffer->role);
        const bool is_result = i >= program->arguments && i < program->arguments + program->results;
        if (is_given != (i < program->arguments) || is_result != (buffer->role == GN_RESULT)) {
            return gn_invalid_program("the buffers are out of order");
        }
        const bool fits = buffer->bytes >= 0 && buffer->alignment &&
                          gn_extent_holds((gn_extent){0, buffer->bytes}, buffer->touched);
        if (!is_given && !is_result && !fits) {
            return gn_invalid_program("a command reaches outside a temporary");
        }
    }
    return NULL;
}
