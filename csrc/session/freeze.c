#include "session/freeze.h"

#include "session/estimate.h"
#include "session/failure.h"
#include "session/queue.h"
#include "session/value.h"

// Bytes a second. The host copies on one thread, into pages that are new.
static const double copy_rate[] = {[GNTR_HOST] = 3e9, [GNTR_GPU] = 300e9};

static gntr_store *store_at(const gntr_trace *trace, Py_ssize_t source) {
    return (gntr_store *)PyList_GET_ITEM(trace->session.stores, source);
}

static bool has_own_values(const gntr_trace *trace) {
    const gntr_value *root = trace->session.pending;
    while (root && root->memory.store && root->memory.store->home) {
        root = root->memory.next;
    }
    return root != NULL;
}

// A check is pending only in a function that writes nothing. Its error came before the function's.
static bool is_worth_it(const gntr_trace *trace) {
    double copying = 0;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(trace->session.stores); i++) {
        const gntr_store *store = store_at(trace, i);
        const gntr_side side = gntr_store_safest_side(store);
        const gn_extent extent = gn_view_extent(&store->frame);
        const bool is_copied = store->is_read && !gntr_store_is_private(store, side);
        copying += is_copied ? (double)(extent.end - extent.begin) / copy_rate[side] : 0;
    }
    return copying < gntr_running_seconds(trace) + gntr_scheduling_seconds(trace) &&
           (!trace->record.tally.checks || trace->session.is_interrupted);
}

bool gntr_freeze(gntr_trace *trace, bool must) {
    if (!gntr_catch_up(trace)) {
        return false;
    }
    if (trace->session.is_frozen || !has_own_values(trace) || !(must || is_worth_it(trace))) {
        return true;
    }
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(trace->session.stores); i++) {
        gntr_store *store = store_at(trace, i);
        gntr_store *twin = store->is_read ? gntr_store_twin(store) : gntr_store_new();
        if (!twin) {
            return false;
        }
        twin->segment = store->segment;
        twin->source = store->source;
        store->segment = -1;
        PyList_SetItem(trace->session.stores, i, (PyObject *)twin);
    }
    trace->session.is_frozen = true;
    return true;
}
