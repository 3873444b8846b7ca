// A step on arrays, in converted code. Its variables keep real arrays, and each is looked up when
// it is used. So an array that is never used costs nothing, and NumPy takes the small steps.
#pragma once

#include "convert/kinds.h"
#include "session/homes.h"
#include "session/rounds.h"

// What the operands of a step are, also within lists and tuples.
typedef struct {
    gntr_trace *trace;
    int64_t largest; // elements in a real array; or -1 if there is none
    int64_t largest_value;
    int64_t longest_list;
    gntr_state state; // the worst of theirs
    bool has_traced;
    bool has_selection;
    bool has_bare;
    bool has_swapped; // whose byte order a copy would keep, but no value can
    bool has_object;
} gncv_sight;

gncv_sight gncv_look(gntr_trace *trace, PyObject *const *things, Py_ssize_t count);

// A tuple of the operands, with DeviceArrays for other libraries' arrays on a GPU, if those meet an
// array of NumPy's or ours. Otherwise NULL, with no exception.
PyObject *gncv_with_borrowed(PyObject *const *things, Py_ssize_t count);

enum {
    GNCV_WRITES = 1,
    GNCV_ACCUMULATES = 2, // its bits depend on the order of additions
};

enum {
    GNCV_BRIEF = 32,     // steps
    GNCV_MIDDLING = 2047 // elements
};

static inline bool gncv_is_brief(const gntr_session *session) {
    return session->small_steps && session->middling_steps < GNCV_BRIEF && !session->alive;
}

// Elements, of an array whose steps NumPy may take. Recording repays sooner in a call that is long.
static inline int64_t gncv_most_small(const gntr_session *session) {
    return gncv_is_brief(session) ? GNCV_MIDDLING : GNTR_SMALL;
}

// Before a step that computes: one that is large may end direct mode.
static inline bool gncv_reconsider(const gncv_sight *sight) {
    const int64_t elements = gn_max(sight->largest, sight->largest_value);
    return !sight->trace->session.rounds.is_direct || elements <= GNCV_MIDDLING ||
           gntr_note_direct(sight->trace, elements);
}

// Whether NumPy should take the step, on the operands as they are.
bool gncv_is_for_numpy(const gncv_sight *sight, int traits);

// For a step that accumulates, as gpunum/_session/small.py describes. NULL with no exception if it
// must be recorded.
PyObject *gncv_replay_small(const gncv_sight *sight, PyObject *function, PyObject *const *arguments,
                            Py_ssize_t count, PyObject *keywords);

// For one that NumPy would take. In a loop that may yet be compiled, it keeps gpunum's order.
PyObject *gncv_accumulate(const gncv_sight *sight, PyObject *function, PyObject *const *arguments,
                          Py_ssize_t count, PyObject *keywords);

// Borrowed: the value of a large ndarray that has been looked up already, and whose steps are being
// recorded; or NULL. Most steps of a loop are on those.
static inline gntr_value *gncv_known_value(const gntr_trace *trace, PyObject *thing) {
    const gntr_aliases *all = &trace->session.aliases;
    const bool is_usual = PyArray_CheckExact(thing) && !trace->session.rounds.is_direct &&
                          !trace->session.symbols && PyArray_ISNOTSWAPPED((PyArrayObject *)thing);
    for (int i = is_usual ? all->count - 1 : -1; i >= 0; i--) {
        gntr_value *value = all->each[i].value;
        if (all->each[i].array == thing && value->twin == thing) {
            return gn_view_size(&value->view) > GNTR_SMALL ? value : NULL;
        }
    }
    return NULL;
}

typedef enum {
    GNCV_OPERAND,  // it is only read, so a small one may be a snapshot
    GNCV_ARGUMENT, // a rule reads it, and a small one may stay real
    GNCV_TARGET,   // it may be written, or a view be taken of it
} gncv_role;

// A new reference: the thing, or a copy of its lists and tuples, with values in place of arrays.
PyObject *gncv_traced(gntr_trace *trace, PyObject *thing, gncv_role role);

// `function` is one of the operator module's. The first operand has that role, and the key of a
// subscript comes next.
PyObject *gncv_step(gntr_trace *trace, PyObject *function, PyObject *const *operands, int count,
                    gncv_role role, int traits);

// Before anything that outlasts an error in the data, which a pending check may yet find. A holder
// that changes may be given.
bool gncv_before_change(gntr_trace *trace, PyObject *holder);
static inline bool gncv_before_store(gntr_trace *trace, PyObject *holder) {
    return (!trace->record.tally.checks && !trace->session.symbols &&
            trace->mode != GNTR_EXPLAIN) ||
           gncv_before_change(trace, holder);
}
