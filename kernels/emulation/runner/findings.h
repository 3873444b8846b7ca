// What a run tells gpunum/_module/emulate.py, on the standard error.
//
// A finding is a NUL, its kind, a space, a number, a space, and its
// text. There, offsets between \1 and \2 stand for the line of a call; the innermost comes first.
// The number is the offset of an instruction, the hash of an undefined operation, a history's
// number, or zero.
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

void gn_report(const char *kind, size_t number, const char *text);

// Reports it, unless another worker was first, and ends the run.
_Noreturn void gn_end_with(const char *kind, const char *text);
_Noreturn void gn_end_with_number(const char *kind, size_t number, const char *text);

// For what workers that run side by side cannot judge. It ends their run, and asks for a serial
// one.
void gn_require_serial(void);

// Likewise for a run that knows what each write has changed.
void gn_require_values(void);
