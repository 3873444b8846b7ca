// Reads of shared memory and of locals that nothing has written. Each byte of those has a mark,
// which is zero once it is written.
#pragma once

#include "emulation/runner/history.h"

#include <string.h>

// Fills the bytes with junk, and marks them. `local` is a variable's name, or NULL for shared
// memory.
void gn_mark_unwritten(char *start, unsigned char *marks, size_t bytes, const char *local);

void gn_read_unwritten(char *address, unsigned char *marks, size_t bytes, gn_access_kind kind,
                       uintptr_t instruction);

// By any thread of this worker.
extern bool gn_has_read_junk;

static inline bool gn_may_be_marked(const unsigned char *marks, size_t bytes) {
    uint64_t few = 0;
    return bytes > sizeof few || (memcpy(&few, marks, bytes), few != 0);
}

__attribute__((always_inline)) static inline void
gn_check_written(char *address, unsigned char *marks, size_t bytes, gn_access_kind kind,
                 uintptr_t instruction) {
    if ((kind < GN_WRITE || kind == GN_ATOMIC) && gn_may_be_marked(marks, bytes)) {
        gn_read_unwritten(address, marks, bytes, kind, instruction);
    }
    if (kind >= GN_WRITE) {
        memset(marks, 0, bytes);
    }
}
