#include "runtime/single.h"

// Field by field, since the whole is too large to zero for every call.
void gn_single_begin(gn_single *single, gn_command_kind kind) {
    gn_program *program = &single->program;
    program->buffers = 0;
    program->arguments = 0;
    program->results = 0;
    program->buffer = single->buffer;
    program->commands = 1;
    program->command = &single->command;
    program->is_kept = false;

    gn_command *command = &single->command;
    command->kind = kind;
    command->inputs = 0;
    command->outputs = 0;
    command->access = single->access;
    command->formula = NULL;
    command->fused = NULL;
    command->fused_kernel.boxes = 0;
    command->is_optional = false;
    command->operands = single->operands;
    command->words = single->words;
}

static void add_access(gn_single *single, const gn_view *view) {
    const int number = single->command.inputs + single->command.outputs;
    for (int axis = 0; axis < view->rank; axis++) {
        single->stride[number][axis] = view->shape[axis] == 1 ? 0 : view->stride[axis];
    }
    single->access[number] = (gn_access){
        .buffer = single->program.buffers, .dtype = view->dtype, .stride = single->stride[number]};
}

int gn_single_add_argument(gn_single *single) {
    single->buffer[single->program.buffers++].role = GN_ARGUMENT;
    return single->program.arguments++;
}

void gn_single_read(gn_single *single, const gn_view *view) {
    add_access(single, view);
    single->command.inputs++;
    gn_single_add_argument(single);
}

// A copy of complex numbers is one of their parts, along a new and fastest axis.
static void split_copy(gn_single *single) {
    gn_space *space = &single->command.space;
    if (gn_is_complex(single->access[0].dtype)) {
        space->shape[space->rank] = 2;
        space->reduced[space->rank] = false;
        space->order[space->rank] = space->rank;
        space->rank++;
    }
    for (int i = 0; i < 2; i++) {
        gn_access *access = &single->access[i];
        access->dtype = gn_is_complex(access->dtype) ? gn_part_dtype(access->dtype) : access->dtype;
        single->stride[i][space->rank - 1] = gn_dtype_size(access->dtype);
    }
}

void gn_single_write(gn_single *single, const gn_view *view, const gn_view *layout) {
    add_access(single, view);
    single->command.outputs++;
    if (single->command.kind == GN_MAP && gn_is_complex(view->dtype) &&
        (single->access[0].dtype == view->dtype || single->command.space.rank > view->rank)) {
        split_copy(single);
    }
    single->program.results++;
    single->buffer[single->program.buffers++] = (gn_buffer){.role = GN_RESULT,
                                                            .dtype = layout->dtype,
                                                            .rank = layout->rank,
                                                            .shape = layout->shape,
                                                            .stride = layout->stride};
}

void gn_single_remove_results(gn_single *single) {
    single->command.outputs = 0;
    single->program.results = 0;
    single->program.buffers = single->program.arguments;
}
