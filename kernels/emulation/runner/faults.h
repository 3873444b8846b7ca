// How a fault ends a worker's launch.
#pragma once

#include "emulation/interface.h"

#include <stdint.h>

// The kernel's library takes it from the runner.
extern gn_running_thread gn_runners_thread;

// Ends the launch, on a thread's fiber. The text completes "thread ... of block ...".
void gn_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Makes the processor's traps faults too.
void gn_catch_traps(void);

// Writes the complaint and a NUL to the standard error. After a gn_fault, each further line is an
// offset into the library at `base` of a call that led to it, innermost first.
void gn_report(const char *complaint, uintptr_t base);
