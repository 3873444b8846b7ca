#include "trace/pending.h"

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/options.h"
#include "trace/value.h"

// As in a stencil, which reads and writes a float64 for every six operations or so.
static const double bytes_per_element = 2.5;
static const double operations_per_weight = 3.5;
// Between that of a sum and those of a scan and a scatter.
static const double operand_weight = 2;
static const double seconds_per_node = 100e-6;
static const double most_queued_seconds = 0.05;

static void tally_weight(gntr_tally *tally, double weight, gn_dtype dtype) {
    weight *= gn_is_complex(dtype) ? 4 : 1;
    tally->weight += weight;
    tally->float64_weight += dtype == GN_FLOAT64 || dtype == GN_COMPLEX128 ? weight : 0;
}

bool gntr_tally_operation(gntr_trace *trace, int operation, gn_dtype dtype, double elements) {
    PyObject *table = gnpy_hook(GNPY_WEIGHTS);
    if (table && (size_t)operation >= (size_t)PyBytes_GET_SIZE(table) / 2) {
        table = PyErr_Format(PyExc_ValueError, "there is no such operation");
    }
    if (table) {
        const uint8_t *weights = (uint8_t *)PyBytes_AS_STRING(table) + 2 * (size_t)operation;
        gntr_tally_work(trace, elements);
        tally_weight(&trace->tally, elements * weights[0], dtype);
        trace->tally.scalar_weight += elements * weights[1];
    }
    return table != NULL;
}

void gntr_tally_operand(gntr_trace *trace, const gn_view *operand) {
    const double elements = (double)gn_view_size(operand);
    trace->tally.work += elements;
    trace->tally.largest = fmax(trace->tally.largest, elements);
    tally_weight(&trace->tally, operand_weight * elements, operand->dtype);
}

double gntr_seconds_of(const gntr_trace *trace, const gn_cost *cost) {
    if (trace->last_device >= 0 && !trace->has_left_gpu) {
        return gn_kernel_seconds(cost, gn_cuda_gpu_info(trace->last_device)->figures);
    }
    gn_call call;
    PyObject *recorder = NULL;
    const bool is_known = gnpy_call_begin(&call, &recorder);
    Py_XDECREF(recorder);
    PyErr_Clear();
    const gn_cpu_figures cpu = {is_known ? call.options.cpu_threads : 1, gn_simd_vector_bytes()};
    return gn_cpu_seconds(cost, cpu);
}

double gntr_running_seconds(const gntr_trace *trace) {
    const gntr_tally *tally = &trace->tally;
    const gn_cost cost = {.bytes = bytes_per_element * tally->work,
                          .operations = operations_per_weight * tally->weight,
                          .float64_operations = operations_per_weight * tally->float64_weight,
                          .scalar_operations = tally->scalar_weight,
                          .serial_steps = 1,
                          .dtype = GN_FLOAT64};
    return gntr_seconds_of(trace, &cost);
}

double gntr_scheduling_seconds(const gntr_trace *trace) {
    return (double)gntr_lowered_nodes(trace) * seconds_per_node;
}

// Looking through the caller's objects is slow, so it is done once for each brief span of work, and
// not again after it has found something.
int gntr_is_seen(gntr_trace *trace, double seconds) {
    if (trace->has_left_values || seconds < trace->tally.unseen_seconds + gntr_brief_seconds) {
        return trace->has_left_values;
    }
    for (const gntr_value *root = trace->pending; root; root = root->memory.next) {
        if (root->memory.store && root->memory.store->home) {
            return true;
        }
    }
    trace->tally.unseen_seconds = seconds;
    PyObject *left = trace->left_behind ? PyObject_CallNoArgs(trace->left_behind) : NULL;
    trace->has_left_values = left && PyObject_IsTrue(left) > 0;
    Py_XDECREF(left);
    return PyErr_Occurred() ? -1 : trace->has_left_values;
}

bool gntr_wait_for_gpu(gntr_trace *trace) {
    trace->queued_seconds = 0;
    if (trace->running_on < 0) {
        return true;
    }
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_wait_for_allocations(trace->running_on);
    PyEval_RestoreThread(python);
    return gnpy_succeeded(status);
}

bool gntr_make_room(gntr_trace *trace, double seconds) {
    const bool ok = trace->queued_seconds < most_queued_seconds || gntr_wait_for_gpu(trace);
    trace->queued_seconds += seconds;
    return ok;
}
