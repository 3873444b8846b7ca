#include "runtime/run.h"

#include "runtime/uploads.h"
#include "runtime/verify.h"

enum {
    MOST_SUBDIVISIONS = 1 << 24 // their panels are numbered by ints
};

gn_status gn_run_bind(gn_run *run, int buffer, gn_memory memory, gn_extent extent) {
    const gn_buffer *needs = &run->program->buffer[buffer];
    if (!gn_extent_holds(extent, needs->touched)) {
        return gn_invalid_program("a command reaches outside an array");
    }
    if (memory.on_gpu && (!needs->alignment || (intptr_t)memory.data & (needs->alignment - 1))) {
        return gn_invalid_program("an access on the GPU is misaligned");
    }
    run->memory[buffer] = memory;
    return NULL;
}

static bool overlap(const gn_run *run, int a, gn_extent in_a, int b, gn_extent in_b) {
    const gn_memory *first = &run->memory[a];
    const gn_memory *second = &run->memory[b];
    return first->on_gpu == second->on_gpu &&
           gn_extents_meet(first->data, in_a, second->data, in_b);
}

// Whether two accesses of one command name the same bytes at every index.
static bool coincide(const gn_run *run, const gn_command *command, const gn_access *a,
                     const gn_access *b) {
    bool same =
        run->memory[a->buffer].data + a->offset == run->memory[b->buffer].data + b->offset &&
        gn_dtype_size(a->dtype) == gn_dtype_size(b->dtype);
    for (int axis = 0; same && axis < command->space.rank; axis++) {
        same = command->space.shape[axis] == 1 || a->stride[axis] == b->stride[axis];
    }
    return same;
}

// A command may overwrite the very elements that it reads, if no later command needs them.
static bool spoils(gn_run *run, const gn_command *writer, int output, const gn_command *reader) {
    const gn_access *written = &writer->access[output];
    const gn_extent extent = gn_access_extent(writer, output);
    if (reader->kind == GN_POLY &&
        overlap(run, written->buffer, extent, reader->poly.coefficients.buffer,
                gn_coefficients_extent(&reader->poly))) {
        return true;
    }
    const bool is_elementwise = writer->kind == GN_MAP || writer->kind == GN_POLY;
    for (int i = 0; i < reader->inputs; i++) {
        const gn_access *read = &reader->access[i];
        if (read->buffer < run->program->arguments &&
            overlap(run, written->buffer, extent, read->buffer, gn_access_extent(reader, i)) &&
            !(reader == writer && is_elementwise && coincide(run, writer, read, written))) {
            return true;
        }
    }
    return false;
}

bool gn_run_clobbers(gn_run *run, int buffer) {
    const gn_program *program = run->program;
    bool meets_an_argument = false;
    for (int i = 0; i < program->arguments; i++) {
        meets_an_argument |=
            overlap(run, buffer, program->buffer[buffer].touched, i, program->buffer[i].touched);
    }
    run->in_place |= meets_an_argument;
    const gn_command *end = program->command + program->commands;
    for (const gn_command *writer = program->command; meets_an_argument && writer < end; writer++) {
        for (int i = writer->inputs; i < writer->inputs + writer->outputs; i++) {
            for (const gn_command *reader = writer;
                 writer->access[i].buffer == buffer && reader < end; reader++) {
                if (spoils(run, writer, i, reader)) {
                    return true;
                }
            }
        }
    }
    return false;
}

int64_t gn_run_subdivisions(const gn_run *run) {
    const gn_program *program = run->program;
    int64_t most = 0;
    for (int i = 0; i < program->commands; i++) {
        const gn_integrate_command *how = &program->command[i].integrate;
        if (program->command[i].kind == GN_INTEGRATE && how->rule.dimensions) {
            most = MOST_SUBDIVISIONS;
        } else if (program->command[i].kind == GN_INTEGRATE) {
            const int64_t bytes = how->points < 0 ? 0 : program->buffer[how->points].bytes;
            most = gn_max(most, 1 + (int64_t)run->numbers[how->limit] + how->how.switches +
                                    bytes / (int64_t)sizeof(double));
        }
    }
    return most;
}

static bool numbers_suit(const gn_run *run, const gn_command *command) {
    bool suit = command->kind != GN_INTEGRATE ||
                run->numbers[command->integrate.limit] <=
                    (command->integrate.rule.dimensions ? INT64_MAX / 2 : MOST_SUBDIVISIONS);
    for (int i = 0; command->formula && i < command->formula->scalars; i++) {
        const gn_scalar *scalar = &command->scalar[i];
        suit &= !scalar->longest || gn_scalar_value(run, scalar) - 1 < (gn_bits)scalar->longest;
    }
    for (const gn_access *access = command->access;
         access < command->access + command->inputs + command->outputs; access++) {
        const gn_bits moved = access->farthest ? run->numbers[access->moved_by] : 0;
        suit &= moved <= (gn_bits)access->farthest &&
                (moved & (gn_bits)(gn_dtype_size(access->dtype) - 1)) == 0;
    }
    return suit && (!command->fused || numbers_suit(run, command->fused));
}

gn_status gn_run_check_numbers(const gn_run *run) {
    const gn_program *program = run->program;
    bool suit = run->number_count >= program->numbers;
    for (int i = 0; suit && program->numbers > 0 && i < program->commands; i++) {
        suit = numbers_suit(run, &program->command[i]);
    }
    return suit ? NULL : gn_invalid_program("a number is missing, or out of range");
}

gn_status gn_report_check(const gn_run *run) {
    const gn_check_command *check = run->failed_check;
    return check ? gn_fail(check->kind, "%s", check->failure) : NULL;
}

gn_cost gn_run_cost(const gn_run *run) {
    const gn_program *program = run->program;
    gn_cost cost = program->cost;
    for (int i = 0; i < program->buffers; i++) {
        const bool is_local = i >= program->arguments + program->results || run->memory[i].on_gpu;
        cost.local_bytes +=
            program->buffer[i].traffic - (is_local ? 0 : gn_crossing_bytes(&program->buffer[i]));
    }
    return cost;
}

void gn_describe_result(const gn_buffer *buffer, gn_view *view) {
    view->data = NULL;
    view->swapped = view->on_gpu = false;
    view->dtype = buffer->dtype;
    view->rank = buffer->rank;
    for (int axis = 0; axis < buffer->rank; axis++) {
        view->shape[axis] = buffer->shape[axis];
        view->stride[axis] = buffer->stride[axis];
    }
}
