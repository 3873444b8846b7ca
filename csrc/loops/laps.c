#include "loops/laps.h"

#include "loops/outlook.h"
#include "loops/residents.h"
#include "python/program.h"
#include "session/estimate.h"
#include "session/launch.h"
#include "session/queue.h"
#include "session/rounds.h"
#include "session/segment.h"
#include "python/interrupts.h"

// Of a launch's description.
enum {
    PROGRAM,
    INPUTS,
    OUTPUTS,
    NUMBERS,
};

enum {
    MANY_STEPS = 4096, // too many for a lap, and enough for several
    TRIES = 2,         // with each length of lap
};

// Two or three buffers may take turns.
static const int multiples[] = {1, 2, 6};

void gnlp_begin_laps(gnlp_entry *entry, gnlp_variant *variant) {
    gntr_session *session = &entry->trace->session;
    const double steps = entry->site->load.steps;
    if (!entry->laps.has_begun && steps < MANY_STEPS &&
        steps * (double)entry->length >= MANY_STEPS) {
        gnlp_decide(entry, false);
        session->rounds.is_cut_by_loop = true;
        entry->laps = (gnlp_laps){.variant = variant,
                                  .has_begun = true,
                                  .first_round = entry->round - entry->python_rounds,
                                  .segment = session->segment};
        entry->due = 0;
    }
}

void gnlp_end_laps(gnlp_entry *entry) {
    if (entry->laps.variant) {
        entry->trace->session.rounds.is_cut_by_loop = false;
        entry->laps.variant = NULL;
        entry->due = INT64_MAX;
        Py_CLEAR(entry->trace->session.last_launch);
        Py_CLEAR(entry->laps.launch);
        Py_CLEAR(entry->laps.arrays);
    }
}

static PyObject *part_of(PyObject *launch, int part) {
    return PyTuple_GET_ITEM(launch, part);
}

// Or -1.
static int place_among(PyObject *launch, int part, const PyObject *store) {
    int place = (int)PyTuple_GET_SIZE(part_of(launch, part)) - 1;
    while (place >= 0 && PyTuple_GET_ITEM(part_of(launch, part), place) != store) {
        place--;
    }
    return place;
}

// A step on the host would not be in the launch.
static bool is_written_by(PyObject *launch, gntr_value *value) {
    const gntr_store *store = gntr_root_of(value)->memory.store;
    return store && !store->copy[GNTR_HOST] && place_among(launch, OUTPUTS, (PyObject *)store) >= 0;
}

// A store and a view for each of the loop's arrays; or None if they do not suit.
static PyObject *describe_arrays(gnlp_entry *entry, PyObject *launch) {
    gnlp_places places = gnlp_places_of(entry, entry->laps.variant);
    gnlp_residents residents;
    int holds = gnlp_find_residents(&places, &residents);
    holds = holds > 0 ? gnlp_hold_but_for_layouts(&places) : holds;
    for (Py_ssize_t i = 0; holds > 0 && i < PyTuple_GET_SIZE(residents.written); i++) {
        holds = is_written_by(launch, (gntr_value *)PyTuple_GET_ITEM(residents.written, i));
    }
    PyObject *all = holds > 0 ? PyTuple_New(PyTuple_GET_SIZE(residents.values)) : NULL;
    for (Py_ssize_t i = 0; all && i < PyTuple_GET_SIZE(all); i++) {
        gntr_value *value = (gntr_value *)PyTuple_GET_ITEM(residents.values, i);
        const gntr_memory *memory = &gntr_root_of(value)->memory;
        const Py_ssize_t bytes = value->view.rank * (Py_ssize_t)sizeof(int64_t);
        PyObject *one = memory->store && memory->node < 0
                            ? Py_BuildValue("O(Ly#y#)", memory->store, (long long)value->offset,
                                            value->view.shape, bytes, value->view.stride, bytes)
                            : NULL;
        PyTuple_SET_ITEM(all, i, one);
        if (!one) {
            Py_CLEAR(all);
        }
    }
    gnlp_release_residents(&places, &residents);
    return all || PyErr_Occurred() ? all : Py_NewRef(Py_None);
}

// Whether one lap has the first store where the next has the second.
static bool follows(PyObject *before, PyObject *now, PyObject *first, PyObject *second) {
    const int place = place_among(before, OUTPUTS, first);
    return place == place_among(now, OUTPUTS, second) && (first == second || place >= 0);
}

// For each input: the result of the lap before that it was; or -1 if it is the same in each lap.
static bool find_sources(PyObject *before, PyObject *now, int *source) {
    bool are_found = true;
    for (int i = 0; are_found && i < PyTuple_GET_SIZE(part_of(now, INPUTS)); i++) {
        const gntr_store *store = gntr_store_at(part_of(now, INPUTS), i);
        PyObject *earlier = PyTuple_GET_ITEM(part_of(before, INPUTS), i);
        const bool stays = earlier == (PyObject *)store;
        source[i] = stays ? -1 : place_among(before, OUTPUTS, (PyObject *)store);
        are_found = stays ? follows(before, now, earlier, earlier)
                          : source[i] >= 0 && !store->home && !store->is_borrowed &&
                                !gntr_store_at(part_of(now, OUTPUTS), source[i])->home;
    }
    return are_found;
}

static bool are_alike(const gnlp_laps *laps, PyObject *launch, PyObject *arrays) {
    bool are = laps->launch && part_of(laps->launch, PROGRAM) == part_of(launch, PROGRAM) &&
               PyObject_RichCompareBool(part_of(laps->launch, NUMBERS), part_of(launch, NUMBERS),
                                        Py_EQ) > 0 &&
               PyTuple_GET_SIZE(laps->arrays) == PyTuple_GET_SIZE(arrays);
    for (Py_ssize_t i = 0; are && i < PyTuple_GET_SIZE(arrays); i++) {
        PyObject *const *before = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(laps->arrays, i));
        PyObject *const *now = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(arrays, i));
        are = follows(laps->launch, launch, before[0], now[0]) &&
              PyObject_RichCompareBool(before[1], now[1], Py_EQ) > 0;
    }
    return are;
}

// The stores stay those of the variables. Each input is given the array of its source.
static bool launch_again(gntr_trace *trace, PyObject *launch, const int *source, bool *is_taken) {
    const int inputs = (int)PyTuple_GET_SIZE(part_of(launch, INPUTS));
    PyObject *array[inputs + 1];
    for (int i = 0; i < inputs; i++) {
        const gntr_store *store =
            source[i] < 0 ? NULL : gntr_store_at(part_of(launch, OUTPUTS), source[i]);
        array[i] =
            store ? Py_XNewRef(store->copy[store->copy[GNTR_GPU] ? GNTR_GPU : GNTR_HOST]) : NULL;
    }
    for (int i = 0; i < inputs; i++) {
        if (array[i]) {
            gntr_store_hold(gntr_store_at(part_of(launch, INPUTS), i),
                            PyArray_Check(array[i]) ? GNTR_HOST : GNTR_GPU, array[i]);
            Py_DECREF(array[i]);
        }
    }
    trace->session.is_busy = true;
    const bool ok = gntr_launch_segment(trace, launch, false, is_taken);
    trace->session.is_busy = false;
    return ok;
}

// Python takes the last round, which sets its variables. Another thread may have changed what the
// rounds read, or a signal's handler, so the places are looked at again after each launch.
static bool repeat(gnlp_entry *entry, PyObject *launch, const int *source, int64_t rounds) {
    gnlp_places places = gnlp_places_of(entry, entry->laps.variant);
    bool ok = gnlp_find_places(&places) > 0;
    while (ok && entry->round + rounds < entry->length && gnlp_are_unchanged(&places)) {
        bool is_taken = false;
        ok = launch_again(entry->trace, launch, source, &is_taken) && gnpy_hear_signals();
        entry->round += is_taken ? rounds : 0;
        entry->trace->session.loops.compiled +=
            (int64_t)((double)rounds * entry->site->load.round_fuel / GNLP_FUEL_A_WORK);
    }
    gnlp_release_places(&places);
    entry->trace->session.can_replay = false;
    gnlp_end_laps(entry);
    return !PyErr_Occurred();
}

static bool end_lap(gnlp_entry *entry, int64_t rounds) {
    gntr_trace *trace = entry->trace;
    gnlp_laps *laps = &entry->laps;
    const bool is_whole = trace->session.segment == laps->segment;
    Py_CLEAR(trace->session.last_launch);
    if (!gntr_flush(trace, NULL, false)) {
        return false;
    }
    laps->first_round = entry->round;
    laps->segment = trace->session.segment;
    PyObject *launch = trace->session.last_launch;
    const bool is_one_program =
        is_whole && launch && Py_IS_TYPE(part_of(launch, PROGRAM), &gnpy_program_type);
    // Kernels that are being compiled should not be waited for before the second lap.
    const bool is_ready = is_one_program && laps->rounds == rounds;
    laps->rounds = rounds;
    if (is_ready && !gntr_catch_up(trace)) {
        return false;
    }
    PyObject *arrays = is_ready ? describe_arrays(entry, launch) : Py_NewRef(Py_None);
    if (!arrays) {
        return false;
    }
    int source[is_ready ? PyTuple_GET_SIZE(part_of(launch, INPUTS)) + 1 : 1];
    const bool repeats = arrays != Py_None && are_alike(laps, launch, arrays) &&
                         find_sources(laps->launch, launch, source);
    const bool was_due =
        laps->launch || (is_ready && arrays == Py_None && trace->session.last_device >= 0);
    laps->failures += !repeats && (was_due || !is_one_program);
    Py_XSETREF(laps->launch, arrays == Py_None ? NULL : Py_NewRef(launch));
    Py_XSETREF(laps->arrays, arrays);
    return !repeats || repeat(entry, launch, source, rounds);
}

bool gnlp_go_on_with_laps(gnlp_entry *entry) {
    gntr_trace *trace = entry->trace;
    const int64_t rounds = entry->round - entry->laps.first_round;
    const size_t attempt = entry->laps.failures / TRIES;
    if (attempt >= Py_ARRAY_LENGTH(multiples) || trace->session.rounds.is_direct) {
        entry->laps.variant->kernel.is_uniform = false; // so its kernel may take the rest
        gnlp_end_laps(entry);
        entry->due = 0;
        return true;
    }
    const bool is_due = rounds && rounds % multiples[attempt] == 0 &&
                        entry->round < entry->length &&
                        (gntr_is_long(trace) || trace->session.segment != entry->laps.segment ||
                         gntr_running_seconds(trace) > gntr_brief_seconds / 2);
    return !is_due || (end_lap(entry, rounds) && gnpy_hear_signals());
}
