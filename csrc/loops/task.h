// One task of csrc/loops/tasks.h, and what it leaves when it counts. Nothing here needs the GIL.
#pragma once

#include "loops/undo.h"
#include "loops/variant.h"

// Each item is a list, the number of a type, and that type's words.
typedef struct {
    long *words;
    long used;
    long capacity;
} gnlp_appended;

typedef struct gnlp_task {
    gnlp_logged logged;
    const gnlp_variant *variant;
    long *words;
    long word_capacity;
    gn_addition *additions;
    long addition_capacity;
    gnlp_appended appended;
    gnlp_owner *blocks;
    gnlp_owner *spare_blocks;

    // For csrc/loops/tasks.c.
    struct gnlp_crew *crew;
    struct gnlp_task *next;
    int64_t number;
    int64_t first_round;
    int64_t rounds;
    int seat;
    int ending;
    bool is_done;
    double seconds;
    gnlp_border called; // holds the last call's result
} gnlp_task;

// What the tasks that have counted leave.
typedef struct {
    long *words; // the places'
    gnlp_appended appended;
    gnlp_owner *blocks; // that those may name
    long block_bytes;
} gnlp_outcome;

// Turns a copy of the places' words into those with which each task starts.
void gnlp_forget_private(const gnlp_variant *variant, long *words);
// The caller then sets the batch's rounds, its `poll` and its `call`.
bool gnlp_prepare_task(gnlp_task *task, const gnlp_variant *variant, const long *start,
                       long *totals);

typedef enum {
    GNLP_VOID, // it must be undone
    GNLP_COUNTS,
    GNLP_COUNTS_LAST, // those after it are void
} gnlp_verdict;

gnlp_verdict gnlp_count_task(gnlp_task *task, const long *start, gnlp_outcome *outcome);
long gnlp_task_bytes(const gnlp_task *task);    // that it holds
long gnlp_written_bytes(const gnlp_task *task); // that its rounds have logged or deferred
// Frees its blocks, and its buffers too if they are large.
void gnlp_trim_task(gnlp_task *task);
void gnlp_free_task(gnlp_task *task);
