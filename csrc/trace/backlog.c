#include "trace/backlog.h"

#include "trace/pending.h"

enum {
    MOST_TASKS = 1024
};

bool gntr_put_off(gntr_trace *trace, gntr_task *task, double seconds) {
    gntr_backlog *backlog = &trace->backlog;
    task->next = NULL;
    *(backlog->first ? &backlog->last->next : &backlog->first) = task;
    backlog->last = task;
    backlog->seconds += seconds;
    return ++backlog->tasks < MOST_TASKS && backlog->seconds < gntr_brief_seconds;
}

// The task is out of the list while it runs, since a failure may drop that.
bool gntr_work_off(gntr_trace *trace) {
    gntr_backlog *backlog = &trace->backlog;
    const bool was_busy = trace->is_busy;
    trace->is_busy = true;
    bool ok = true;
    while (ok && backlog->first) {
        gntr_task *task = backlog->first;
        backlog->first = task->next;
        ok = task->run(task);
        if (task->has_run || trace->failure) {
            task->discard(task);
        } else {
            backlog->first = task;
        }
    }
    if (!backlog->first) {
        *backlog = (gntr_backlog){.first = NULL};
    }
    trace->is_busy = was_busy;
    return ok;
}

void gntr_drop_backlog(gntr_trace *trace) {
    gntr_task *task = trace->backlog.first;
    trace->backlog = (gntr_backlog){.first = NULL};
    while (task) {
        gntr_task *next = task->next;
        task->discard(task);
        task = next;
    }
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
