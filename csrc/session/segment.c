#include "session/segment.h"

#include "python/hooks.h"
#include "session/aliases.h"
#include "session/estimate.h"
#include "session/failure.h"
#include "session/queue.h"
#include "session/remat.h"
#include "session/rounds.h"
#include "python/interrupts.h"

// A long segment can be stopped, so it leaves intact any array that is cheap to copy.
static const double long_seconds = 0.25;
static const double work_per_copied_element = 32;

typedef struct {
    gntr_trace *trace;
    gntr_value *needed;
    bool is_last;
    bool is_long;
    gntr_remat remat;
    PyObject *roots;    // those that get a store
    PyObject *outputs;  // a store for each result
    PyObject *for_host; // a bytearray that says which of them the host will want
} segment;

static bool can_overwrite(const segment *now, const gntr_store *store, const gn_view *layout) {
    const gn_view *frame = &store->frame;
    const gntr_session *session = &now->trace->session;
    const bool is_cheap_to_copy =
        now->trace->record.tally.work > work_per_copied_element * (double)gn_view_size(frame);
    return !session->is_frozen && gn_same_layout(frame, layout) && !frame->swapped &&
           (store->is_repacked || !store->has_gaps) &&
           (store->home || store->is_borrowed || store->segment == session->segment) &&
           (intptr_t)frame->data % gn_dtype_size(frame->dtype) == 0 &&
           !(now->is_long && is_cheap_to_copy);
}

// `old` is the store that has held it so far; or NULL.
static bool add_result(segment *now, int64_t node, const gn_axis_order *order, gntr_store *old,
                       gntr_store *store, bool is_for_host) {
    gntr_trace *trace = now->trace;
    gn_view layout;
    gntr_describe_node(&trace->record, node, &layout);
    gn_view_pack(&layout, order);
    int64_t destination = is_for_host && layout.rank == 0 ? GNTR_NEW : GNTR_KEPT;
    if (old && layout.rank > 0 && can_overwrite(now, old, &layout)) {
        if (!gntr_enlist(trace, old)) {
            return false;
        }
        const bool spares_rest = gntr_store_is_partly_written(old) && !old->copy[GNTR_GPU] &&
                                 old->copy[GNTR_HOST] == old->home;
        destination = GNTR_OVERWRITING + 2 * old->source + spares_rest;
    }
    const Py_ssize_t count = PyList_GET_SIZE(now->outputs);
    if (!gntr_add_result(&trace->record, node, &layout, destination) ||
        PyList_Append(now->outputs, (PyObject *)store) < 0 ||
        PyByteArray_Resize(now->for_host, count + 1) < 0) {
        return false;
    }
    PyByteArray_AS_STRING(now->for_host)[count] = (char)is_for_host;
    store->is_symbolic = (store->is_symbolic && store->home) || gntr_is_symbolic(&now->remat, node);
    return true;
}

// It may leave an exception.
static void add_results(segment *now) {
    const bool ends_on_host = now->is_last && now->trace->session.resident_on < 0;
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyList_GET_SIZE(now->roots); i++) {
        gntr_value *root = (gntr_value *)PyList_GET_ITEM(now->roots, i);
        gntr_memory *memory = &root->memory;
        gntr_store *old = memory->store;
        memory->store = old ? old : gntr_store_new();
        ok = memory->store && add_result(now, memory->node, &memory->order, old, memory->store,
                                         (root == now->needed && now->trace->session.token) ||
                                             ends_on_host || (now->is_last && root->is_scalar));
    }
    for (int i = 0; ok && i < now->remat.sources; i++) {
        const gntr_source *source = &now->remat.source[i];
        gn_axis_order order;
        gntr_parse_order(Py_None, gntr_head_of(&now->trace->record, source->node).rank, &order);
        ok = add_result(now, source->node, &order, NULL, source->store, false);
    }
}

static bool launch(const segment *now, PyObject *program, bool *is_taken) {
    gntr_trace *trace = now->trace;
    const gntr_table *numbers = &trace->record.numbers;
    PyObject *description = Py_BuildValue(
        "ONNy#y#O", program, PyList_AsTuple(trace->session.stores), PyList_AsTuple(now->outputs),
        numbers->words ? (const char *)numbers->words : "",
        numbers->used * (Py_ssize_t)sizeof(int64_t), PyByteArray_AS_STRING(now->for_host),
        PyByteArray_GET_SIZE(now->for_host), now->is_last ? Py_True : Py_False);
    const bool can_wait = !now->needed && (!now->is_last || trace->mode == GNTR_EXPLAIN);
    const bool ok = description && gntr_launch_segment(trace, description, can_wait, is_taken);
    if (trace->session.rounds.is_cut_by_loop) {
        Py_XSETREF(trace->session.last_launch, Py_XNewRef(description));
    }
    Py_XDECREF(description);
    return ok;
}

// The segment has run or been put off, so this is done whatever exception followed.
static bool start_afresh(segment *now, PyObject *key) {
    gntr_trace *trace = now->trace;
    const gnpy_exception earlier = gnpy_set_aside();
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(now->roots); i++) {
        gntr_settle((gntr_value *)PyList_GET_ITEM(now->roots, i));
    }
    if (key && trace->session.token && !earlier.type) {
        gntr_note_segment(trace, PyTuple_GET_ITEM(key, 0), now->needed);
    }
    const gnpy_exception later = gnpy_set_aside();
    if (!trace->session.is_frozen && !trace->session.failure && !gntr_begin_segment(&now->remat)) {
        gntr_lose_record(trace);
    }
    gnpy_take_up(later);
    return gnpy_take_up(earlier);
}

static bool run(segment *now) {
    gntr_trace *trace = now->trace;
    if (!gntr_plan_remat(&now->remat, now->needed, now->roots)) {
        return false;
    }
    if (!PyList_GET_SIZE(now->roots) && !now->remat.sources &&
        (!trace->record.tally.checks || trace->session.is_frozen)) {
        return start_afresh(now, NULL);
    }
    const int64_t end = trace->record.nodes.used;
    add_results(now);
    PyObject *key = gntr_take_key(&trace->record, end);
    PyObject *program = key && trace->record.tally.calls ? gnpy_call_hook(GNPY_STAGES, "O", key)
                                                         : gntr_program_for(key);
    bool is_taken = false;
    if (!program || !launch(now, program, &is_taken)) {
        trace->session.can_replay = false; // an observer may be shown the segment twice
    }
    const bool ok = is_taken && start_afresh(now, key);
    Py_XDECREF(program);
    Py_XDECREF(key);
    return ok;
}

bool gntr_flush(gntr_trace *trace, gntr_value *needed, bool is_last) {
    if (!gntr_check_can_run(trace)) {
        return false;
    }
    gntr_sweep(trace);
    segment now = {.trace = trace,
                   .needed = needed,
                   .is_last = is_last,
                   .is_long = gntr_running_seconds(trace) > long_seconds,
                   .remat = {.trace = trace},
                   .roots = PyList_New(0),
                   .outputs = PyList_New(0),
                   .for_host = PyByteArray_FromStringAndSize("", 0)};
    trace->session.is_busy = true;
    trace->session.is_plain = false;
    const bool ok = now.roots && now.outputs && now.for_host && run(&now);
    trace->session.is_busy = false;
    gntr_remat_free(&now.remat);
    Py_XDECREF(now.roots);
    Py_XDECREF(now.outputs);
    Py_XDECREF(now.for_host);
    return ok;
}

// A Ctrl-C that came meanwhile is best heard after a segment, while nothing is pending.
bool gntr_step(gntr_trace *trace, int our_frames) {
    gntr_sweep_if_due(trace);
    const int cuts = gntr_note_step(trace, our_frames);
    return cuts == 0 || (cuts > 0 && gntr_flush(trace, NULL, false) && gnpy_hear_signals());
}

bool gntr_write_back(gntr_trace *trace, gntr_store *store) {
    const bool was_busy = trace->session.is_busy;
    trace->session.is_busy = true;
    const bool ok = gntr_store_write_back(store);
    trace->session.is_busy = was_busy;
    return ok;
}

// One array that is lost with its GPU does not keep the others back.
static bool bring_home(gntr_trace *trace) {
    gnpy_exception first = {NULL, NULL, NULL};
    for (int i = 0; i < trace->session.aliases.count; i++) {
        gntr_store *store = gntr_home_at(trace, i);
        if (store && !gntr_write_back(trace, store)) {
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
    return gntr_flush(trace, NULL, true) && (trace->mode == GNTR_EXPLAIN || gntr_catch_up(trace)) &&
           bring_home(trace);
}

bool gntr_give_up(gntr_trace *trace) {
    if (!trace->session.is_frozen) {
        gntr_lose_record(trace);
        gntr_drop_queue(trace);
    }
    for (gntr_value *root = trace->session.pending, *next = NULL; root; root = next) {
        next = root->memory.next;
        if (root->memory.store && root->memory.store->home) {
            gntr_settle(root);
        }
    }
    return bring_home(trace);
}
