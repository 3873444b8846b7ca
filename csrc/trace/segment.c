#include "trace/segment.h"

#include "python/hooks.h"
#include "trace/ahead.h"
#include "trace/backlog.h"
#include "trace/carry.h"
#include "trace/failure.h"
#include "trace/number.h"
#include "trace/pending.h"
#include "trace/rounds.h"
#include "trace/submit.h"

// A long segment can be stopped, so it leaves intact any array that is cheap to copy.
static const double long_seconds = 0.25;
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

static bool can_overwrite(const segment *now, const gntr_store *store, const gn_view *layout) {
    const gn_view *frame = &store->frame;
    bool fits = !now->trace->is_frozen && frame->rank == layout->rank && !frame->swapped &&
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

static bool launch(const segment *now, PyObject *program, bool *is_taken) {
    gntr_trace *trace = now->trace;
    const gntr_table *numbers = &trace->numbers;
    PyObject *step = Py_BuildValue(
        "ONNy#y#O", program, PyList_AsTuple(trace->stores), PyList_AsTuple(now->outputs),
        numbers->words ? (const char *)numbers->words : "",
        numbers->used * (Py_ssize_t)sizeof(int64_t), PyByteArray_AS_STRING(now->for_host),
        PyByteArray_GET_SIZE(now->for_host), now->is_last ? Py_True : Py_False);
    const bool can_wait = !now->needed && (!now->is_last || trace->is_dry);
    const bool ok = step &&
                    (!trace->observer || gnpy_went_well(PyObject_CallMethod(trace->observer, "take",
                                                                            "OO", trace, step))) &&
                    gntr_launch_in_turn(trace, step, can_wait, is_taken);
    Py_XDECREF(step);
    return ok;
}

// The segment has run or been put off, so this is done whatever exception followed.
static bool start_afresh(segment *now, PyObject *key) {
    gntr_trace *trace = now->trace;
    const gnpy_exception earlier = gnpy_set_aside();
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(now->roots); i++) {
        gntr_settle((gntr_value *)PyList_GET_ITEM(now->roots, i));
    }
    if (key && trace->token && !earlier.type) {
        gntr_note_segment(trace, PyTuple_GET_ITEM(key, 0), now->needed);
    }
    const gnpy_exception later = gnpy_set_aside();
    if (!trace->is_frozen && !trace->failure && !gntr_begin_segment(&now->carry)) {
        gntr_lose_record(trace);
    }
    gnpy_take_up(later);
    return gnpy_take_up(earlier);
}

static bool run(segment *now) {
    gntr_trace *trace = now->trace;
    if (!gntr_plan_carry(&now->carry, now->needed, now->roots)) {
        return false;
    }
    if (!PyList_GET_SIZE(now->roots) && !now->carry.sources &&
        (!trace->tally.checks || trace->is_frozen)) {
        return start_afresh(now, NULL);
    }
    PyObject *key = key_of(now);
    PyObject *finder = key ? gnpy_hook(GNPY_PROGRAM) : NULL;
    PyObject *program = finder ? PyObject_Call(finder, key, NULL) : NULL;
    bool is_taken = false;
    if (!program || !gntr_check_unchanged(trace) || !launch(now, program, &is_taken)) {
        trace->has_shown_symbols = true; // an observer may be shown the segment twice
    }
    const bool ok = is_taken && start_afresh(now, key);
    Py_XDECREF(program);
    Py_XDECREF(key);
    return ok;
}

static bool can_run(const gntr_trace *trace) {
    return trace->is_busy ? gntr_raise_escaped() != NULL : gntr_check_not_lost(trace);
}

bool gntr_flush(gntr_trace *trace, gntr_value *needed, bool is_last) {
    if (!can_run(trace)) {
        return false;
    }
    segment now = {.trace = trace,
                   .needed = needed,
                   .is_last = is_last,
                   .is_long = gntr_running_seconds(trace) > long_seconds,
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
    return gntr_has_backlog(trace) ? can_run(trace) && gntr_work_off(trace)
                                   : gntr_check_not_lost(trace);
}

bool gntr_write_back(gntr_trace *trace, gntr_store *store) {
    const bool was_busy = trace->is_busy;
    trace->is_busy = true;
    const bool ok = gntr_store_write_back(store);
    trace->is_busy = was_busy;
    return ok;
}

// One array that is lost with its GPU does not keep the others back.
static bool bring_home(gntr_trace *trace) {
    gnpy_exception first = {NULL, NULL, NULL};
    for (Py_ssize_t i = 0; trace->homes && i < PyList_GET_SIZE(trace->homes); i++) {
        if (!gntr_write_back(trace, (gntr_store *)PyList_GET_ITEM(trace->homes, i))) {
            const bool is_failure = PyErr_ExceptionMatches(PyExc_Exception);
            gnpy_take_up(first);
            if (!is_failure) {
                return false;
            }
            first = gnpy_set_aside();
        }
    }
    return gnpy_take_up(first) && gntr_wait_for_gpu(trace);
}

bool gntr_finish(gntr_trace *trace) {
    return gntr_flush(trace, NULL, true) && (trace->is_dry || gntr_catch_up(trace)) &&
           bring_home(trace);
}

bool gntr_give_up(gntr_trace *trace) {
    if (!trace->is_frozen) {
        gntr_lose_record(trace);
    }
    for (gntr_value *root = trace->pending, *next = NULL; root; root = next) {
        next = root->memory.next;
        if (root->memory.store && root->memory.store->home) {
            gntr_settle(root);
        }
    }
    return bring_home(trace);
}
