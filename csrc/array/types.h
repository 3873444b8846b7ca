// The tracer's Python types, which module.c adds. session/value.h and selection.h have two more.
#pragma once

#include "python/api.h"

extern PyTypeObject gntr_array_type;
extern PyTypeObject gntr_record_type;
extern PyTypeObject gntr_trace_type;
