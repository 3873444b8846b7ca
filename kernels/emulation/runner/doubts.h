// Reads that could have had another value, which is a bug only if the launch's result depends on
// it.
//
// A run lists them. gpunum/_module/verdict.py then probes them: it runs the launch again, and this
// time they get that other value.
#pragma once

#include "emulation/runner/job.h"

enum {
    GN_FINDING_BYTES = 1024
};

typedef enum {
    GN_UNWRITTEN,
    GN_UNDEFINED, // an operation on what may be junk. Its `write` is a hash of its site and operand
    GN_RACING,
    GN_RACING_VOLATILE, // both the read and the write are
    GN_UNFENCED,        // likewise, and a flag tells of the write, but no fence came before it
    GN_LOST,            // lanes in step have read one address, and then all write it
} gn_doubt_kind;

typedef struct {
    gn_doubt_kind kind;
    unsigned read; // sites
    unsigned write;
    bool is_write_atomic;
    bool is_read_first;
    bool is_silent; // the write has stored what was there already
} gn_doubt;

void gn_prepare_doubts(void);

// Returns room for its text, if the doubt is new and needs one.
char *gn_add_doubt(gn_doubt doubt);

// Once the run has ended, and all is known of the sites.
void gn_report_doubts(void);

bool gn_is_suspect(uintptr_t instruction);

// Puts a byte into memory for the read that comes next, and takes all such bytes back after it.
void gn_lend(char *address, char byte);
void gn_take_back(void);
extern size_t gn_lent_count;
