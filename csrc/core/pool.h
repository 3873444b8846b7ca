// The thread pool. Threads start on first use, and again in a forked child.
#pragma once

#include "core/cancel_token.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// Numbered tasks that threads claim, a batch at a time.
typedef struct {
    int64_t count;
    int64_t shares; // a claim takes one of this many shares of what is left
    const gn_cancel_token *token;
    _Atomic int64_t next;
} gn_tasks;

// One thread's claim. Start it zeroed.
typedef struct {
    int64_t task;
    int64_t end;
} gn_claim;

// Moves `claim->task` to this thread's next task. False when none is left, or the call is stopping.
bool gn_next_task(gn_tasks *tasks, gn_claim *claim);

// Works until the tasks run out. `seat` is below the thread count and unique among the workers.
typedef gn_status (*gn_task_loop)(void *context, gn_tasks *tasks, int seat);

// Runs `worker` on the calling thread and on up to `threads - 1` others, and returns when all that
// joined have finished. It never waits for a thread to become free, so callers cannot deadlock.
// The first failure cancels the unclaimed tasks.
gn_status gn_pool_run(int threads, const gn_cancel_token *token, int64_t task_count,
                      gn_task_loop loop, void *context);

// Starts a detached thread that leaves Ctrl-C and the like to Python's.
bool gn_start_thread(void *(*function)(void *), void *argument);

// Waking a thread costs more than a brief job, so one that expects work soon stays awake a while.
// False if `*value` was still `old` when that time was up.
bool gn_spin_while(const atomic_int *value, int old);

// BLAS's threads spin for a while after a call, and a helper may then wait long for its core.
void gn_pool_note_rivals(void);
bool gn_pool_has_rivals(void);
