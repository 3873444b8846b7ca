#include "session/estimate.h"

#include "session/escapes.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/errors.h"
#include "python/options.h"
#include "session/aliases.h"
#include "python/interrupts.h"

// As in a stencil, which reads and writes a float64 for every six operations or so.
static const double bytes_per_element = 2.5;
static const double operations_per_weight = 3.5;
static const double seconds_per_node = 100e-6;
static const double most_queued_seconds = 0.05;

double gntr_seconds_of(const gntr_trace *trace, const gn_cost *cost) {
    if (trace->session.last_device >= 0 && !trace->session.has_left_gpu) {
        return gn_kernel_seconds(cost, gn_cuda_gpu_info(trace->session.last_device)->figures);
    }
    gn_call call;
    const bool is_known = gnpy_call_begin(&call, NULL);
    gnpy_ignore_failure();
    const gn_cpu_figures cpu = {is_known ? call.options.cpu_threads : 1, gn_simd_vector_bytes()};
    return gn_cpu_seconds(cost, cpu);
}

double gntr_running_seconds(const gntr_trace *trace) {
    const gntr_tally *tally = &trace->record.tally;
    const gn_cost cost = {.bytes = bytes_per_element * tally->work,
                          .operations = operations_per_weight * tally->weight,
                          .float64_operations = operations_per_weight * tally->float64_weight,
                          .scalar_operations = tally->scalar_weight,
                          .serial_steps = 1,
                          .dtype = GN_FLOAT64};
    return gntr_seconds_of(trace, &cost);
}

double gntr_scheduling_seconds(const gntr_trace *trace) {
    return (double)gntr_lowered_nodes(&trace->record) * seconds_per_node;
}

// Sweeping is slow, so it is done once for each brief span of work.
bool gntr_is_seen(gntr_trace *trace, double seconds) {
    if (seconds < trace->record.tally.unseen_seconds + gntr_brief_seconds) {
        return false;
    }
    gntr_sweep(trace);
    for (const gntr_value *root = trace->session.pending; root; root = root->memory.next) {
        if (root->memory.store && root->memory.store->home) {
            return true;
        }
    }
    trace->record.tally.unseen_seconds = seconds;
    return gntr_has_escaped_work(trace);
}

bool gntr_wait_for_gpu(gntr_trace *trace) {
    trace->session.queued_seconds = 0;
    if (trace->session.running_on < 0) {
        return true;
    }
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_wait_for_allocations(trace->session.running_on);
    PyEval_RestoreThread(python);
    return gnpy_succeeded(status);
}

bool gntr_make_room(gntr_trace *trace, double seconds) {
    const bool ok = trace->session.queued_seconds < most_queued_seconds || gntr_wait_for_gpu(trace);
    trace->session.queued_seconds += seconds;
    return ok;
}
