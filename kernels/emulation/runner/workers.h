// The processes that run a launch's blocks.
//
// They run side by side, or in a serial run one at a time. There, a block that spins is parked, and
// a new worker starts on the next block, since that may be what it waits for.
#pragma once

#include "emulation/interface.h"

#include <stdbool.h>
#include <sys/types.h>

// A process dies with its parent, so that an endless kernel does not outlive the call.
void gn_follow(pid_t parent);

// False if one has ended the run with a finding.
bool gn_run_workers(const gn_emulated_kernel *kernel, void *const *arguments);
