// Streaming sends a host array up again for each command and each piece that reads it. Where that
// would be much more than the array, it goes up once, and the run reads the copy.
#pragma once

#include "runtime/run.h"

bool gn_is_read_often(const gn_buffer *buffer);
// Bytes that cross the link, if there is room for a copy.
double gn_crossing_bytes(const gn_buffer *buffer);

// After the temporaries have been taken.
gn_status gn_uploads_take(gn_call *call, gn_run *run);
// Also after a failure.
void gn_uploads_release(gn_call *call, gn_run *run);
