#include "runtime/temporaries.h"

#include "core/memory.h"
#include "cuda/backend.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    LINE_BYTES = 64,
};

static const double most_watched_seconds = 200e-6;

// A line more, because NumPy's loops take buffers that touch for overlapping.
static char *allocate_on_host(int64_t bytes) {
    return gn_allocate(bytes + LINE_BYTES);
}

static bool has_own_memory(const gn_buffer *buffer) {
    return buffer->role == GN_TEMPORARY || buffer->role == GN_TABLE || buffer->role == GN_FLAG;
}

// A number on its way to the host is written to pinned memory, so that no command need wait for it.
// A lone command has nothing to overlap, and can watch for its result sooner by itself.
static bool suits_mailbox(const gn_run *run, int index) {
    const gn_buffer *buffer = &run->program->buffer[index];
    const gn_memory *memory = &run->memory[index];
    return run->program->commands > 1 && (buffer->role == GN_RESULT || buffer->role == GN_FLAG) &&
           buffer->by_kernel && !buffer->is_scattered && !memory->on_gpu && !memory->swapped &&
           !run->in_place && buffer->touched.begin == 0 && buffer->touched.end == buffer->alignment;
}

static void use_mailbox(gn_call *call, gn_run *run) {
    int used = 0;
    for (int i = run->program->arguments; i < run->program->buffers; i++) {
        char *slot = suits_mailbox(run, i) ? gn_cuda_mailbox(call, used++) : NULL;
        if (slot) {
            memset(slot, GN_UNWRITTEN, sizeof(gn_bits));
            run->memory[i] =
                (gn_memory){.data = slot, .on_gpu = true, .host_copy = run->memory[i].data};
        }
    }
}

static bool use_original(const gn_call *call, gn_run *run, int table) {
    const gn_access *original = run->program->buffer[table].original;
    const gn_memory *source = original ? &run->memory[original->buffer] : NULL;
    if (!source || run->in_place || source->swapped || source->on_gpu != (call->device != GN_CPU) ||
        ((intptr_t)source->data + original->offset) % gn_dtype_size(original->dtype) != 0) {
        return false;
    }
    run->memory[table] = (gn_memory){
        .data = source->data + original->offset, .on_gpu = source->on_gpu, .is_original = true};
    return true;
}

// What the tables leave of half of memory_limit. The other half is for the commands.
static int64_t room_for_temporaries(const gn_call *call, const gn_run *run) {
    const gn_program *program = run->program;
    int64_t room = call->options.memory_limit ? call->options.memory_limit / 2 : INT64_MAX;
    for (int i = program->arguments + program->results; i < program->buffers; i++) {
        const gn_buffer *buffer = &program->buffer[i];
        const bool is_there = buffer->original && run->memory[buffer->original->buffer].on_gpu;
        room -= buffer->role == GN_TABLE && !is_there ? gn_min(room, buffer->bytes) : 0;
    }
    return room;
}

gn_status gn_temporaries_take(gn_call *call, gn_run *run) {
    const gn_program *program = run->program;
    const int first = program->arguments + program->results;
    for (int i = first; i < program->buffers; i++) {
        // A counter counts as on the GPU, so that it is never staged.
        run->memory[i] = (gn_memory){.on_gpu = program->buffer[i].role == GN_COUNTER};
    }
    const double since = gn_clock(call);
    const double allocating = call->seconds[GN_STAGE_ALLOCATE];
    int64_t room = room_for_temporaries(call, run);
    gn_status status = NULL;
    for (int i = first; !status && i < program->buffers; i++) {
        const gn_buffer *buffer = &program->buffer[i];
        gn_memory *memory = &run->memory[i];
        if (use_original(call, run, i)) {
            continue;
        }
        const bool has_room = buffer->role == GN_TEMPORARY && buffer->bytes <= room;
        if (call->device != GN_CPU && (has_room || buffer->role == GN_TABLE)) {
            status = gn_cuda_take_temporary(call, buffer->bytes, buffer->role == GN_TABLE,
                                            &memory->data);
            memory->on_gpu = memory->data != NULL;
            room -= has_room && memory->on_gpu ? buffer->bytes : 0;
        }
        if (!status && has_own_memory(buffer) && !memory->data) {
            memory->data = allocate_on_host(buffer->bytes);
            status = memory->data ? NULL : gn_out_of_host_memory();
        }
    }
    if (!status && call->device != GN_CPU) {
        use_mailbox(call, run);
    }
    call->seconds[GN_STAGE_ALLOCATE] = allocating + gn_clock(call) - since;
    return status;
}

// A number that happens to look unwritten is merely waited for in the slow way.
static bool has_arrived(const char *slot) {
    const gn_bits unwritten = GN_UNWRITTEN * 0x0101010101010101U;
    return atomic_load_explicit((const _Atomic gn_bits *)slot, memory_order_acquire) != unwritten;
}

bool gn_watch_mailbox(const gn_run *run) {
    double deadline = 0;
    bool ok = true;
    for (int i = run->program->arguments; ok && i < run->program->buffers; i++) {
        const gn_buffer *buffer = &run->program->buffer[i];
        if (run->memory[i].host_copy) {
            deadline = deadline > 0 ? deadline : gn_now() + most_watched_seconds;
            ok = buffer->traffic == (double)buffer->touched.end; // one store, and no other access
            while (ok && !has_arrived(run->memory[i].data)) {
                ok = gn_now() < deadline;
            }
        }
    }
    return ok;
}

void gn_temporaries_deliver(gn_call *call, const gn_run *run) {
    for (int i = run->program->arguments; i < run->program->buffers; i++) {
        const gn_memory *memory = &run->memory[i];
        if (memory->host_copy) {
            const int64_t bytes = run->program->buffer[i].touched.end;
            memcpy(memory->host_copy, memory->data, (size_t)bytes);
            call->delivered = true;
        }
    }
}

void gn_temporaries_release(gn_call *call, gn_run *run) {
    const gn_program *program = run->program;
    for (int i = program->buffers - 1; i >= program->arguments; i--) {
        gn_memory *memory = &run->memory[i];
        if (memory->host_copy) {
            *memory = (gn_memory){.data = memory->host_copy};
        }
        const bool is_own = has_own_memory(&program->buffer[i]) && !memory->is_original;
        if (is_own && memory->on_gpu) {
            gn_cuda_release_temporary(call, program->buffer[i].bytes, memory->data);
        } else if (is_own) {
            free(memory->data);
        }
    }
}
