// A run: a prepared program, with the memory and the numbers of one call.
#pragma once

#include "core/call.h"
#include "runtime/program.h"

// Where a buffer is.
typedef struct {
    char *data;
    bool swapped;
    bool on_gpu;
    bool is_original; // for gn_execute: a table that is not copied, but used where its source lies
    char *host_copy;  // for gn_execute: where a buffer belongs that it keeps in the GPU's mailbox
    char *uploaded_from; // for gn_execute: the host's array, of which this is a copy
} gn_memory;

typedef struct {
    gn_program *program;
    gn_memory *memory; // for each buffer
    const gn_bits *numbers;
    int number_count;
    bool in_place; // a result is also an argument

    // Set by gn_execute. A segment runs to its end in spite of a check, since the steps before that
    // must still take effect.
    const gn_check_command *failed_check;
    bool has_overwritten; // an updated argument may no longer hold what it did
    bool is_taken_over;   // the GPU failed, but the CPU did the rest
} gn_run;

static inline gn_bits gn_scalar_value(const gn_run *run, const gn_scalar *scalar) {
    if (scalar->is_address) {
        return (uintptr_t)run->memory[scalar->index].data;
    }
    return scalar->index < 0 ? scalar->constant : run->numbers[scalar->index];
}

// Gives an argument or a result its memory, which has that extent around its address. Fails if the
// commands would reach outside it.
gn_status gn_run_bind(gn_run *run, int buffer, gn_memory memory, gn_extent extent);

// Whether writing this result, which is bound, would destroy arguments that are still needed.
// It may set run->in_place.
bool gn_run_clobbers(gn_run *run, int buffer);

// The most subdivisions that one of its adaptive integrals may take; 0 if it has none.
int64_t gn_run_subdivisions(const gn_run *run);
// Fails if a number is outside what the program allows.
gn_status gn_run_check_numbers(const gn_run *run);
// The error of its first check that failed, if one did.
gn_status gn_report_check(const gn_run *run);

// Temporaries count as on the GPU, where they are if there is room.
gn_cost gn_run_cost(const gn_run *run);
// The view that a result has if the caller gives no array for it, with no address.
void gn_describe_result(const gn_buffer *buffer, gn_view *view);
