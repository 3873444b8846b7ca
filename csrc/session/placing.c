#include "session/placing.h"

#include "cpu/backend.h"
#include "python/devices.h"
#include "python/options.h"
#include "python/placement.h"

// About the least that a GPU's kernel takes to compile.
static const double compile_seconds = 0.25;
// The host's wait for a number costs about this many launches.
static const double launches_per_wait = 4;

// What would cross the link is counted wherever the call runs, so that the choice does not swing.
void gntr_count_work(const gntr_launch *now, double times) {
    const gn_program *program = now->program;
    gn_cost *seen = &now->trace->session.seen;
    seen->bytes += times * program->cost.bytes;
    seen->local_bytes += times * program->cost.bytes;
    seen->operations += times * program->cost.operations;
    seen->float64_operations += times * program->cost.float64_operations;
    seen->scalar_operations += times * program->cost.scalar_operations;
    seen->serial_steps = 1;
    seen->dtype = program->cost.dtype;
    seen->compile_seconds = program->cost.compile_seconds;
    seen->longest_compile_seconds = program->cost.longest_compile_seconds;
    const bool is_awaited = memchr(now->for_host, 1, program->results);
    seen->launches += times * (program->launches + launches_per_wait * is_awaited);
    for (int i = 0; i < program->arguments; i++) {
        gntr_store *store = gntr_store_at(now->inputs, i);
        if (gn_is_used(&program->buffer[i]) && !store->has_crossed) {
            seen->local_bytes -= (double)gn_view_bytes(&store->frame);
            store->has_crossed = true;
        }
    }
    for (int i = 0; i < program->results; i++) {
        gntr_store_at(now->outputs, i)->has_crossed = true;
        seen->local_bytes -= now->is_last ? program->buffer[program->arguments + i].traffic : 0;
    }
}

static bool place(gntr_trace *trace, int64_t whole_bytes, gn_call *call) {
    gntr_session *session = &trace->session;
    const gnpy_placement placement = {.name = PyUnicode_AsUTF8(trace->record.name),
                                      .device = session->device,
                                      .resident_on = session->resident_on,
                                      .whole_bytes = whole_bytes,
                                      .credit = &session->credit};
    if (session->has_left_gpu) {
        call->device = GN_CPU;
        call->optional_gpu = false;
        call->reason = "the GPU was full or lost";
        return true;
    }
    return placement.name && gnpy_place(&placement, &session->seen, call);
}

int gntr_is_auto(const gntr_trace *trace) {
    gn_call call;
    const bool ok = gnpy_call_begin(&call, NULL) &&
                    gnpy_parse_device(trace->session.device, &call.options.device);
    return ok ? call.options.device == GN_AUTO && trace->session.resident_on == GN_AUTO : -1;
}

bool gntr_choose_device(gntr_trace *trace, int64_t whole_bytes, gn_call *call) {
    return gnpy_call_begin(call, NULL) && place(trace, whole_bytes, call);
}

// Whether the CPU would be done, copies included, before a GPU had the kernels.
static bool beats_compiler(const gntr_launch *now) {
    const gn_cpu_figures cpu = {now->execution.call.options.cpu_threads, gn_simd_vector_bytes()};
    gn_cost copies = {.bytes = 0};
    for (int i = 0; i < now->program->arguments; i++) {
        const gntr_store *store = gntr_store_at(now->inputs, i);
        copies.bytes += store->copy[GNTR_HOST] ? 0 : 2 * (double)gn_view_bytes(&store->frame);
    }
    return now->program->gpu == GN_CPU && gn_cpu_seconds(&now->program->cost, cpu) +
                                                  gn_transfer_seconds(&copies, cpu, gn_usual_gpu) <
                                              compile_seconds;
}

// Some segments come only once: the steps that are left after Ctrl-C, which end in the middle of a
// round, and those that follow a script's long loop.
bool gntr_launch_place(gntr_launch *now) {
    gn_call *call = &now->execution.call;
    const gntr_session *session = &now->trace->session;
    if (session->is_interrupted && beats_compiler(now)) {
        call->device = GN_CPU;
        call->reason = "the call was interrupted";
        now->is_placed = true;
        return true;
    }
    now->is_placed = place(now->trace, now->program->whole_bytes, call);
    if (now->is_placed && call->optional_gpu && !now->program->was_launched &&
        !gnpy_will_come_again(&session->credit) && beats_compiler(now)) {
        call->device = GN_CPU;
        call->optional_gpu = false;
        call->reason = "the CPU is done before its kernels would be compiled";
    }
    now->program->was_launched |= now->trace->mode != GNTR_EXPLAIN;
    return now->is_placed;
}
