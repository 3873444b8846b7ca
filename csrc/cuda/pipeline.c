#include "cuda/pipeline.h"

#include "core/gather.h"
#include "core/pool.h"
#include "cuda/memory.h"
#include "cuda/timeline.h"

#include <assert.h>

enum {
    MAX_OPERANDS = GN_MAX_INPUTS + GN_MAX_OUTPUTS,
    ALIGNMENT = 256,
    UPLOADING_TRANSFER_STREAMS = 12,
    MIN_SLOT_BYTES = 512 << 10, // below this, a piece's driver calls cost more than its bytes
    // Kernels write a result this small straight to pinned memory, which saves a copy's latency.
    MAPPED_OUTPUT_BYTES = 1024,
    // A piece keeps this many sequences, and this much of each, for as long as it can: operands
    // that are broadcast over the one or the other are sent again with every piece.
    KEEP_OUTER = 16,
    KEEP_REDUCED = 256,
};

static const double most_queued_seconds = 10e-3;
static const double most_polled_seconds = 40e-6;
// A result that happens to be this is merely waited for in the slow way.
static const uint64_t unwritten = 0xa5c3a5c3a5c3a5c3;

// Where a piece's host operands lie in a slot: the inputs, then the outputs. It is too large to
// zero or copy for every call.
typedef struct {
    int64_t input_bytes;
    int64_t bytes;
    int64_t offset[MAX_OPERANDS];
    int64_t stride[MAX_OPERANDS][GN_GROUPS];
} slot_layout;

gn_pipeline gn_pipeline_over(const gn_call *call, const gn_plan *plan) {
    return (gn_pipeline){.gpu = gn_gpu_at(call->device),
                         .box = plan->whole,
                         .inputs = plan->inputs,
                         .outputs = plan->outputs,
                         .input = plan->input,
                         .output = plan->output,
                         .streams = 1};
}

static const gn_operand *operand_of(const gn_pipeline *pipeline, int i) {
    return i < pipeline->inputs ? &pipeline->input[i] : &pipeline->output[i - pipeline->inputs];
}

static bool is_staged(const gn_pipeline *pipeline, int i) {
    return !operand_of(pipeline, i)->on_gpu && (i < pipeline->inputs || !pipeline->skip_outputs);
}

// Returns the slot's bytes.
static int64_t lay_out_slot(const gn_pipeline *pipeline, const int64_t count[GN_GROUPS],
                            slot_layout *layout) {
    const int64_t results[GN_GROUPS] = {
        count[GN_OUTER], pipeline->keeps_reduced ? count[GN_REDUCED] : 1, count[GN_INNER]};
    layout->bytes = 0;
    layout->input_bytes = 0;
    for (int i = 0; i < pipeline->inputs + pipeline->outputs; i++) {
        layout->offset[i] = 0;
        memset(layout->stride[i], 0, sizeof layout->stride[i]);
        if (is_staged(pipeline, i)) {
            layout->offset[i] = gn_round_up(layout->bytes, ALIGNMENT);
            layout->bytes =
                layout->offset[i] + gn_packed_strides(operand_of(pipeline, i),
                                                      i < pipeline->inputs ? count : results, true,
                                                      layout->stride[i]);
            layout->input_bytes = i < pipeline->inputs ? layout->bytes : layout->input_bytes;
        }
    }
    return layout->bytes;
}

// Halves one side of the piece until the piece fits or the side is down to `floor`.
static void shrink(gn_pipeline *pipeline, int group, int64_t floor, int64_t capacity) {
    bool helps = false;
    for (int i = 0; i < pipeline->inputs + pipeline->outputs; i++) {
        helps = helps || (is_staged(pipeline, i) && operand_of(pipeline, i)->walk[group].rank > 0);
    }
    int64_t *side = &pipeline->piece[group];
    slot_layout layout;
    while (helps && *side > floor && lay_out_slot(pipeline, pipeline->piece, &layout) > capacity) {
        *side = gn_max(gn_ceil_pow2(*side) / 2, floor);
    }
}

void gn_pipeline_cut(gn_pipeline *pipeline, int64_t leaf) {
    memcpy(pipeline->piece, pipeline->box.count, sizeof pipeline->piece);
    slot_layout whole;
    const int64_t total = lay_out_slot(pipeline, pipeline->piece, &whole);
    if (total == 0) {
        return;
    }
    // The rest is left to a reduction's partial states. A plain copy takes no workspace.
    const int64_t budget = pipeline->launch ? gn_workspace_left(pipeline->gpu) / 2 : INT64_MAX;
    const int64_t affordable = gn_min(budget, total) / ((int64_t)GN_SLOTS * MIN_SLOT_BYTES);
    // Downloads, and kernels that read a slot in place, are faster while all slots stay in the
    // last-level cache. Uploads gain more from fewer driver calls, and the last threads would only
    // compete for memory.
    const bool downloads = total - whole.input_bytes > total / 8;
    const int64_t threads =
        gn_min(pipeline->gpu->call->options.cpu_threads,
               downloads ? GN_MAX_TRANSFER_STREAMS : UPLOADING_TRANSFER_STREAMS);
    pipeline->streams = (int)gn_max(gn_min(threads, affordable), 1);
    const int64_t slots = (int64_t)pipeline->streams * GN_SLOTS;
    const int64_t most = downloads || pipeline->reads_once ? GN_SLOT_BYTES / 2 : GN_SLOT_BYTES;
    const int64_t share = gn_min(gn_max(total / slots, MIN_SLOT_BYTES), most);
    const int64_t capacity = gn_min(share, budget / slots);
    shrink(pipeline, GN_OUTER, KEEP_OUTER, capacity);
    shrink(pipeline, GN_REDUCED, gn_max(leaf, KEEP_REDUCED), capacity);
    shrink(pipeline, GN_OUTER, 1, capacity);
    shrink(pipeline, GN_INNER, GN_MAX_LANES, capacity);
    shrink(pipeline, GN_REDUCED, leaf, capacity);
    shrink(pipeline, GN_INNER, GN_PACK, capacity);
}

typedef struct {
    const gn_pipeline *pipeline;
    int slots;          // for each transfer stream
    int64_t slot_bytes; // on the device
    bool mapped_outputs;
    bool mapped_inputs;   // the kernel pulls them over the link itself, out of the host's cache
    gn_workspace mirrors; // the slots' device halves
} pipeline_run;

typedef struct {
    bool in_flight;
    gn_box piece;
    slot_layout layout;
    char *pinned;
    char *mirror;
} slot;

static gn_status upload(const pipeline_run *run, gn_transfer_stream *transfer, const slot *s) {
    const gn_pipeline *pipeline = run->pipeline;
    if (s->layout.input_bytes == 0) {
        return NULL;
    }
    for (int i = 0; i < pipeline->inputs; i++) {
        if (is_staged(pipeline, i)) {
            (run->mapped_inputs ? gn_gather : gn_gather_past_cache)(&pipeline->input[i], &s->piece,
                                                                    s->pinned + s->layout.offset[i],
                                                                    s->layout.stride[i]);
        }
    }
    const char *target = pipeline->launch ? s->mirror : gn_operand_at(pipeline->output, &s->piece);
    pipeline->gpu->call->uploaded += s->layout.input_bytes;
    gn_status status = gn_timeline_mark(pipeline->gpu, transfer, GN_STAGE_UPLOAD);
    if (status || run->mapped_inputs) {
        return status;
    }
    return gn_check(gn_driver.cuMemcpyHtoDAsync((CUdeviceptr)target, s->pinned,
                                                (size_t)s->layout.input_bytes, transfer->stream),
                    "uploading");
}

static gn_status compute(const pipeline_run *run, gn_transfer_stream *transfer, const slot *s) {
    const gn_pipeline *pipeline = run->pipeline;
    if (!pipeline->launch) {
        gn_advance(pipeline->gpu->call->token, gn_box_size(&s->piece));
        return NULL;
    }
    const int count = pipeline->inputs + pipeline->outputs;
    assert(count > 0);
    gn_words operands[count];
    for (int i = 0; i < count; i++) {
        if (operand_of(pipeline, i)->on_gpu) {
            gn_bind_resident(operand_of(pipeline, i), &s->piece, &operands[i]);
        } else {
            const bool mapped = i < pipeline->inputs ? run->mapped_inputs : run->mapped_outputs;
            const char *home = mapped ? s->pinned : s->mirror;
            gn_bind_staged(home ? home + s->layout.offset[i] : NULL, s->layout.stride[i],
                           &operands[i]);
        }
    }
    gn_status status =
        run->mapped_inputs ? NULL : gn_timeline_mark(pipeline->gpu, transfer, GN_STAGE_KERNEL);
    return status ? status : pipeline->launch(pipeline, &s->piece, operands, transfer->stream);
}

static gn_status download(const pipeline_run *run, gn_transfer_stream *transfer, const slot *s) {
    const gn_pipeline *pipeline = run->pipeline;
    if (s->layout.bytes == s->layout.input_bytes || run->mapped_outputs) {
        return NULL;
    }
    const int64_t begin = s->layout.offset[pipeline->inputs];
    const char *source =
        pipeline->launch ? s->mirror + begin : gn_operand_at(pipeline->input, &s->piece);
    pipeline->gpu->call->downloaded += s->layout.bytes - begin;
    gn_status status = gn_timeline_mark(pipeline->gpu, transfer, GN_STAGE_DOWNLOAD);
    if (status) {
        return status;
    }
    return gn_check(gn_driver.cuMemcpyDtoHAsync(s->pinned + begin, (CUdeviceptr)source,
                                                (size_t)(s->layout.bytes - begin),
                                                transfer->stream),
                    "downloading");
}

static void assign(const gn_pipeline *pipeline, slot *s, int64_t index) {
    s->piece = gn_box_piece(&pipeline->box, pipeline->piece, index);
    lay_out_slot(pipeline, s->piece.count, &s->layout);
    s->in_flight = true;
}

static gn_status send(const pipeline_run *run, gn_transfer_stream *transfer, slot *s,
                      int64_t index) {
    const gn_pipeline *pipeline = run->pipeline;
    assign(pipeline, s, index);
    gn_status status = upload(run, transfer, s);
    status = status ? status : compute(run, transfer, s);
    status = status ? status : download(run, transfer, s);
    return status ? status : gn_timeline_mark(pipeline->gpu, transfer, GN_IDLE);
}

// The slot's work must have finished.
static void receive(const gn_pipeline *pipeline, slot *s) {
    gn_box results = s->piece;
    results.count[GN_REDUCED] = pipeline->keeps_reduced ? results.count[GN_REDUCED] : 1;
    for (int i = pipeline->inputs; s->in_flight && i < pipeline->inputs + pipeline->outputs; i++) {
        if (is_staged(pipeline, i)) {
            pipeline->gpu->call->delivered = true;
            gn_scatter(operand_of(pipeline, i), &results, s->pinned + s->layout.offset[i],
                       s->layout.stride[i]);
        }
    }
    s->in_flight = false;
}

// Marks the end of the other slot's work, then waits for this slot's.
static gn_status reclaim(const gn_pipeline *pipeline, gn_transfer_stream *transfer, slot *slots,
                         int which) {
    CUresult code = CUDA_SUCCESS;
    if (slots[1 - which].in_flight) {
        code = gn_driver.cuEventRecord(transfer->done[1 - which], transfer->stream);
    }
    if (!code && slots[which].in_flight) {
        code = gn_driver.cuEventSynchronize(transfer->done[which]);
    }
    if (!code) {
        receive(pipeline, &slots[which]);
    }
    return gn_check(code, "running a kernel");
}

static gn_status transfer_pieces(void *context, gn_tasks *tasks, int seat) {
    const pipeline_run *run = context;
    const gn_pipeline *pipeline = run->pipeline;
    gn_transfer_stream *transfer = &pipeline->gpu->transfer[seat];
    gn_status status = seat == 0 ? NULL : gn_gpu_enter(pipeline->gpu);
    if (status) {
        return status;
    }
    slot slots[GN_SLOTS] = {{.in_flight = false}, {.in_flight = false}};
    for (int i = 0; i < run->slots; i++) {
        slots[i].pinned = transfer->pinned[i];
        if (run->mirrors.address) {
            slots[i].mirror = run->mirrors.address + (seat * run->slots + i) * run->slot_bytes;
        }
    }
    int which = 0;
    for (gn_claim claim = {0, 0}; !status && gn_next_task(tasks, &claim); which = 1 - which) {
        status = reclaim(pipeline, transfer, slots, which);
        status = status ? status : send(run, transfer, &slots[which], claim.task);
    }
    if (!status && slots[which].in_flight) {
        status = reclaim(pipeline, transfer, slots, which);
    }
    // Also after a failure: the slots must not be reused while a copy may still touch them.
    const CUresult code = gn_driver.cuStreamSynchronize(transfer->stream);
    status = gn_first_failure(status, gn_check(code, "running a kernel"));
    if (!status) {
        receive(pipeline, &slots[1 - which]);
    }
    if (seat != 0) {
        gn_gpu_leave();
    }
    return status;
}

// The stream is drained now and then, so that a call that is stopped has little left to wait for.
static gn_status run_resident(const gn_pipeline *pipeline, int64_t pieces) {
    gn_gpu *gpu = pipeline->gpu;
    const pipeline_run run = {.pipeline = pipeline};
    slot none;
    none.pinned = NULL;
    none.mirror = NULL;
    gn_status status = NULL;
    for (int64_t piece = 0; !status && piece < pieces; piece++) {
        gpu->stream_busy = true;
        assign(pipeline, &none, piece);
        status = compute(&run, &gpu->transfer[0], &none);
        status = status ? status : gn_timeline_mark(gpu, &gpu->transfer[0], GN_IDLE);
        gpu->queued_seconds += gn_expected_seconds(gpu->call->token, gn_box_size(&none.piece));
        if (!status && gpu->call->token && gpu->queued_seconds > most_queued_seconds) {
            status = gn_gpu_drain(gpu);
        }
    }
    return status;
}

// A narrower result would too often equal `unwritten`.
static bool can_poll(const gn_pipeline *pipeline, const slot_layout *layout) {
    return pipeline->ends_in_one_store && layout->input_bytes == 0 && layout->bytes >= 4 &&
           !pipeline->gpu->call->profiling;
}

// The host sees a store to pinned memory some microseconds before the driver sees the kernel end.
static gn_status run_polled(const pipeline_run *run) {
    gn_transfer_stream *transfer = &run->pipeline->gpu->transfer[0];
    slot only;
    only.pinned = transfer->pinned[0];
    only.mirror = NULL;
    _Atomic uint64_t *result = (_Atomic uint64_t *)only.pinned;
    atomic_store_explicit(result, unwritten, memory_order_release);
    gn_status status = send(run, transfer, &only, 0);
    const double deadline = gn_now() + most_polled_seconds;
    bool written = false;
    while (!status && !written && gn_now() < deadline) {
        written = *result != unwritten;
    }
    status = status || written ? status : gn_gpu_drain(run->pipeline->gpu);
    if (!status) {
        run->pipeline->gpu->stream_busy = false;
        receive(run->pipeline, &only);
    }
    return status;
}

gn_status gn_pipeline_run(const gn_pipeline *pipeline) {
    gn_gpu *gpu = pipeline->gpu;
    if (gpu->rehearses) {
        return NULL;
    }
    slot_layout largest;
    lay_out_slot(pipeline, pipeline->piece, &largest);
    const int64_t pieces = gn_box_pieces(&pipeline->box, pipeline->piece);
    if (largest.bytes == 0) {
        return run_resident(pipeline, pieces);
    }

    pipeline_run run = {.pipeline = pipeline};
    gpu->stream_busy = true;
    int streams = (int)gn_min(pipeline->streams, pieces);
    run.slots = (int)gn_min(GN_SLOTS, pieces);
    run.mapped_outputs =
        pipeline->launch && largest.bytes - largest.input_bytes <= MAPPED_OUTPUT_BYTES;
    run.mapped_inputs = pipeline->reads_once && pieces > 1;
    run.slot_bytes =
        gn_round_up(run.mapped_outputs ? largest.input_bytes : largest.bytes, ALIGNMENT);
    gn_status status = gn_transfer_streams_prepare(gpu, streams, run.slots);
    if (status && status->kind == GN_ERROR_DEVICE_MEMORY && streams > 1) {
        gn_status_free(status);
        streams = 1;
        status = gn_transfer_streams_prepare(gpu, streams, run.slots);
    }
    if (!status && can_poll(pipeline, &largest)) {
        return run_polled(&run);
    }
    if (!status && pipeline->launch && !(run.mapped_inputs && run.mapped_outputs) &&
        run.slot_bytes > 0) {
        status = gn_workspace_take(gpu, run.slot_bytes * run.slots * streams, &run.mirrors);
    }
    if (!status && streams > 1) {
        status = gn_gpu_drain(gpu); // the other streams are not ordered after this one
    }
    if (!status) {
        status = gn_pool_run(streams, gpu->call->token, pieces, transfer_pieces, &run);
        gpu->stream_busy = false;
    }
    gn_workspace_release(gpu, &run.mirrors);
    return status;
}
