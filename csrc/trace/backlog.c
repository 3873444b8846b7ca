#include "trace/backlog.h"

enum {
    MOST_TASKS = 1024
};

// Working it off cannot be interrupted.
static const double most_seconds = 0.3;

bool gntr_put_off(gntr_trace *trace, gntr_task *task, double seconds) {
    gntr_backlog *backlog = &trace->backlog;
    task->next = NULL;
    *(backlog->first ? &backlog->last->next : &backlog->first) = task;
    backlog->last = task;
    backlog->seconds += seconds;
    return ++backlog->tasks < MOST_TASKS && backlog->seconds < most_seconds;
}

static bool clear(gntr_trace *trace, bool runs) {
    gntr_task *task = trace->backlog.first;
    trace->backlog = (gntr_backlog){.first = NULL};
    const bool was_busy = trace->is_busy;
    trace->is_busy = true;
    while (task) {
        gntr_task *next = task->next;
        runs = runs && task->run(task);
        task->discard(task);
        task = next;
    }
    trace->is_busy = was_busy;
    return runs;
}

bool gntr_work_off(gntr_trace *trace) {
    return !gntr_has_backlog(trace) || clear(trace, true);
}

void gntr_drop_backlog(gntr_trace *trace) {
    clear(trace, false);
}

bool gntr_secure(gntr_store *store, int device) {
    if (store->is_pinned || store->is_borrowed || gntr_is_lent(store)) {
        return false;
    }
    if (!store->home || store->awaited || store->copy[GNTR_GPU]) {
        return true;
    }
    if (!gntr_store_can_upload(store) || !gntr_store_fetch(store, device)) {
        PyErr_Clear(); // the launch will meet the same failure, and knows what to do about it
        return false;
    }
    return true;
}
