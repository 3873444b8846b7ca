// After an exception, the function's variables live on in its traceback, and are seldom looked at.
// Rather than compute them all, the trace can be frozen: the record stays for good, it reads copies
// of its arrays that nothing can change, and each value is computed when it is asked for.
#pragma once

#include "session/trace.h"

// Unless it `must`, only if the copies cost less than the work that they put off.
bool gntr_freeze(gntr_trace *trace, bool must);
