// What is done once for a program, however often it runs.
#include "core/call.h"
#include "runtime/cost.h"
#include "runtime/verify.h"
#include "runtime/workspace.h"

static void plan(const gn_program *program, gn_command *command, bool is_last) {
    const gn_access *access = command->access;
    gn_planner planner;
    gn_plan_begin(&planner, &command->plan, &command->space, command->words);
    for (int i = 0; i < command->inputs + command->outputs; i++) {
        gn_operand *operand = &command->operands[i];
        *operand = (gn_operand){.dtype = access[i].dtype,
                                .shared = i >= command->inputs && !is_last,
                                .counting = program->buffer[access[i].buffer].role == GN_COUNTER,
                                .seams = access[i].seams,
                                .seam = access[i].seam};
        for (int other = 0; i < command->inputs && other < command->inputs; other++) {
            operand->shared |= other != i && access[other].buffer == access[i].buffer;
        }
        gn_plan_walks(&planner, access[i].stride, operand);
    }
    gn_plan_use(&command->plan, command->operands, command->inputs, command->outputs);
}

static bool may_fail(const gn_command *command) {
    return command->kind == GN_CHECK ||
           (command->kind == GN_REDUCE && gn_can_find_only_nan(command->reduce.reduction.reducer));
}

static void add_cost(gn_cost *total, const gn_command *command) {
    const gn_cost *part = &command->cost;
    if (total->operations == 0 || gn_dtype_size(part->dtype) > gn_dtype_size(total->dtype)) {
        total->dtype = part->dtype;
    }
    total->bytes += part->bytes;
    total->operations += part->operations;
    total->float64_operations += part->float64_operations;
    total->scalar_operations += part->scalar_operations;
    if (command->kind == GN_POLY) { // a thread measures many of an integral's samples side by side
        total->serial_steps += part->serial_steps;
    }
}

static gn_status prepare_fused(gn_program *program, int first) {
    const gn_command *box = &program->command[first];
    gn_command *fused = box->fused;
    if (box->fused_commands < 1 || box->fused_commands > program->commands - first ||
        fused->kind != box->kind) {
        return gn_invalid_program("commands are fused that do not exist");
    }
    gn_status status = gn_verify_command(program, fused);
    if (!status) {
        fused->cost = gn_command_cost(fused, NULL);
        plan(program, fused, first + box->fused_commands == program->commands);
    }
    return status;
}

// Their kernel counts elements and bytes in ints.
static gn_status check_fused_kernel(const gn_program *program, int first) {
    const gn_fused_kernel *kernel = &program->command[first].fused_kernel;
    bool fits = kernel->boxes <= GN_MAX_BOXES && kernel->boxes <= program->commands - first;
    for (int i = 0; fits && i < kernel->boxes; i++) {
        const gn_command *box = &program->command[first + i];
        fits = box->kind == GN_MAP && kernel->batch[i] > 0 && kernel->batch[i] < INT8_MAX &&
               gn_box_size(&box->plan.whole) < INT32_MAX / 2;
        for (int access = 0; fits && access < box->inputs + box->outputs; access++) {
            const gn_extent extent = gn_access_extent(box, access);
            fits = extent.end - extent.begin - box->access[access].farthest < INT32_MAX &&
                   program->buffer[box->access[access].buffer].role != GN_COUNTER;
        }
    }
    return fits ? NULL : gn_invalid_program("boxes are too many, or too large, for one kernel");
}

static gn_status prepare_command(gn_program *program, int number) {
    gn_command *command = &program->command[number];
    gn_status status = gn_verify_command(program, command);
    if (status) {
        return status;
    }
    if (command->kind == GN_REDUCE && command->reduce.reduction.sums) {
        return gn_invalid_program("fused sums lack a command for each, which streaming needs");
    }
    command->cost = gn_command_cost(command, program->buffer);
    add_cost(&program->cost, command);
    program->may_fail |= may_fail(command);
    program->only_launches &= command->kind == GN_MAP || command->kind == GN_REDUCE ||
                              command->kind == GN_DOT || command->kind == GN_ARANGE ||
                              command->kind == GN_SPARSE;
    plan(program, command, number + 1 == program->commands);
    program->whole_bytes = gn_max(program->whole_bytes, gn_least_workspace(command));
    return command->fused ? prepare_fused(program, number) : NULL;
}

gn_status gn_program_prepare(gn_program *program) {
    program->numbers = 0;
    program->cost = (gn_cost){.serial_steps = 1, .dtype = GN_FLOAT32};
    program->whole_bytes = 0;
    program->may_fail = false;
    program->only_launches = true;
    program->graphs = NULL;
    program->was_launched = program->was_foreseen = false;
    atomic_init(&program->gpu, GN_CPU);
    for (gn_buffer *buffer = program->buffer; buffer < program->buffer + program->buffers;
         buffer++) {
        buffer->touched = (gn_extent){0, 0};
        buffer->alignment = 1;
        buffer->traffic = buffer->demand = 0;
        buffer->by_kernel = false;
        buffer->is_scattered = false;
        buffer->original = NULL;
    }
    gn_status status = NULL;
    for (int i = 0; !status && i < program->commands; i++) {
        status = prepare_command(program, i);
    }
    for (int i = 0; !status && i < program->buffers; i++) {
        const gn_buffer *buffer = &program->buffer[i];
        const bool lies_in_temporary =
            buffer->original && program->buffer[buffer->original->buffer].role == GN_TEMPORARY;
        program->whole_bytes += buffer->role == GN_TABLE && !lies_in_temporary ? buffer->bytes : 0;
    }
    program->launches = program->commands;
    for (int i = 0; !status && i < program->commands; i++) {
        status = check_fused_kernel(program, i);
        program->launches -= (int)gn_max(program->command[i].fused_kernel.boxes - 1, 0);
    }
    const gn_command *only = program->commands == 1 ? program->command : NULL;
    program->cost.read_in_place = !status && only && only->kind == GN_REDUCE && !only->formula &&
                                  gn_box_results(&only->plan.whole) == 1;
    return status ? status : gn_verify_buffers(program);
}
