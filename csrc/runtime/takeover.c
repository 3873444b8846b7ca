#include "runtime/takeover.h"

#include "cuda/backend.h"

#include <stdlib.h>

// The host can reach the mailbox as it is, and a table that is an original follows its source.
static bool needs_copy(const gn_buffer *buffer, const gn_memory *memory) {
    return memory->on_gpu && buffer->role != GN_COUNTER && !memory->host_copy &&
           !memory->is_original && !gn_extent_is_empty(buffer->touched);
}

static bool goes_back(const gn_buffer *buffer, const gn_memory *memory) {
    return needs_copy(buffer, memory) && (buffer->role == GN_UPDATED || buffer->role == GN_RESULT);
}

// Of two arrays that interleave, each copy would carry the other's old elements back.
static bool lie_apart(const gn_run *run) {
    const gn_buffer *buffer = run->program->buffer;
    const gn_memory *memory = run->memory;
    for (int i = 0; i < run->program->arguments; i++) {
        for (int k = 0; goes_back(&buffer[i], &memory[i]) && k < i; k++) {
            const intptr_t gap = (intptr_t)memory[k].data - (intptr_t)memory[i].data;
            if (goes_back(&buffer[k], &memory[k]) &&
                gap + buffer[k].touched.begin < buffer[i].touched.end &&
                gap + buffer[k].touched.end > buffer[i].touched.begin) {
                return false;
            }
        }
    }
    return true;
}

static gn_status download(gn_call *call, const gn_run *run, gn_memory *here, char **copies) {
    const gn_program *program = run->program;
    gn_status status = NULL;
    for (int i = 0; !status && i < program->buffers; i++) {
        const gn_buffer *buffer = &program->buffer[i];
        const gn_extent touched = buffer->touched;
        here[i] = run->memory[i];
        here[i].on_gpu = buffer->role == GN_COUNTER;
        if (here[i].is_original) {
            here[i].data = here[buffer->original->buffer].data + buffer->original->offset;
        } else if (needs_copy(buffer, &run->memory[i])) {
            copies[i] = malloc((size_t)(touched.end - touched.begin));
            if (!copies[i]) {
                return gn_out_of_host_memory();
            }
            status = gn_cuda_move_bytes(call, copies[i], here[i].data + touched.begin,
                                        touched.end - touched.begin, false);
            here[i].data = copies[i] - touched.begin;
        }
    }
    return status;
}

bool gn_take_over(gn_call *call, gn_run *run, gn_status (*work)(void *context), void *context) {
    const gn_program *program = run->program;
    if (!lie_apart(run)) {
        return false;
    }
    gn_memory *there = run->memory;
    gn_memory *here = calloc((size_t)program->buffers, sizeof *here);
    char **copies = (char **)calloc((size_t)program->buffers, sizeof *copies);
    gn_status status = here && copies ? gn_cuda_finish_work(call) : gn_out_of_host_memory();
    status = status ? status : download(call, run, here, copies);
    if (!status) {
        const int device = call->device;
        call->device = GN_CPU;
        run->memory = here;
        status = work(context);
        run->memory = there;
        call->device = device;
    }
    for (int i = 0; copies && i < program->buffers; i++) {
        const gn_extent touched = program->buffer[i].touched;
        if (!status && goes_back(&program->buffer[i], &there[i])) {
            status = gn_cuda_move_bytes(call, there[i].data + touched.begin, copies[i],
                                        touched.end - touched.begin, true);
        }
        free(copies[i]);
    }
    free((void *)copies);
    free(here);
    const bool is_done = !status;
    gn_status_free(status);
    return is_done;
}
