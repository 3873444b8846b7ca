// The backlog: work that a call has put off because a GPU lacks its kernels. The function is traced
// further meanwhile, so that the kernels of several segments are compiled side by side.
#pragma once

#include "trace/record.h"

typedef struct gntr_task {
    bool (*run)(struct gntr_task *task);
    void (*discard)(struct gntr_task *task); // whether or not it has run
    struct gntr_task *next;
    bool has_run; // which it may have, though an exception followed
} gntr_task;

static inline bool gntr_has_backlog(const gntr_trace *trace) {
    return trace->backlog.first != NULL;
}

// Takes over the task, which should take a GPU about so long. Returns whether there is room for
// another.
bool gntr_put_off(gntr_trace *trace, gntr_task *task, double seconds);
// Runs the tasks in their order. After an exception, those that have not run stay.
bool gntr_work_off(gntr_trace *trace);
void gntr_drop_backlog(gntr_trace *trace);

// Whether the store's numbers will stay as they are until the backlog has been worked off. For
// that, a caller's array is uploaded now. False with no exception if they may not.
bool gntr_secure(gntr_store *store, int device);
