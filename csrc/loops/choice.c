#include "loops/choice.h"

#include "convert/other.h"
#include "convert/steps.h"
#include "loops/batch.h"
#include "loops/costs.h"
#include "loops/laps.h"
#include "loops/offload.h"
#include "loops/variables.h"
#include "python/formula.h"
#include "python/hooks.h"
#include "python/options.h"

// These count work.
enum {
    REFUSING = 160,
    FIRST_CREDIT = 20 * REFUSING,
    MOST_CREDIT = 1000 * REFUSING,
    PATIENCE = 20, // that a variant in debt regains each time that it is passed over
    LONG_WATCH = 20000,
    LONG_RUN = 1000, // of compiled rounds, which threads would speed up
};

enum {
    SHARING_COST = 4,    // times that of compiling, which is all that threads must then repay
    USUAL_SOURCE = 3000, // characters of C, which gnpy_compiling_cost is for
    TINY_STEPS = 512, // elements for each operation, up to which NumPy does better than the tracer
};

// For the tests.
static int64_t compiled_rounds;
static int64_t kernel_rounds;
static int64_t repeated_rounds;

// The tracer has the first claim on a replay, and on a call that is meant for a GPU unless the host
// is known to be faster, or gets the arrays in each round anyway.
static bool may_leave_tracer(const gnlp_entry *entry, const gnlp_outlook *seen) {
    const gntr_session *session = &entry->trace->session;
    const bool suits_host = seen->visits_host || entry->verdict == GNLP_BEST_ON_HOST;
    const bool is_claimed =
        (session->is_for_gpu && !session->small_steps && !suits_host) || session->symbols;
    if (entry->verdict == GNLP_BEST_RECORDED || session->rounds.is_cut_by_loop ||
        (is_claimed && seen->is_recorded && !session->rounds.is_direct)) {
        return false;
    }
    return !seen->is_large || (abs(entry->changes) >= GNLP_CHANGES && !entry->site->is_for_tracer);
}

// Before any round has been seen, only the sizes of the arrays can speak for it.
static bool suits(const gnlp_entry *entry, const gnlp_places *places, const gnlp_outlook *seen) {
    const gntr_session *session = &entry->trace->session;
    const gnlp_variant *variant = places->variant;
    if (gnlp_must_be_weighed(entry, places->largest)) {
        return false;
    }
    if (seen->step_size >= 0 || !variant->has_array_steps) {
        return true;
    }
    return (session->small_steps || !session->is_for_gpu || entry->verdict == GNLP_BEST_ON_HOST) &&
           !session->symbols &&
           (variant->shapes_change || places->largest <= GNLP_SIZE_MARGIN * entry->site->largest);
}

typedef enum {
    FAILED = -1,
    NO_VARIANT,
    FOUND,
    NOT_YET
} search;

static search find_variant(gnlp_entry *entry, const gnlp_outlook *seen, gnlp_places *places) {
    const gnlp_site *site = entry->site;
    for (int i = (int)site->variants - 1; i >= 0; i--) {
        *places = gnlp_places_of(entry, site->variant[i]);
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

// The work that a variant must save. A long one takes the compiler longer.
static double price_of(const gnlp_site *site) {
    return (double)gnpy_compiling_cost * fmax(site->source_length / USUAL_SOURCE, 1);
}

// For the time that Python would take.
static bool is_worth_compiling(const gnlp_entry *entry, const gnlp_outlook *seen) {
    const gnlp_site *site = entry->site;
    const gntr_session *session = &entry->trace->session;
    const bool must_be_known = session->rounds.is_direct && session->is_strict;
    return site->variants < GNLP_MOST_VARIANTS && (entry->python_rounds || site->variants) &&
           (must_be_known || gnlp_work_to_save(entry, seen) >= price_of(site));
}

// For the time that it would take when compiled, which threads could share. A long inner loop thus
// comes before the loop around it. Like all else here, that does not depend on their number.
static bool is_worth_sharing(const gnlp_entry *entry, const gnlp_outlook *seen) {
    const gnlp_site *site = entry->site;
    const double run = seen->round_fuel * (double)entry->length / GNLP_FUEL_A_WORK;
    const double all = (double)site->inner_work + run * fmax(entry->repeats + 1, 1);
    return site->variants < GNLP_MOST_VARIANTS && !site->is_dependent && !seen->is_large &&
           entry->python_rounds && (seen->inner_work || seen->work >= GNLP_EVIDENCE) &&
           seen->rounds_left > 1 && run >= LONG_RUN &&
           all >= fmax(SHARING_COST * (double)gnpy_compiling_cost, price_of(site));
}

// Threads share only the outermost loop of a variant, so one around shared loops stays in Python.
// Returns a condition of site.h, or -1 if no variant is wanted.
static int wanted_variant(const gnlp_entry *entry, const gnlp_outlook *seen) {
    if (!seen->is_mostly_shareable && is_worth_compiling(entry, seen)) {
        return seen->is_large ? GNLP_IF_SHAPES_CHANGE : GNLP_IN_ANY_CASE;
    }
    return is_worth_sharing(entry, seen) ? GNLP_IF_INDEPENDENT : -1;
}

static bool add_variant(gnlp_entry *entry, const gnlp_outlook *seen, int condition) {
    gnlp_site *site = entry->site;
    // A price that is known has been met, and the tests have everything compiled.
    const bool is_met = site->source_length > 0 || !gnpy_compiling_cost ||
                        condition == GNLP_IF_INDEPENDENT || entry->trace->session.is_strict;
    const double longest =
        is_met ? INFINITY
               : USUAL_SOURCE * gnlp_work_to_save(entry, seen) / (double)gnpy_compiling_cost;
    PyObject *variant = gnlp_ask(entry, GNPY_COMPILE_LOOP, Py_BuildValue("id", condition, longest));
    if (variant && PyLong_Check(variant)) {
        site->source_length = PyLong_AsDouble(variant);
        return gnpy_went_well(variant);
    }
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
    gnlp_decide(entry, false);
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

// After rounds that ran elsewhere. Returns the work that they saved.
static int64_t take_run(gnlp_entry *entry, const gnlp_outlook *seen, gnlp_run *run, bool ok) {
    gntr_session *session = &entry->trace->session;
    const int64_t saved =
        (int64_t)fmin((double)(run->round - entry->round) * seen->round_work, 1e15);
    entry->site->was_refused = session->can_replay = false;
    gnlp_decide(entry, true);
    entry->saved += saved;
    session->loops.compiled += run->burnt / GNLP_FUEL_A_WORK;
    compiled_rounds += run->round - entry->round;
    entry->round = run->round;
    entry->is_too_long = run->is_too_long;
    entry->due = gntr_loop_work(session) + 1;
    session->rounds.is_direct &= entry->was_direct;
    session->rounds.is_slow = false;
    if (ok && run->ending != GN_PAUSED && run->ending < GN_REFUSED) {
        end(entry, run->ending, Py_XNewRef(run->result));
    }
    Py_XDECREF(run->result);
    return saved;
}

static bool run_compiled(gnlp_entry *entry, const gnlp_outlook *seen, gnlp_places *places) {
    gntr_trace *trace = entry->trace;
    gntr_session *session = &trace->session;
    gnlp_variant *variant = places->variant;
    gnlp_site *site = entry->site;
    site->largest = gn_max(site->largest, seen->step_size < 0 ? 0 : places->largest);
    site->load.size = seen->step_size < 0 ? site->load.size : gnlp_size_of(entry, places->largest);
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
    // The first rounds of a triangular loop say little of the rest.
    const double fuel = (double)run.burnt / (double)gn_max(run.round - entry->round, 1);
    if (fuel > GNLP_SIZE_MARGIN * site->load.round_fuel) {
        site->load.growth *= fuel / fmax(site->load.round_fuel, 1);
        site->load.round_fuel = fuel;
    }
    // As with a segment, "auto" counts the work wherever it ran.
    session->seen.library_seconds += entry->round_saving * (double)(run.round - entry->round);
    site->credited_rounds += entry->round_saving > 0 ? run.round - entry->round : 0;
    session->loops.on_host++;
    variant->credit = gn_min(variant->credit + take_run(entry, seen, &run, ok), MOST_CREDIT);
    const int64_t work = run.burnt / GNLP_FUEL_A_WORK;
    session->loops.shareable += gnlp_is_independent(variant) && work >= LONG_RUN ? work : 0;
    if (run.ending >= GN_REFUSED) {
        variant->credit -= REFUSING + (int64_t)(seen->round_work / 8);
        variant->last_reason = run.ending - GN_REFUSED;
    }
    return ok && (!session->is_profiled ||
                  gnpy_went_well(gnpy_call_hook(GNPY_NOTE_COMPILED_LOOP, "(OdiO)", trace,
                                                gn_now() - started, run.was_shared,
                                                variant->dependence)));
}

// Whether a GPU has taken the rounds that it could, after which Python takes one; or -1.
static int run_on_gpu(gnlp_entry *entry, const gnlp_outlook *seen) {
    gnlp_run run = {.ending = GN_PAUSED, .round = entry->round, .length = entry->length};
    const int has_run = gnlp_offload(entry, seen, &run);
    if (has_run) {
        kernel_rounds += run.round - entry->round;
        take_run(entry, seen, &run, has_run > 0);
    }
    PyObject *why = entry->site->no_kernel;
    if (!has_run && why && entry->trace->session.is_profiled &&
        !gnpy_went_well(gnpy_call_hook(GNPY_NOTE_NO_KERNEL, "(O)", why))) {
        return -1;
    }
    return has_run > 0 && entry->stays_on_host ? false : has_run;
}

// As gpunum/_loops/as_written.py describes.
static bool run_as_written(gnlp_entry *entry, const gnlp_outlook *seen) {
    PyObject *prepared = gnlp_ask(entry, GNPY_AS_WRITTEN, PyLong_FromLong(0));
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

static bool refuse(gnlp_entry *entry, const gnlp_outlook *seen, gnlp_variant *variant) {
    gntr_session *session = &entry->trace->session;
    variant->credit += PATIENCE;
    entry->site->was_refused = true;
    gnlp_decide(entry, false);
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
    const bool is_alike = seen->rounds_left >= GNLP_FEW_ROUNDS &&
                          (entry->python_rounds >= GNLP_FEW_ROUNDS || seen->work >= LONG_WATCH);
    const bool gains = is_alike && (seen->step_size <= TINY_STEPS || session->rounds.is_direct) &&
                       seen->promising < 0.25 && session->small_steps &&
                       entry->items == entry->round;
    return !gains || run_as_written(entry, seen);
}

static bool choose_on_host(gnlp_entry *entry, const gnlp_outlook *seen, bool is_long) {
    gntr_trace *trace = entry->trace;
    if (!is_long || entry->is_too_long || trace->mode != GNTR_CALL ||
        !may_leave_tracer(entry, seen)) {
        if (seen->is_large && entry->python_rounds > GNLP_CHANGES + 1) {
            gnlp_decide(entry, false);
        }
        return true;
    }
    if (seen->is_recorded && seen->step_size >= 0 && seen->step_size <= TINY_STEPS &&
        entry->is_undecided) {
        gntr_note_small_loop(trace);
    }
    const int wanted = wanted_variant(entry, seen);
    const int raises = entry->site->variants || wanted >= 0 ? gntr_errstate_raises() : true;
    if (raises) {
        return raises > 0;
    }
    gnlp_places places;
    search found = find_variant(entry, seen, &places);
    if (found == NO_VARIANT && wanted >= 0) {
        found = add_variant(entry, seen, wanted) ? find_variant(entry, seen, &places) : FAILED;
    }
    if (found != FOUND) {
        return found != FAILED;
    }
    gnlp_variant *variant = places.variant;
    if (seen->is_large && !variant->shapes_change) {
        entry->site->is_for_tracer = true;
    } else if (variant->run && (variant->credit > 0 || !gnpy_compiling_cost)) {
        return run_compiled(entry, seen, &places);
    }
    gnlp_release_places(&places);
    return seen->is_large || refuse(entry, seen, variant);
}

bool gnlp_choose(gnlp_entry *entry) {
    gntr_trace *trace = entry->trace;
    if (entry->laps.variant) {
        const int64_t round = entry->round;
        const bool ok = gnlp_go_on_with_laps(entry);
        repeated_rounds += entry->round - round;
        return ok;
    }
    gnlp_outlook seen = gnlp_look(entry);
    const double round_work = seen.round_work + (double)(seen.inner_work + entry->site->inner_work);
    const bool is_long = round_work * seen.rounds_left >= GNLP_ENTERING || !gnpy_compiling_cost ||
                         (trace->session.is_strict && trace->session.rounds.is_direct);
    if (trace->mode == GNTR_EXPLAIN && trace->session.rounds.is_direct && entry->python_rounds) {
        entry->due = INT64_MAX;
        return gnpy_went_well(gnlp_ask(entry, GNPY_EXPLAIN_LOOP, PyBool_FromLong(seen.is_large)));
    }
    const int has_run = is_long || entry->site->kernels ? run_on_gpu(entry, &seen) : false;
    if (has_run || entry->laps.variant) {
        return has_run >= 0;
    }
    seen.is_large &= !seen.is_slow_to_record || gnlp_is_near_gpu(&trace->session);
    return choose_on_host(entry, &seen, is_long);
}

static PyObject *count_rounds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromLongLong(compiled_rounds);
}

static PyObject *count_kernel_rounds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromLongLong(kernel_rounds);
}

static PyObject *count_repeated_rounds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromLongLong(repeated_rounds);
}

static PyObject *set_compiling_cost(PyObject *Py_UNUSED(module), PyObject *operations) {
    const int64_t before = gnpy_compiling_cost;
    gnpy_compiling_cost = PyLong_AsLongLong(operations);
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(before);
}

PyMethodDef gnlp_choice_methods[] = {{"set_compiling_cost", set_compiling_cost, METH_O, NULL},
                                     {"compiled_rounds", count_rounds, METH_NOARGS, NULL},
                                     {"kernel_rounds", count_kernel_rounds, METH_NOARGS, NULL},
                                     {"repeated_rounds", count_repeated_rounds, METH_NOARGS, NULL},
                                     {NULL, NULL, 0, NULL}};
