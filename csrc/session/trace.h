// _core.Trace. Inside `with trace:`, operations on its values are recorded.
#pragma once

#include "record/record.h"
#include "session/store.h"

#include "python/account.h"

// What a trace is for. It never changes. The first two must run as one program.
typedef enum {
    GNTR_EAGER,   // one step, which runs before any of the user's code can change an array
    GNTR_FORMULA, // an integrand, or a function of Dask's arrays
    GNTR_STEP,    // one step on DeviceArrays that needs numbers on its way
    GNTR_CALL,    // a fused function
    GNTR_EXPLAIN, // the same, but nothing of the caller's is written
} gntr_mode;

// rounds.c keeps this.
typedef struct {
    int64_t steps; // so far
    gntr_site at;  // of the last
    gntr_table sites;
    gntr_table histories;

    bool is_cut_by_loop; // which knows the heads of its rounds
    gntr_site anchor;
    bool anchor_jumps_back;
    int64_t anchor_step;
    int64_t period;

    int tiny_streak;
    int64_t streak_began; // as the record's sizable_operations were then
    bool shapes_change;
    gntr_table programs;
    int programs_seen;
    double debt;         // seconds of scheduling that NumPy's would not have made up for
    double loss;         // the same for all else that recent segments have cost
    int steps_in_python; // of this segment

    bool is_slow;         // so it turns direct before the user's next step
    int slowness;         // a gntr_slowness
    bool is_direct;       // NumPy does each step at once
    int returns;          // from being direct
    double recorded_work; // since then
    int64_t large_work;
    int64_t direct_operations;
    int64_t large_direct_steps;
    double direct_since; // it was last reported
    int64_t elements_read;
    int64_t elements_on_gpu; // that were read one by one, since an array was fetched for that
} gntr_rounds;

// What csrc/loops/ goes by. Each count only grows.
typedef struct {
    int64_t operations; // in the source, that Python has taken
    int64_t work;       // the same, but each counts for the time that it takes
    int64_t promising;  // the work of loops that may yet be compiled, or have been
    int64_t recorded;   // steps
    int64_t ruled;      // those of them that a rule in Python took
    int64_t compilations;
    int64_t compiled;    // work that takes as long as the compiled rounds have
    int64_t shareable;   // the part of that in long runs of independent rounds
    int64_t unmatched;   // Python's work in loops whose other rounds were compiled
    int64_t compactions; // of selections
    int64_t on_host;     // runs of compiled rounds there
    double rounds;       // of loops that have ended, inner ones included
    double elements;     // of all steps
} gntr_loops;

// Work that waits in the launch queue.
typedef struct gntr_task {
    // It counts `times` down if it has run, which it may have in spite of an exception.
    bool (*run)(struct gntr_task *task);
    void (*discard)(struct gntr_task *task);
    struct gntr_task *next;
    int64_t times;
} gntr_task;

// queue.c keeps this.
typedef struct {
    gntr_task *first;
    gntr_task *last;
    int tasks;
    double seconds;
} gntr_queue;

// A real array that other code may hold, and the value that stands for it. aliases.c keeps these.
typedef struct {
    PyObject *array;
    struct gntr_value *value;
    const char *begin;
    const char *end;
} gntr_alias;

typedef struct {
    gntr_alias *each;
    int count;
    int capacity;
    int64_t new_bytes; // since the last sweep
} gntr_aliases;

// Which steps on real arrays of at most GNTR_SMALL elements are left to NumPy.
typedef enum {
    GNTR_NO_SMALL_STEP,
    GNTR_EXACT_SMALL_STEPS, // those whose bits do not depend on an order of additions
    GNTR_ALL_SMALL_STEPS,
} gntr_small_steps;

// All that outlasts a segment.
typedef struct {
    // Its arrays.
    int64_t segment;  // counts them
    PyObject *stores; // a list with one for each of the record's arrays; NULL if eager
    gntr_aliases aliases;
    PyObject *snapshots;      // a dict of the values that gntr_value_of_snapshot shares; or NULL
    PyObject *escapes;        // a dict, as escapes.h describes; or NULL
    int64_t noted_for_good;   // counts those
    int64_t sweep_escapes_at; // their number
    PyObject *borrowed; // a dict from the id of another library's array to it and ours; or NULL
    PyObject *copies;   // a list of converted functions, which convert/callees.c keeps; or NULL
    struct gntr_idleness *idleness; // a table, which convert/idle.c keeps; or NULL
    int64_t calls;                  // of Python functions
    int64_t
        yielded_at; // marks that all was given to other code, and nothing has escaped since; or 0
    struct gntr_value *alive;   // all its values, the newest first
    struct gntr_value *pending; // the roots whose memory is a node, the newest first
    int64_t most_bytes;         // of an array that it was given
    int64_t fetched;            // bytes that were copied from a GPU to be lent

    // What the function has done, or may do.
    bool is_converted; // so all that it does to memory comes by way of csrc/convert/
    bool is_script;    // or a cell, in which a DeviceArray does its own arithmetic
    bool may_write;    // as its source shows
    gntr_small_steps small_steps;
    int64_t middling_steps; // that NumPy has taken on arrays which are not quite small
    bool is_plain;          // so far it can still run as one program that writes only to new arrays
    bool can_replay;        // it has not looked at a number that a replay would change
    gntr_rounds rounds;

    // Its loops.
    gntr_loops loops;      // without what gntr_loops_now adds
    double repeats;        // about as often as the running loops will come here, less one
    int undecided_loops;   // that are running
    PyObject *refusal;     // borrowed: why the innermost is not compiled; or NULL
    PyObject *last_launch; // its description, while the record is cut by a loop; or NULL
    int ending;            // of the last, if its rounds ran elsewhere
    PyObject *returned;    // by them; or NULL
    bool is_for_gpu;       // by `device=`, or by where its arrays are

    // Steps that are handed over.
    bool is_strict;
    bool is_reported; // each step of other code is, and not only one that takes arrays off a GPU
    bool is_profiled;
    double began;
    PyObject *weights;   // for a report, a dict of the work by the user's file and line; or NULL
    PyObject *last_site; // its key for the last step; or NULL
    double weighed;      // of the segment's weight
    bool is_handing;     // other code is running, and sees no trace

    // Where it runs.
    PyObject *device; // the argument
    int resident_on;  // as in gnpy_placement
    int last_device;
    int running_on;        // a GPU that has not been waited for; or GN_CPU
    double queued_seconds; // of the work that it has been given since
    bool has_left_gpu;
    gn_cost seen;       // of all segments so far
    gnpy_credit credit; // whose owner it holds
    gntr_queue queue;
    bool is_busy; // a segment is running

    // How it ends, if not by returning.
    bool is_interrupted; // by Ctrl-C, so what is left should be done soon
    bool is_frozen;      // as freeze.h describes
    PyObject *failure;   // the class and arguments of what lost the record; or NULL

    // While it is open.
    PyObject *token;
    PyObject *outer;
    const PyThreadState *thread;
    const PyObject *context;
    void *outer_on_thread;
    uintptr_t opener; // the frame that opened it, if it has segments

    // Python's; each may be NULL. gpunum/_core.pyi describes them.
    PyObject *symbols;
    PyObject *handovers;
    PyObject *observer;
    PyObject *bar;
} gntr_session;

typedef struct {
    PyObject_HEAD
    gntr_mode mode;
    gntr_record record;
    gntr_session session;
} gntr_trace;

// Whether it may run in several programs, and give up real numbers in between.
static inline bool gntr_has_segments(const gntr_trace *trace) {
    return trace->mode >= GNTR_STEP;
}

static inline bool gntr_has_escapes(const gntr_session *session) {
    return session->escapes && PyDict_GET_SIZE(session->escapes) > 0;
}

enum {
    GNTR_ELEMENTS_A_WORK = 128,
    GNTR_STEP_WORK = 8 // of a step on arrays, or a call
};

static inline int64_t gntr_loop_work(const gntr_session *session) {
    return session->loops.operations + session->loops.work +
           GNTR_STEP_WORK * (session->calls + session->rounds.steps) +
           (int64_t)(session->loops.elements / GNTR_ELEMENTS_A_WORK);
}

static inline gntr_loops gntr_loops_now(const gntr_trace *trace) {
    const gntr_session *session = &trace->session;
    return (gntr_loops){.operations = session->loops.operations + GNTR_STEP_WORK * session->calls,
                        .work = gntr_loop_work(session) +
                                (int64_t)(trace->record.tally.work / GNTR_ELEMENTS_A_WORK),
                        .promising = session->loops.promising,
                        .compilations = session->loops.compilations,
                        .compiled = session->loops.compiled,
                        .shareable = session->loops.shareable,
                        .unmatched = session->loops.unmatched,
                        .compactions = session->loops.compactions,
                        .on_host = session->loops.on_host,
                        .rounds = session->loops.rounds,
                        .recorded = session->rounds.steps,
                        .ruled = session->loops.ruled,
                        .elements = session->loops.elements + trace->record.tally.work};
}

// Before NumPy takes a step.
static inline void gntr_count_step(gntr_session *session, int64_t elements) {
    session->loops.work += elements > 1 ? GNTR_STEP_WORK : 0;
    session->loops.elements += (double)gn_max(elements, 1);
}

bool gntr_prepare_tracing(PyTypeObject *type);
gntr_trace *gntr_trace_new(PyObject *name, gntr_mode mode);

bool gntr_open(gntr_trace *trace);
bool gntr_close(gntr_trace *trace);
// Borrowed: the one that this thread is recording; or NULL.
gntr_trace *gntr_current(void);
// The same if that is a converted call's, which converted code must ask all the time.
extern _Thread_local gntr_trace *gntr_innermost;
static inline gntr_trace *gntr_converted(void) {
    gntr_trace *trace = gntr_innermost;
    return trace && trace->session.is_converted && !trace->session.is_handing &&
                   !trace->session.is_busy
               ? trace
               : NULL;
}

// Whether code that we cannot see may read or write the store's memory between any two steps. Then
// each read takes a snapshot, and each write happens at once.
static inline bool gntr_is_open_to_others(const gntr_trace *trace, const gntr_store *store) {
    const bool is_unseen = trace->mode == GNTR_CALL && !trace->session.is_converted;
    return gntr_is_lent(store) ||
           (is_unseen && store->home && store->given == store->home && !store->is_fixed &&
            !store->is_symbolic && PyArray_Check(store->home));
}

// Makes the store one of this segment's arrays, unless it is already.
bool gntr_enlist(gntr_trace *trace, gntr_store *store);
// The node for a view of it; or -1.
int64_t gntr_record_input(gntr_trace *trace, gntr_store *store, int64_t offset,
                          const gn_view *view);
