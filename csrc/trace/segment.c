#include "trace/segment.h"

#include "cuda/backend.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/options.h"
#include "trace/ahead.h"
#include "trace/backlog.h"
#include "trace/carry.h"
#include "trace/fingerprint.h"
#include "trace/launch.h"
#include "trace/number.h"
#include "trace/rounds.h"
#include "trace/submit.h"

// Elements of operations that take about a tenth of a second.
static const double brief_work_per_thread = 1e8;
static const double brief_work_on_gpu = 1e11;
// A long segment can be interrupted, so it leaves intact any array that is cheap to copy.
static const double work_per_copied_element = 32;

typedef struct {
    gntr_trace *trace;
    gntr_value *needed;
    bool is_last;
    bool is_long;
    gntr_carry carry;
    PyObject *roots;    // those that get a store
    PyObject *outputs;  // a store for each result
    PyObject *for_host; // a bytearray that says which of them the host will want
} segment;

static bool takes_long(const gntr_trace *trace) {
    gn_call call;
    PyObject *recorder = NULL;
    const bool known = gnpy_call_begin(&call, &recorder);
    Py_XDECREF(recorder);
    PyErr_Clear();
    const double on_cpu = brief_work_per_thread * (known ? call.options.cpu_threads : 1);
    return trace->tally.work > (trace->last_device >= 0 ? brief_work_on_gpu : on_cpu);
}

static bool can_overwrite(const segment *now, const gntr_store *store, const gn_view *layout) {
    const gn_view *frame = &store->frame;
    bool fits = frame->rank == layout->rank && !frame->swapped &&
                (store->is_repacked || !store->has_gaps) &&
                (store->home || store->is_borrowed || store->segment == now->trace->segment) &&
                (intptr_t)frame->data % gn_dtype_size(frame->dtype) == 0;
    for (int axis = 0; fits && axis < frame->rank; axis++) {
        fits = frame->shape[axis] == layout->shape[axis] &&
               (frame->shape[axis] == 1 || frame->stride[axis] == layout->stride[axis]);
    }
    return fits && !(now->is_long && now->trace->tally.work >
                                         work_per_copied_element * (double)gn_view_size(frame));
}

// `old` is the store that has held it so far; or NULL.
static bool add_result(segment *now, int64_t node, const gn_axis_order *order, gntr_store *old,
                       gntr_store *store, bool is_for_host) {
    gntr_trace *trace = now->trace;
    gn_view layout;
    gntr_describe_node(trace, node, &layout);
    gn_view_pack(&layout, order);
    int64_t detail = is_for_host && layout.rank == 0 ? GNTR_NEW : GNTR_KEPT;
    if (old && layout.rank > 0 && can_overwrite(now, old, &layout)) {
        if (!gntr_enlist(trace, old)) {
            return false;
        }
        detail = GNTR_OVERWRITING + old->source;
    }
    gntr_node result;
    gntr_node_begin(&result, GNTR_RESULT, &layout, 1, detail);
    gntr_node_add(&result, node);
    for (int axis = 0; axis < layout.rank; axis++) {
        gntr_node_add(&result, layout.stride[axis]);
    }
    const Py_ssize_t count = PyList_GET_SIZE(now->outputs);
    if (gntr_append(&trace->nodes, &result, result.head.length) < 0 ||
        PyList_Append(now->outputs, (PyObject *)store) < 0 ||
        PyByteArray_Resize(now->for_host, count + 1) < 0) {
        return false;
    }
    PyByteArray_AS_STRING(now->for_host)[count] = (char)is_for_host;
    store->is_symbolic = (store->is_symbolic && store->home) || gntr_is_symbolic(&now->carry, node);
    return true;
}

static bool add_results(segment *now) {
    const bool ends_on_host = now->is_last && now->trace->resident_on < 0;
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(now->roots); i++) {
        gntr_value *root = (gntr_value *)PyList_GET_ITEM(now->roots, i);
        gntr_memory *memory = &root->memory;
        gntr_store *old = memory->store;
        memory->store = old ? old : gntr_store_new();
        ok = memory->store && add_result(now, memory->node, &memory->order, old, memory->store,
                                         (root == now->needed && now->trace->token) ||
                                             ends_on_host || (now->is_last && root->is_scalar));
    }
    for (int i = 0; ok && i < now->carry.sources; i++) {
        const gntr_source *source = &now->carry.source[i];
        gn_axis_order order;
        gntr_parse_order(Py_None, gntr_head_of(now->trace, source->node).rank, &order);
        ok = add_result(now, source->node, &order, NULL, source->store, false);
    }
    return ok;
}

static PyObject *key_of(segment *now) {
    gntr_trace *trace = now->trace;
    const int64_t used = trace->nodes.used;
    PyObject *key = add_results(now) ? gntr_key_of_record(trace) : NULL;
    trace->nodes.used = used;
    return key;
}

static bool launch(const segment *now, PyObject *program) {
    gntr_trace *trace = now->trace;
    const gntr_table *numbers = &trace->numbers;
    PyObject *step = Py_BuildValue(
        "ONNy#y#O", program, PyList_AsTuple(trace->stores), PyList_AsTuple(now->outputs),
        numbers->words ? (const char *)numbers->words : "",
        numbers->used * (Py_ssize_t)sizeof(int64_t), PyByteArray_AS_STRING(now->for_host),
        PyByteArray_GET_SIZE(now->for_host), now->is_last ? Py_True : Py_False);
    bool ok = step != NULL;
    if (ok && trace->observer) {
        for (Py_ssize_t i = 0; i < PyList_GET_SIZE(now->outputs); i++) {
            ((gntr_store *)PyList_GET_ITEM(now->outputs, i))->awaited++;
        }
        ok = gnpy_went_well(PyObject_CallMethod(trace->observer, "take", "OO", trace, step));
    } else if (ok) {
        ok = gntr_launch_in_turn(trace, step, !now->needed && !now->is_last);
    }
    if (ok) {
        gntr_set_frames(program, PySequence_Fast_ITEMS(now->outputs));
    }
    Py_XDECREF(step);
    return ok;
}

// Each array goes back to what its store holds, which is how it stood when the segment began.
static void drop_pending(gntr_trace *trace) {
    while (trace->pending) {
        gntr_settle(trace->pending);
    }
}

// The user's code may catch the exception, but nothing can be computed after it.
static void remember_failure(gntr_trace *trace) {
    PyObject *type = NULL;
    PyObject *error = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    drop_pending(trace);
    Py_XSETREF(trace->failure, Py_BuildValue("ON", type, PyObject_GetAttrString(error, "args")));
    PyErr_Restore(type, error, traceback);
}

static bool check_unchanged(gntr_trace *trace) {
    return gntr_check_watched(trace) &&
           (!trace->captured ||
            gnpy_went_well(PyObject_CallMethod(trace->captured, "let_go", NULL)));
}

static bool run(segment *now) {
    gntr_trace *trace = now->trace;
    if (!gntr_plan_carry(&now->carry, now->needed, now->roots)) {
        return false;
    }
    PyObject *key = NULL;
    bool ok = true;
    if (PyList_GET_SIZE(now->roots) || now->carry.sources || trace->tally.checks) {
        key = key_of(now);
        PyObject *finder = key ? gnpy_hook(GNPY_PROGRAM) : NULL;
        PyObject *program = finder ? PyObject_Call(finder, key, NULL) : NULL;
        if (!program) {
            Py_XDECREF(key);
            return false;
        }
        ok = check_unchanged(trace) && launch(now, program);
        Py_DECREF(program);
    }
    if (!ok) {
        Py_XDECREF(key);
        remember_failure(trace);
        return false;
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(now->roots); i++) {
        gntr_settle((gntr_value *)PyList_GET_ITEM(now->roots, i));
    }
    ok = !key || !trace->token || gntr_note_segment(trace, PyTuple_GET_ITEM(key, 0), now->needed);
    Py_XDECREF(key);
    if (!gntr_begin_segment(&now->carry)) {
        remember_failure(trace);
        return false;
    }
    return ok;
}

static bool raise_failure(const gntr_trace *trace) {
    PyErr_SetObject(PyTuple_GET_ITEM(trace->failure, 0), PyTuple_GET_ITEM(trace->failure, 1));
    return false;
}

bool gntr_flush(gntr_trace *trace, gntr_value *needed, bool is_last) {
    if (trace->failure) {
        return raise_failure(trace);
    }
    if (trace->is_busy) {
        return gntr_raise_escaped();
    }
    segment now = {.trace = trace,
                   .needed = needed,
                   .is_last = is_last,
                   .is_long = takes_long(trace),
                   .carry = {.trace = trace},
                   .roots = PyList_New(0),
                   .outputs = PyList_New(0),
                   .for_host = PyByteArray_FromStringAndSize("", 0)};
    trace->is_busy = true;
    trace->is_plain = false;
    const bool ok = now.roots && now.outputs && now.for_host && run(&now);
    trace->is_busy = false;
    gntr_carry_free(&now.carry);
    Py_XDECREF(now.roots);
    Py_XDECREF(now.outputs);
    Py_XDECREF(now.for_host);
    return ok;
}

bool gntr_catch_up(gntr_trace *trace) {
    if (trace->failure) {
        return raise_failure(trace);
    }
    const bool ok =
        gntr_work_off(trace) &&
        (!trace->observer ||
         gnpy_went_well(PyObject_CallMethod(trace->observer, "catch_up", "(O)", trace)));
    if (!ok) {
        remember_failure(trace);
    }
    return ok;
}

bool gntr_write_back(gntr_trace *trace, gntr_store *store) {
    const bool was_busy = trace->is_busy;
    trace->is_busy = true;
    const bool ok = gntr_store_write_back(store);
    trace->is_busy = was_busy;
    return ok;
}

static bool bring_home(gntr_trace *trace) {
    bool ok = true;
    for (Py_ssize_t i = 0; ok && trace->homes && i < PyList_GET_SIZE(trace->homes); i++) {
        ok = gntr_write_back(trace, (gntr_store *)PyList_GET_ITEM(trace->homes, i));
    }
    if (ok && trace->running_on >= 0) {
        PyThreadState *python = PyEval_SaveThread();
        gn_status status = gn_cuda_wait_for_allocations(trace->running_on);
        PyEval_RestoreThread(python);
        ok = gnpy_succeeded(status);
    }
    return ok;
}

bool gntr_finish(gntr_trace *trace, bool hurries) {
    if (hurries && !trace->failure && takes_long(trace)) {
        PyErr_SetString(PyExc_RuntimeError, "the fused call that made this array was interrupted");
        remember_failure(trace);
        PyErr_Clear();
    }
    const bool ok = gntr_flush(trace, NULL, true) && (trace->is_dry || gntr_catch_up(trace));
    PyObject *type = NULL;
    PyObject *error = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    // Even after a failure, the caller's arrays get what had been handed to the GPU before it.
    const bool is_home = gntr_work_off(trace) && bring_home(trace);
    if (!ok) {
        PyErr_Restore(type, error, traceback);
    }
    Py_CLEAR(trace->homes);
    return ok && is_home;
}
