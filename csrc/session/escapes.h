// A value escapes when converted code stores it, or a container that holds it, in an attribute, a
// global or another container. Each such place is noted, so that real arrays can be put there
// before other code looks, however large the objects around it are.
#pragma once

#include "session/value.h"

// Goes through lists, tuples, dicts and the like, and through the closures of functions.
typedef struct gntr_walk {
    gntr_trace *trace; // or NULL
    // For all else but Python's numbers and strings. It returns what is to be there instead, or the
    // same. A container or a function that is met comes here too, after its contents.
    PyObject *(*visit)(struct gntr_walk *walk, PyObject *thing);
    bool wants_arrays; // so a container is gone through even if it is known to hold no value
    bool cleans;       // the visitor leaves no value anywhere
    bool skips_large;  // containers, which cuts it short
    bool restores;     // a place that is left with a value gets its former array back
    bool is_cut_short; // at a depth that no sensible program has
    int depth;
    PyObject *seen; // a set of ids; or NULL
} gntr_walk;

// A new reference to what the visitor makes of it. Containers are changed in place.
PyObject *gntr_walk_through(gntr_walk *walk, PyObject *thing);
// Through every place that has been noted.
bool gntr_walk_escapes(gntr_walk *walk);
static inline void gntr_walk_end(gntr_walk *walk) {
    Py_CLEAR(walk->seen);
}

// Whether it is a value, or may hold one in a place that has not been noted.
bool gntr_may_hold_value(const gntr_trace *trace, PyObject *thing);

// The key is a dict's, or the name of an attribute. NULL stands for all of the holder.
bool gntr_note_key(gntr_trace *trace, PyObject *holder, PyObject *key, bool is_attribute);
// Before a value takes the place of an array, which is put back if the value is lost.
bool gntr_note_former(gntr_trace *trace, PyObject *holder, PyObject *key, bool is_attribute);
// The items of a list or a deque from `first` up to `end`.
bool gntr_note_items(gntr_trace *trace, PyObject *list, Py_ssize_t first, Py_ssize_t end);
// After its items have changed places, by so many at most; or by any number, if that is 0.
bool gntr_note_shuffle(gntr_trace *trace, PyObject *items, Py_ssize_t farthest);
// For a global or a cell, to which the function may store at any time.
bool gntr_note_for_good(gntr_trace *trace, PyObject *holder, PyObject *key);
// Before a holder changes, for `explain`, which must undo that, and for a replay, which cannot
// repeat it.
bool gntr_note_change(gntr_trace *trace, PyObject *holder);

// Whether a value that is still to be computed has escaped.
bool gntr_has_escaped_work(gntr_trace *trace);
// Forgets the holders that nothing else refers to.
void gntr_sweep_escapes(gntr_trace *trace);
// A list of those that have changed, each with what `explain` saved of it. Those that only the
// list `box` refers to are left out.
PyObject *gntr_changed(gntr_trace *trace, PyObject *box);

extern PyTypeObject gntr_escape_type;
