// Checks each of a kernel's accesses to memory. The kernel is compiled as for ThreadSanitizer,
// which puts a call before every one, and accesses.c takes the place of that library.
#pragma once

#include "emulation/runner/history.h"

// The instruction that makes an access.
#define GN_CALLER ((uintptr_t)__builtin_return_address(0))

// Call it just before the access.
void gn_check(const volatile void *address, size_t bytes, gn_access_kind kind,
              uintptr_t instruction);

// These two go around an atomic operation. Other threads may run during the second.
void gn_check_atomic(const void *address, size_t bytes, gn_access_kind kind, uintptr_t instruction);
void gn_after_atomic(const void *address, bool has_changed);

void gn_fence(bool is_for_grid);

// The scheduler's news.
void gn_block_starts(void);
void gn_thread_resumes(unsigned thread, char *stack);
void gn_thread_pauses(void);
