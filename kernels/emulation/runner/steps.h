// Older kernels count on a warp's lanes to go in step through volatile memory, with no barrier, and
// to come together again after a branch or a loop.
//
// So a lane waits before each access to an array that has volatile ones, and those lanes go on that
// are earliest in the program. A run that finds such an array asks to be repeated, with a build of
// the kernel in which each thread says where it is. Other arrays are left alone, since the further
// the lanes drift apart, the more races show.
#pragma once

#include "emulation/runner/regions.h"

// Before the workers start.
void gn_prepare_steps(void);

// For a volatile access to a region that is not stepped. Ends the run.
_Noreturn void gn_require_steps(const gn_region *region);

// Before each access to one that is.
void gn_wait_in_step(const gn_region *region, char *address, gn_access_kind kind, unsigned site);

// For a thread that seems to spin until another one writes.
void gn_give_way(void);

// As in gn_observer.
unsigned gn_next_lanes(unsigned warp, unsigned waiting, unsigned spinning);
