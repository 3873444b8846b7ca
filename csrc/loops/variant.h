// _core.Variant: a compiled loop, and the places that it reads and writes. It holds as long as what
// is in them has the types that it was compiled for.
#pragma once

#include "loops/forms.h"

// How a place is reached from its parent.
typedef enum {
    GNLP_VARIABLE, // of the frame
    GNLP_ROOT,
    GNLP_CONSTANT,
    GNLP_RESULT,
    GNLP_ITEM, // of a dict, a tuple or a list
    GNLP_ATTRIBUTE,
    GNLP_CLASS_ATTRIBUTE,
    GNLP_CALL, // the key is called with the parent
} gnlp_way;

enum {
    GNLP_GLOBALS,
    GNLP_RECIPE,
    GNLP_CELLS,
    GNLP_ROOTS
};

// What a place that independent rounds write is to them.
typedef enum {
    GNLP_WATCHED = 1, // it seldom changes
    GNLP_PRIVATE,     // a round assigns to it before it reads it
    GNLP_TOTAL,       // it is only added to
    GNLP_HIGHEST,     // it is only raised, by `max`
    GNLP_LOWEST,
} gnlp_role;

typedef struct {
    gnlp_way way;
    int parent; // or -1
    PyObject *key;
    gnlp_type type;
    int first_word;
    int is_parent;
    int is_written;
    int is_restored; // after a refusal, as a generator's state is
    gnlp_role role;  // or zero
} gnlp_place;

enum {
    GNLP_MOST_BRIEF_RUNS = 3
};

// Of a variant for a GPU. Its grid takes a batch, as kernels/loop/team.cuh describes.
typedef struct {
    const char *type; // of its map
    const char *definition;
    double extra_seconds; // that it takes NVRTC, beyond those of a short one
    int is_divided;       // the outermost loop's rounds are independent
    int round_height;     // of the teams that such a round could use
    int addends;          // of such a round, which one thread adds to totals of floats
    int divisions;        // steps and loops that the grid divides, in the source; a fold is three
    int has_inner_loops;  // whose rounds the grid takes in turn
    int inner_divisions;  // the most in one of those; or zero, if one has none
    int only_sweeps;      // so its innermost loops have no barrier
    int takes_aliases;    // two places may have one store, which is written
    int is_uniform;       // each round takes the same steps, unless it tests an element

    double size;    // of the last entry
    int64_t widest; // threads that it had work for then; or zero
    bool is_brief;  // so its last batch would not have needed to look for Ctrl-C
    int64_t arena_bytes;
    int64_t period; // rounds before the last refusal; or zero
    int brief_runs; // in a row, that ended in one
} gnlp_kernel;

typedef struct {
    PyObject_HEAD
    PyObject *record;
    // NULL if the loop cannot be compiled for these types, for the first reason.
    int (*run)(gn_batch *batch, long *words);
    PyObject *reasons;
    PyObject *apart; // pairs of places, which must hold different objects
    int places;
    int words;
    gnlp_place *place;
    int types;
    gnlp_type *type; // that the batch's functions are told by number
    gn_ufunc_loop *loops;
    int has_array_steps;
    int shapes_change;
    int reads_lists;
    PyObject *dependence; // why its rounds are not independent; or None
    gnlp_kernel kernel;

    int64_t credit; // operations that it has saved, less those that its refusals have cost
    int last_reason;
    double round_seconds;  // on one thread; or zero
    double fuel_rate;      // a second, in the last batch on one thread; or zero
    int failures;          // to share its rounds
    double serial_seconds; // before the next try
} gnlp_variant;

static inline bool gnlp_is_independent(const gnlp_variant *variant) {
    return variant->dependence == Py_None;
}

extern PyTypeObject gnlp_variant_type;
