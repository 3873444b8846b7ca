// Tells gpunum's Python frames from the user's.
#pragma once

#include "python/api.h"

// Whether it runs one of the package's modules. Those of the command line count as a user's, since
// the demo's programs are among them.
bool gnpy_is_our_frame(PyFrameObject *frame);
