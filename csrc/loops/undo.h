// The undo log: what a batch has overwritten, so that a refusal can put it back.
#pragma once

#include "host/loop.h"
#include "portable/batch.h"

#include <stdbool.h>

typedef struct {
    gn_batch batch;
    long *log;
    long capacity; // words
    long most_words;
    long pausing_words;
    bool is_full;
} gnlp_logged;

// Gives the batch its log, and its functions for that. It does not pause for one of so many bytes.
void gnlp_open_log(gnlp_logged *logged, long bytes);
// The same for a task, which keeps its own log, and does not pause for it.
void gnlp_reset_log(gnlp_logged *logged, long most_words);
void gnlp_undo(gnlp_logged *logged);
void gnlp_close_log(gnlp_logged *logged);
// The log's memory is kept from batch to batch. This frees it if it is large.
void gnlp_trim_log(void);
