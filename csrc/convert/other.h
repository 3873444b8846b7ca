// Code that is not converted gets real arrays, and sees memory as NumPy would have left it.
#pragma once

#include "convert/kinds.h"

typedef enum {
    GNCV_READS_ARGUMENTS,
    GNCV_WRITES_ARGUMENTS,
    GNCV_TOUCHES_ALL, // as does any callee that is given an object, which may hold anything
} gncv_reach;

typedef struct {
    gncv_reach reach;
    bool has_effect;    // that a replay would not have
    bool calls_back;    // and takes any callable for a function, which can then be converted
    bool takes_devices; // so a DeviceArray is not copied to the host for it
} gncv_conduct;

extern const gncv_conduct gncv_unknown;
extern const gncv_conduct gncv_may_write;

// The arguments are as in a vectorcall. `trace` may be NULL.
PyObject *gncv_call_other(gntr_trace *trace, const gncv_conduct *conduct, PyObject *function,
                          PyObject *const *arguments, Py_ssize_t count, PyObject *keywords);

// For a compiled loop, which touches nothing else: the real array or scalar, with current memory.
// Anything else comes back as it is, as does everything if `trace` is NULL.
PyObject *gncv_real_array(gntr_trace *trace, PyObject *thing, bool writes);

// For other code that Python itself is about to call, as it calls `__hash__`.
bool gncv_yield_all(gntr_trace *trace);

// What `id` goes by: the real array, since the number may be kept beyond the call.
PyObject *gncv_lasting_identity(gntr_trace *trace, PyObject *thing);

// What Python itself is about to do with a thing, and with what that holds.
typedef enum {
    GNCV_COMPARED, // or tested
    GNCV_SOUGHT,   // in a container, first by its identity
    GNCV_HASHED,
    GNCV_PRINTED,
} gncv_use;

// A new reference to the thing, which is then fit for that use.
PyObject *gncv_fit_for(gntr_trace *trace, PyObject *thing, gncv_use use);
