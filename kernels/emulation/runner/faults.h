// How a fault ends a worker's launch.
#pragma once

#include "emulation/interface.h"

// The kernel's library takes it from the runner.
extern gn_running_thread gn_runners_thread;

// Ends the launch, on a thread's fiber. The text completes "thread ... of block ...".
_Noreturn void gn_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Makes the processor's traps faults too.
void gn_catch_traps(void);
