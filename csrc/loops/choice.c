#include "loops/choice.h"

#include "convert/other.h"
#include "convert/steps.h"
#include "loops/batch.h"
#include "loops/variables.h"
#include "python/formula.h"
#include "python/hooks.h"
#include "python/options.h"

// These count operations, of which Python takes about ten in a microsecond.
enum {
    ENTERING = 64, // a compiled loop
    REFUSING = 160,
    FIRST_CREDIT = 20 * REFUSING,
    MOST_CREDIT = 1000 * REFUSING,
    PATIENCE = 20, // that a variant in debt regains each time that it is passed over
    // Work that must have been done, before the rounds that are left are believed to repay.
    EVIDENCE = 1500,
    EVIDENCE_IF_LEFT = 50000, // for a loop that may be left early
    LONG_WATCH = 20000,
    LONG_RUN = 1000, // of compiled rounds, which threads would speed up
};

enum {
    FUEL_A_WORK = 200,
    SHARING_COST = 4, // times that of compiling, which is all that threads must then repay
    MOSTLY = 8,
};

enum {
    // Elements for each operation.
    TINY_STEPS = 512,       // up to here, NumPy does better than the tracer
    SMALL_STEPS = 4096,     // and a compiled loop does
    DIRECT_STEPS = 1 << 14, // the same, once recording has been seen to lose
    CHANGES = 3,            // rounds in a row that grow, or that shrink
    FEW_ROUNDS = 32,
    SIZE_MARGIN = 4,
};

static int64_t compiled_rounds; // for the tests

void gnlp_enter(gnlp_entry *entry) {
    gntr_session *session = &entry->trace->session;
    entry->began = gntr_loops_now(entry->trace);
    entry->repeats = session->repeats;
    session->repeats =
        (session->repeats + 1) * (entry->length < 0 ? FEW_ROUNDS : (double)entry->length) - 1;
    entry->sizes[0] = entry->began.elements;
    entry->was_direct = session->rounds.is_direct;
    entry->is_undecided = !entry->site->was_refused && !entry->site->is_for_tracer;
    session->undecided_loops += entry->is_undecided;
    entry->due = entry->site->variants ? 0 : gntr_loop_work(session) + 1;
}

static void decide(gnlp_entry *entry, bool is_undecided) {
    entry->trace->session.undecided_loops += is_undecided - entry->is_undecided;
    entry->is_undecided = is_undecided;
}

// Once an inner loop is compiled, the rounds so far say nothing of those to come.
static void forget_if_outdated(gnlp_entry *entry) {
    gnlp_site *site = entry->site;
    if (entry->began.compilations != entry->trace->session.loops.compilations) {
        entry->began = gntr_loops_now(entry->trace);
        entry->saved += ENTERING;
        entry->python_rounds = site->uncompiled = 0;
        site->work = site->variants ? site->work : 0;
        site->python_rounds = site->variants ? site->python_rounds : 0;
    }
}

void gnlp_leave(gnlp_entry *entry) {
    forget_if_outdated(entry);
    gnlp_site *site = entry->site;
    gntr_session *session = &entry->trace->session;
    const int64_t work = gntr_loops_now(entry->trace).work - entry->began.work;
    if (entry->is_undecided && work + entry->saved >= ENTERING) {
        session->loops.promising += work + entry->saved;
    }
    decide(entry, false);
    if (session->refusal == entry->refusal) {
        session->refusal = NULL;
    }
    Py_XDECREF(entry->refusal);
    session->repeats = entry->repeats;
    site->entries++;
    site->rounds += entry->round;
    site->python_rounds += entry->python_rounds;
    site->work += work;
    site->uncompiled += work;
    if (site->variants && entry->saved > ENTERING) {
        session->loops.unmatched = entry->began.unmatched + work;
    }
    site->inner_work += session->loops.compiled - entry->began.compiled;
}

// What the rounds so far show.
typedef struct {
    int64_t work;
    int64_t inner_work; // of compiled loops
    bool is_mostly_shareable;
    double round_work;
    double steady_work; // of a round, without what only the first ones cost
    double round_fuel;  // that it would burn
    double rounds_left;
    double step_size; // or -1 before the first round
    double promising; // the share of the work that inner loops may yet compile, or have
    bool is_large;
    bool has_arrays;
    bool is_recorded;
} outlook;

static outlook look(gnlp_entry *entry) {
    const gnlp_site *site = entry->site;
    const gntr_loops now = gntr_loops_now(entry->trace);
    const int64_t rounds = entry->python_rounds;
    outlook seen = {.work = now.work - entry->began.work,
                    .inner_work = now.compiled - entry->began.compiled,
                    .has_arrays = now.elements > entry->began.elements,
                    .is_recorded = now.recorded > entry->began.recorded};
    const int64_t own_work = gn_max(seen.work - (now.unmatched - entry->began.unmatched), 0);
    seen.is_mostly_shareable = now.shareable - entry->began.shareable > MOSTLY * own_work;
    const double work = (double)gn_max(seen.work, 1);
    const double operations = (double)gn_max(now.operations - entry->began.operations, 1);
    seen.round_work = (work + (double)site->work) / (double)gn_max(rounds + site->python_rounds, 1);
    seen.steady_work =
        rounds ? fmin(work, GNTR_STEP_WORK * operations +
                                (now.elements - entry->began.elements) / GNTR_ELEMENTS_A_WORK) /
                     (double)rounds
               : 0;
    seen.round_fuel = (operations + now.elements - entry->began.elements +
                       (double)seen.inner_work * FUEL_A_WORK) /
                      (double)gn_max(rounds, 1);
    const int64_t usual = site->rounds / gn_max(site->entries, 1);
    seen.rounds_left = (double)(entry->length < 0 ? gn_max(entry->round, usual - entry->round)
                                                  : entry->length - entry->round);
    seen.step_size = rounds ? (now.elements - entry->began.elements) / operations : -1;
    seen.is_large =
        seen.step_size > (gntr_recording_loses(entry->trace) ? DIRECT_STEPS : SMALL_STEPS);
    seen.promising = (double)(now.promising - entry->began.promising) / work;
    const double *sizes = entry->sizes;
    if (rounds && rounds <= CHANGES + 2) {
        const double change = now.elements - 2 * sizes[0] + sizes[1];
        entry->changes += rounds > 2 ? (change > 0) - (change < 0) : 0;
        entry->sizes[1] = sizes[0];
        entry->sizes[0] = now.elements;
    }
    entry->due = gntr_loop_work(&entry->trace->session) +
                 (rounds < CHANGES + 2 ? 1 : gn_max(ENTERING, seen.work / 2));
    return seen;
}

// The tracer has the first claim on a call that is meant for a GPU, or for a replay.
static bool may_leave_tracer(const gnlp_entry *entry, const outlook *seen) {
    const gntr_session *session = &entry->trace->session;
    const bool is_claimed = (session->is_for_gpu && !session->small_steps) || session->symbols;
    if (is_claimed && seen->is_recorded && !session->rounds.is_direct) {
        return false;
    }
    return !seen->is_large || (abs(entry->changes) >= CHANGES && !entry->site->is_for_tracer);
}

// Before any round has been seen, only the sizes of the arrays can speak for it.
static bool suits(const gnlp_entry *entry, const gnlp_places *places, const outlook *seen) {
    const gntr_session *session = &entry->trace->session;
    const gnlp_variant *variant = places->variant;
    if (seen->step_size >= 0 || !variant->has_array_steps) {
        return true;
    }
    return (session->small_steps || !session->is_for_gpu) && !session->symbols &&
           (variant->shapes_change || places->largest <= SIZE_MARGIN * entry->site->largest);
}

typedef enum {
    FAILED = -1,
    NO_VARIANT,
    FOUND,
    NOT_YET
} search;

static search find_variant(gnlp_entry *entry, const outlook *seen, gnlp_places *places) {
    const gnlp_site *site = entry->site;
    for (int i = (int)site->variants - 1; i >= 0; i--) {
        *places = (gnlp_places){.variant = site->variant[i],
                                .frame = PyEval_GetFrame(),
                                .roots = entry->roots,
                                .border.trace = entry->trace};
        int found = gnlp_find_places(places);
        if (found == FOUND) {
            found = suits(entry, places, seen) ? gnlp_take_places(places) : NOT_YET;
        }
        if (found == FOUND) {
            return FOUND;
        }
        gnlp_release_places(places);
        if (found != NO_VARIANT) {
            return (search)found;
        }
    }
    return NO_VARIANT;
}

static PyObject *ask(gnlp_entry *entry, gnpy_hook_name hook, int how) {
    PyObject *variables = gnlp_copy_variables(PyEval_GetFrame());
    entry->trace->session.is_handing = true;
    PyObject *answer =
        variables ? gnpy_call_hook(hook, "(OOOO(OOO)i)", entry->trace, entry->site->source,
                                   PyEval_GetFrame(), variables, entry->roots[GNLP_GLOBALS],
                                   entry->roots[GNLP_RECIPE], entry->roots[GNLP_CELLS], how)
                  : NULL;
    entry->trace->session.is_handing = false;
    Py_XDECREF(variables);
    return answer;
}

// For the time that Python would take.
static bool is_worth_compiling(const gnlp_entry *entry, const outlook *seen) {
    const gnlp_site *site = entry->site;
    const gntr_session *session = &entry->trace->session;
    const int64_t done = site->uncompiled + seen->work;
    const bool is_believed = done >= (site->can_leave ? EVIDENCE_IF_LEFT : EVIDENCE);
    const double ahead = is_believed ? seen->steady_work * seen->rounds_left : 0;
    const bool must_be_known = session->rounds.is_direct && session->is_strict;
    return site->variants < GNLP_MOST_VARIANTS && (entry->python_rounds || site->variants) &&
           (must_be_known || (double)done + ahead >= (double)gnpy_compiling_cost);
}

// For the time that it would take when compiled, which threads could share. A long inner loop thus
// comes before the loop around it. Like all else here, that does not depend on their number.
static bool is_worth_sharing(const gnlp_entry *entry, const outlook *seen) {
    const gnlp_site *site = entry->site;
    const double run = seen->round_fuel * (double)entry->length / FUEL_A_WORK;
    const double all = (double)site->inner_work + run * fmax(entry->repeats + 1, 1);
    return site->variants < GNLP_MOST_VARIANTS && !site->is_dependent && !seen->is_large &&
           entry->python_rounds && (seen->inner_work || seen->work >= EVIDENCE) &&
           seen->rounds_left > 1 && run >= LONG_RUN &&
           all >= SHARING_COST * (double)gnpy_compiling_cost;
}

// Threads share only the outermost loop of a variant, so one around shared loops stays in Python.
// Returns a condition of site.h, or -1 if no variant is wanted.
static int wanted_variant(const gnlp_entry *entry, const outlook *seen) {
    if (!seen->is_mostly_shareable && is_worth_compiling(entry, seen)) {
        return seen->is_large ? GNLP_IF_SHAPES_CHANGE : GNLP_IN_ANY_CASE;
    }
    return is_worth_sharing(entry, seen) ? GNLP_IF_INDEPENDENT : -1;
}

static bool add_variant(gnlp_entry *entry, const outlook *seen, int condition) {
    gnlp_site *site = entry->site;
    PyObject *variant = ask(entry, GNPY_COMPILE_LOOP, condition);
    if (variant == Py_None && condition == GNLP_IF_INDEPENDENT) {
        site->is_dependent = true;
        return gnpy_went_well(variant);
    }
    site->uncompiled = -seen->work;
    site->inner_work = 0;
    if (variant && Py_IS_TYPE(variant, &gnlp_variant_type) && site->variants < GNLP_MOST_VARIANTS) {
        ((gnlp_variant *)variant)->credit = FIRST_CREDIT;
        // They are tried from the last, and one that refuses may hold for more than it must.
        unsigned place = site->variants++;
        for (; place > 0 && !((gnlp_variant *)variant)->run; place--) {
            site->variant[place] = site->variant[place - 1];
        }
        site->variant[place] = (gnlp_variant *)variant;
        entry->trace->session.loops.compilations += ((gnlp_variant *)variant)->run != NULL;
        entry->began.compilations = entry->trace->session.loops.compilations;
        return true;
    }
    site->is_for_tracer = variant != NULL;
    decide(entry, false);
    return gnpy_went_well(variant);
}

static void end(gnlp_entry *entry, int ending, PyObject *result) {
    gntr_session *session = &entry->trace->session;
    entry->has_ended = true;
    session->ending = ending == GN_BROKE && !entry->site->has_else ? GN_FINISHED : ending;
    Py_XSETREF(session->returned, result);
}

static bool note(gnlp_entry *entry, PyObject *refusal, double seconds) {
    return gnpy_went_well(gnpy_call_hook(GNPY_NOTE_LOOP, "(OOd)", entry->trace, refusal, seconds));
}

static bool run_compiled(gnlp_entry *entry, const outlook *seen, gnlp_places *places) {
    gntr_trace *trace = entry->trace;
    gntr_session *session = &trace->session;
    gnlp_variant *variant = places->variant;
    entry->site->was_refused = session->can_replay = false;
    entry->site->largest = gn_max(entry->site->largest, seen->step_size < 0 ? 0 : places->largest);
    decide(entry, true);
    gn_call call = {.options.cpu_threads = 1};
    if (!gncv_before_store(trace, NULL) || (variant->reads_lists && !gncv_yield_all(trace)) ||
        (gnlp_is_independent(variant) && !gnpy_call_begin(&call, NULL))) {
        gnlp_release_places(places);
        return false;
    }
    const double started = session->is_profiled ? gn_now() : 0;
    gnlp_run run = {
        .round = entry->round, .length = entry->length, .threads = call.options.cpu_threads};
    const bool ok = gnlp_run_batches(places, &run);
    const int64_t saved =
        (int64_t)fmin((double)(run.round - entry->round) * seen->round_work, 1e15);
    entry->saved += saved;
    const int64_t work = run.burnt / FUEL_A_WORK;
    session->loops.compiled += work;
    session->loops.shareable += gnlp_is_independent(variant) && work >= LONG_RUN ? work : 0;
    compiled_rounds += run.round - entry->round;
    entry->round = run.round;
    entry->is_too_long = run.is_too_long;
    entry->due = gntr_loop_work(session) + 1;
    variant->credit = gn_min(variant->credit + saved, MOST_CREDIT);
    session->rounds.is_direct &= entry->was_direct;
    session->rounds.is_slow = false;
    if (run.ending >= GN_REFUSED) {
        variant->credit -= REFUSING + (int64_t)(seen->round_work / 8);
        variant->last_reason = run.ending - GN_REFUSED;
    } else if (ok && run.ending != GN_PAUSED) {
        end(entry, run.ending, Py_XNewRef(run.result));
    }
    Py_XDECREF(run.result);
    return ok && (!session->is_profiled ||
                  gnpy_went_well(gnpy_call_hook(GNPY_NOTE_COMPILED_LOOP, "(OdiO)", trace,
                                                gn_now() - started, run.was_shared,
                                                variant->dependence)));
}

// As gpunum/_loops/as_written.py describes.
static bool run_as_written(gnlp_entry *entry, const outlook *seen) {
    PyObject *prepared = ask(entry, GNPY_AS_WRITTEN, 0);
    if (!prepared || prepared == Py_None) {
        entry->due = INT64_MAX;
        return gnpy_went_well(prepared);
    }
    PyObject *changed = PyDict_New();
    PyObject *round = changed ? PyLong_FromLongLong(entry->round) : NULL;
    PyObject *const *part = PySequence_Fast_ITEMS(prepared);
    PyObject *const arguments[] = {part[1], changed, entry->roots[GNLP_RECIPE],
                                   entry->iterator ? entry->iterator : Py_None, round};
    const double started = gn_now();
    PyObject *ending = round ? gncv_call_other(entry->trace, &gncv_unknown, part[0], arguments,
                                               Py_ARRAY_LENGTH(arguments), NULL)
                             : NULL;
    const gnpy_exception raised = gnpy_set_aside();
    PyObject *variables = changed ? gnlp_open_variables(PyEval_GetFrame()) : NULL;
    PyObject *name = NULL;
    PyObject *value = NULL;
    for (Py_ssize_t at = 0; variables && PyDict_Next(changed, &at, &name, &value);) {
        PyObject_SetItem(variables, name, value);
    }
    gnlp_close_variables(PyEval_GetFrame(), variables, true);
    const bool ok = gnpy_take_up(raised) && ending;
    if (ok && PyTuple_Check(ending)) {
        end(entry, GN_RETURNED, Py_NewRef(PyTuple_GET_ITEM(ending, 0)));
    } else if (ok) {
        end(entry, (int)PyLong_AsLong(ending), NULL);
    }
    Py_XDECREF(ending);
    Py_XDECREF(round);
    Py_XDECREF(changed);
    Py_DECREF(prepared);
    return ok && (!seen->has_arrays || note(entry, entry->refusal, gn_now() - started));
}

static bool refuse(gnlp_entry *entry, const outlook *seen, gnlp_variant *variant) {
    gntr_session *session = &entry->trace->session;
    variant->credit += PATIENCE;
    entry->site->was_refused = true;
    decide(entry, false);
    if (!entry->refusal) {
        entry->refusal = Py_XNewRef(PyTuple_GetItem(variant->reasons, variant->last_reason));
        session->refusal = entry->refusal;
        const bool is_reported =
            session->is_reported && (session->rounds.is_direct || !seen->has_arrays);
        if (!entry->refusal || (is_reported && (seen->has_arrays || !session->is_strict) &&
                                !note(entry, entry->refusal, 0))) {
            return false;
        }
    }
    // A few small rounds may come before large ones, which NumPy would then get.
    const bool is_alike = seen->rounds_left >= FEW_ROUNDS &&
                          (entry->python_rounds >= FEW_ROUNDS || seen->work >= LONG_WATCH);
    const bool gains = is_alike && (seen->step_size <= TINY_STEPS || session->rounds.is_direct) &&
                       seen->promising < 0.25 && session->small_steps &&
                       entry->items == entry->round;
    return !gains || run_as_written(entry, seen);
}

bool gnlp_choose(gnlp_entry *entry) {
    gntr_trace *trace = entry->trace;
    forget_if_outdated(entry);
    const outlook seen = look(entry);
    const double round_work = seen.round_work + (double)(seen.inner_work + entry->site->inner_work);
    const bool is_long = round_work * seen.rounds_left >= ENTERING || !gnpy_compiling_cost ||
                         (trace->session.is_strict && trace->session.rounds.is_direct);
    if (trace->mode == GNTR_EXPLAIN && trace->session.rounds.is_direct && entry->python_rounds) {
        entry->due = INT64_MAX;
        return gnpy_went_well(ask(entry, GNPY_EXPLAIN_LOOP, seen.is_large));
    }
    if (!is_long || entry->is_too_long || trace->mode != GNTR_CALL ||
        !may_leave_tracer(entry, &seen)) {
        if (seen.is_large && entry->python_rounds > CHANGES + 1) {
            decide(entry, false);
        }
        return true;
    }
    if (seen.is_recorded && seen.step_size >= 0 && seen.step_size <= TINY_STEPS &&
        entry->is_undecided) {
        gntr_note_small_loop(trace);
    }
    const int wanted = wanted_variant(entry, &seen);
    const int raises = entry->site->variants || wanted >= 0 ? gntr_errstate_raises() : true;
    if (raises) {
        return raises > 0;
    }
    gnlp_places places;
    search found = find_variant(entry, &seen, &places);
    if (found == NO_VARIANT && wanted >= 0) {
        found = add_variant(entry, &seen, wanted) ? find_variant(entry, &seen, &places) : FAILED;
    }
    if (found != FOUND) {
        return found != FAILED;
    }
    gnlp_variant *variant = places.variant;
    if (seen.is_large && !variant->shapes_change) {
        entry->site->is_for_tracer = true;
    } else if (variant->run && (variant->credit > 0 || !gnpy_compiling_cost)) {
        return run_compiled(entry, &seen, &places);
    }
    gnlp_release_places(&places);
    return seen.is_large || refuse(entry, &seen, variant);
}

static PyObject *count_rounds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromLongLong(compiled_rounds);
}

static PyObject *set_compiling_cost(PyObject *Py_UNUSED(module), PyObject *operations) {
    const int64_t before = gnpy_compiling_cost;
    gnpy_compiling_cost = PyLong_AsLongLong(operations);
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(before);
}

PyMethodDef gnlp_choice_methods[] = {{"set_compiling_cost", set_compiling_cost, METH_O, NULL},
                                     {"compiled_rounds", count_rounds, METH_NOARGS, NULL},
                                     {NULL, NULL, 0, NULL}};
