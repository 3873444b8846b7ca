// DLPack capsules: one that nobody takes gives its tensor back when it dies.
#pragma once

#include "python/api.h"

#include "python/dlpack.h"

static const char gnpy_plain_name[] = "dltensor";
static const char gnpy_versioned_name[] = "dltensor_versioned";

// Each takes over the tensor, even if it fails.
PyObject *gnpy_plain_capsule(dl_managed *managed);
PyObject *gnpy_versioned_capsule(dl_versioned *versioned);
