// What a run tells gpunum/_module/emulate.py, on the standard error.
//
// A finding is a NUL, its kind, a space, the offset of an instruction or zero, a space, and its
// text. There, offsets between \1 and \2 stand for the line of a call; the innermost comes first.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    GN_MOST_CALLS = 12,
    GN_CALLS_BYTES = 10 * GN_MOST_CALLS + 3,
};

// Where the kernel's library was loaded.
extern uintptr_t gn_library_base;

// Spells the calls that have led here.
void gn_spell_calls(char text[GN_CALLS_BYTES]);

void gn_report(const char *kind, uintptr_t instruction, const char *text);

// Reports it, unless another worker was first, and ends the run.
_Noreturn void gn_end_with(const char *kind, const char *text);

// For what workers that run side by side cannot judge. It ends their run, and asks for a serial
// one.
void gn_require_serial(void);
