// The Python objects that C uses. Most are slow to import, so gpunum/_hooks.py finds each when it
// is first asked for.
#pragma once

#include "python/api.h"

#define GNPY_HOOKS(X)                                                                              \
    X(IS_LIBRARY)                                                                                  \
    X(CALLBACK)                                                                                    \
    X(AS_ARRAY)                                                                                    \
    X(AXIS_ERROR)                                                                                  \
    X(CHECK_NOT_TRACED)                                                                            \
    X(CALLEE)                                                                                      \
    X(SMALL_STEP)                                                                                  \
    X(COPY_CHANGES)                                                                                \
    X(MAY_BE_SHARED)                                                                               \
    X(ERRSTATE)                                                                                    \
    X(ERRSTATE_RAISES)                                                                             \
    X(KIND_OF_TYPE)                                                                                \
    X(NOTE_OTHER_CODE)                                                                             \
    X(OPERATOR)                                                                                    \
    X(SAVE_FOR_UNDO)                                                                               \
    X(DASK_JOBS)                                                                                   \
    X(DEVICE_ARRAY)                                                                                \
    X(FROM_DLPACK)                                                                                 \
    X(NOTE_SLOW_LOOP)                                                                              \
    X(NOTE_COMPILED_LOOP)                                                                          \
    X(NOTE_NO_KERNEL)                                                                              \
    X(NOTE_LOOP)                                                                                   \
    X(COMPILE_KERNEL)                                                                              \
    X(COMPILE_LOOP)                                                                                \
    X(EXPLAIN_LOOP)                                                                                \
    X(AS_WRITTEN)                                                                                  \
    X(IN_ORDER)                                                                                    \
    X(REPEAT)                                                                                      \
    X(NUMPY)                                                                                       \
    X(PROGRAM)                                                                                     \
    X(PROGRESS_BAR)                                                                                \
    X(READ_INTERFACE)                                                                              \
    X(REFUSE_EXTRAS)                                                                               \
    X(REFUSE_NUMBERS)                                                                              \
    X(RESOLVE_UFUNC)                                                                               \
    X(SELECTION)                                                                                   \
    X(SHARES_MEMORY)                                                                               \
    X(SILENCE_SCIPY)                                                                               \
    X(STAGES)                                                                                      \
    X(TRACED)                                                                                      \
    X(TRACED_JOBS)                                                                                 \
    X(WEIGHTS)                                                                                     \
    X(WHERE)

typedef enum {
#define GNPY_HOOK_MEMBER(name) GNPY_##name,
    GNPY_HOOKS(GNPY_HOOK_MEMBER)
#undef GNPY_HOOK_MEMBER
    GNPY_HOOK_COUNT
} gnpy_hook_name;

// A borrowed reference, which lasts as long as the process.
PyObject *gnpy_hook(gnpy_hook_name name);
// Calls it with the tuple that Py_BuildValue makes of the rest.
PyObject *gnpy_call_hook(gnpy_hook_name name, const char *format, ...);
// The same, for a hook that only raises or not.
static inline bool gnpy_went_well(PyObject *result) {
    Py_XDECREF(result);
    return result != NULL;
}
