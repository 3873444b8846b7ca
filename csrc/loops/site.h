// A loop of converted code. Its rounds start in Python, which counts their operations. At the head
// of a round the rest may go to a compiled loop, or to the loop as it was written.
#pragma once

#include "loops/places.h"
#include "python/hooks.h"

enum {
    GNLP_MOST_VARIANTS = 8
};

// What its rounds were like when some were last seen in Python.
typedef struct {
    double round_fuel;
    double step_size;
    double inner_rounds;  // in one of its own
    bool has_large_steps; // of fixed shapes, which the tracer can take
    double steps;  // that a round records, if all of its inner loops are recorded too; else zero
    double growth; // of the average round, in compiled rounds since
    double size;   // as gnlp_size_of gives it
} gnlp_load;

// _core.Site: a loop in the source.
typedef struct {
    PyObject_HEAD
    PyObject *source; // for gpunum/_loops/
    long weight;      // operations in a round, apart from those of inner loops and callees
    int can_leave;    // before its items end
    int has_else;

    // In all calls so far.
    int64_t entries;
    int64_t rounds;
    int64_t python_rounds;
    int64_t credited_rounds; // with what a GPU would have saved
    int64_t work;            // of those
    int64_t uncompiled;      // work since the last variant was made
    int64_t inner_work;      // of the compiled loops in those rounds
    int64_t largest;         // elements in an array with which its steps have been seen to be small
    double source_length;    // of a variant that would not yet have repaid the compiler; or zero
    bool was_refused;
    bool is_dependent;  // so it was not compiled for the sake of threads
    bool is_for_tracer; // its steps are large, and their shapes are fixed
    unsigned variants;
    gnlp_variant *variant[GNLP_MOST_VARIANTS];

    gnlp_load load;
    bool has_met_aliases;
    unsigned kernels_asked;
    unsigned kernels;
    gnlp_variant *kernel[GNLP_MOST_VARIANTS];
    PyObject *no_kernel; // why it could not be one; or NULL
} gnlp_site;

typedef enum {
    GNLP_NOT_WEIGHED,
    GNLP_BEST_ON_HOST, // compiled
    GNLP_BEST_RECORDED // on a GPU
} gnlp_verdict;

// laps.c keeps this.
typedef struct {
    gnlp_variant *variant; // or NULL, unless they are under way
    bool has_begun;
    int failures;
    int64_t first_round; // of this lap
    int64_t segment;
    int64_t rounds;   // of the last one
    PyObject *launch; // its description; or NULL
    PyObject *arrays; // at its end
} gnlp_laps;

// One run of it, as an iterator.
typedef struct {
    PyObject_HEAD
    gnlp_site *site;
    gntr_trace *trace;
    PyObject *iterator; // NULL in a `while`
    PyObject *pattern;  // as convert/iteration.h describes; or None
    PyObject *roots[GNLP_ROOTS];
    int64_t length; // or -1
    double repeats; // the session's, outside of it
    int64_t round;
    int64_t items; // that the iterator has given
    int64_t python_rounds;
    int64_t due; // the session's work, at which it is looked at again
    bool has_ended;

    gntr_loops began; // the session's counts then
    double sizes[2];  // elements up to the head of the last rounds
    int changes;      // first rounds that grew, less those that shrank
    int64_t saved;    // operations, by compiled rounds
    bool was_direct;
    bool is_undecided; // so it may yet be compiled
    bool is_too_long;
    int asked; // for so many kernels
    bool stays_on_host;
    gnlp_verdict verdict; // of its last look for a GPU
    double entered;       // seconds, in the account of its kernel
    double round_saving;  // seconds, that one would then have saved
    gnlp_laps laps;
    PyObject *refusal; // why it is not compiled; or NULL
} gnlp_entry;

// A call that makes a loop's items, such as `zip(a, b)`, is kept as a tuple of these.
enum {
    GNLP_MARK, // the class of sites
    GNLP_CALLEE,
    GNLP_ARGUMENTS,
    GNLP_KEYWORDS,
    GNLP_MADE, // what it gave, until that is used
    GNLP_RECIPE_PARTS
};

// When gpunum/_loops/ should make a variant.
enum {
    GNLP_IN_ANY_CASE,
    GNLP_IF_SHAPES_CHANGE,
    GNLP_IF_INDEPENDENT
};

static inline gnlp_places gnlp_places_of(gnlp_entry *entry, gnlp_variant *variant) {
    return (gnlp_places){.variant = variant,
                         .frame = PyEval_GetFrame(),
                         .roots = entry->roots,
                         .border.trace = entry->trace};
}

// Its largest array has so many elements.
static inline double gnlp_size_of(const gnlp_entry *entry, int64_t largest) {
    return (double)gn_max(gn_max(entry->length, largest), 1);
}

// Calls one of gpunum/_loops/'s hooks, with the loop and its variables. It takes over `how`.
PyObject *gnlp_ask(gnlp_entry *entry, gnpy_hook_name hook, PyObject *how);

bool gnlp_add_loops(PyObject *module);
