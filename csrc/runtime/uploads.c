#include "runtime/uploads.h"

#include "cuda/backend.h"
#include "runtime/single.h"

enum {
    ALIGNMENT = 256,
    LEAST_WASTE = 1 << 20, // bytes, which take as long as a copy of its own does
};

static const double streamed_passes = 1.5;

bool gn_is_read_often(const gn_buffer *buffer) {
    const double bytes = (double)(buffer->touched.end - buffer->touched.begin);
    return buffer->role == GN_ARGUMENT && buffer->alignment &&
           buffer->demand > fmax(streamed_passes * bytes, bytes + LEAST_WASTE);
}

double gn_crossing_bytes(const gn_buffer *buffer) {
    const double bytes = (double)(buffer->touched.end - buffer->touched.begin);
    return gn_is_read_often(buffer) ? fmin(bytes, buffer->traffic) : buffer->traffic;
}

// The copy's element zero is aligned as a new array's is, so that both have the same kernels.
static int64_t lead_of(const gn_buffer *buffer) {
    return buffer->touched.begin & (ALIGNMENT - 1);
}

static int64_t bytes_of(const gn_buffer *buffer) {
    return lead_of(buffer) + buffer->touched.end - buffer->touched.begin;
}

static gn_status upload(gn_call *call, char *to, char *from, int64_t bytes) {
    const gn_view host = {
        .data = from, .dtype = GN_UINT8, .rank = 1, .shape = {bytes}, .stride = {1}};
    gn_view gpu = host;
    gpu.data = to;
    gpu.on_gpu = true;
    gn_single copy;
    gn_single_begin(&copy, GN_MAP);
    gn_space_from(&copy.command.space, &host);
    gn_single_read(&copy, &host);
    gn_single_write(&copy, &gpu, &gpu);
    gn_status status = gn_program_prepare(&copy.program);
    copy.operands[0].data = from;
    copy.operands[1].data = to;
    copy.operands[1].on_gpu = true;
    gn_begin_progress(call->token, 0, bytes);
    return status ? status : gn_cuda_copy(call, &copy.command.plan, NULL);
}

gn_status gn_uploads_take(gn_call *call, gn_run *run) {
    int64_t room = gn_cuda_spare_bytes(call);
    gn_status status = NULL;
    for (int i = 0; !status && !run->in_place && i < run->program->arguments; i++) {
        const gn_buffer *buffer = &run->program->buffer[i];
        gn_memory *memory = &run->memory[i];
        char *copy = NULL;
        if (!memory->on_gpu && !memory->swapped && gn_is_read_often(buffer) &&
            bytes_of(buffer) <= room) {
            status = gn_cuda_take_temporary(call, bytes_of(buffer), false, &copy);
        }
        if (copy) {
            const gn_extent touched = buffer->touched;
            char *host = memory->data;
            room -= bytes_of(buffer);
            *memory = (gn_memory){.data = copy + lead_of(buffer) - touched.begin,
                                  .on_gpu = true,
                                  .uploaded_from = host};
            status = upload(call, memory->data + touched.begin, host + touched.begin,
                            touched.end - touched.begin);
        }
    }
    return status;
}

void gn_uploads_release(gn_call *call, gn_run *run) {
    for (int i = run->program->arguments - 1; i >= 0; i--) {
        const gn_buffer *buffer = &run->program->buffer[i];
        gn_memory *memory = &run->memory[i];
        if (memory->uploaded_from) {
            gn_cuda_release_temporary(call, bytes_of(buffer),
                                      memory->data + buffer->touched.begin - lead_of(buffer));
            *memory = (gn_memory){.data = memory->uploaded_from};
        }
    }
}
