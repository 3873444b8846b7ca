#include "loops/batch.h"

#include "cpu/slice_sum.h"
#include "loops/blocks.h"
#include "loops/call.h"
#include "loops/tasks.h"
#include "loops/undo.h"
#include "python/interrupts.h"

enum {
    FEW_CHANGES = 1 << 16,  // words, after which a batch pauses
    FEW_BYTES = 1 << 20,    // the same for blocks that replace those which lists have taken
    MOST_CHANGES = 1 << 26, // words
    CHANGE_WORDS = 4,
    // A pause copies the arrays that the rounds have made, so large ones make a batch longer.
    FUEL_A_COPIED_BYTE = 4,
    MOST_COPIED = 4 * GN_FUEL,
};

// To a list. An item with arrays is made at the end, from the words that follow this.
typedef struct {
    PyObject *list;
    long index;
    PyObject *old;         // NULL if it was appended
    const gnlp_type *type; // NULL if it has been made
} change;

typedef struct {
    gnlp_logged logged;
    gnlp_places *places;
    long *changes; // each ends in its own length
    long changed;
    long capacity;
    long retired_bytes;
    long least_fuel;
    bool is_stale;
    gnlp_border called; // holds the last call's result
} batch;

static void *refuse_unless_interrupted(void) {
    if (!gnpy_is_interrupted()) {
        PyErr_Clear();
    }
    return NULL;
}

// Lets signal handlers and other threads run.
static bool take_turns(void) {
    PyEval_RestoreThread(PyEval_SaveThread());
    return gnpy_hear_signals();
}

static int poll(gn_batch *given) {
    batch *self = (batch *)given;
    if (given->stop) {
        // The round is probably about to end.
        given->stop = given->burnt < self->least_fuel ? given->stop : 0;
        return true;
    }
    self->is_stale = !take_turns() || !gnlp_are_unchanged(self->places);
    return !self->is_stale;
}

static gn_owner *grow(gn_batch *given, const gn_owner *old, long bytes) {
    batch *self = (batch *)given;
    self->retired_bytes += old != &given->none && old->capacity < 0 ? bytes : 0;
    given->stop = self->retired_bytes > FEW_BYTES ? 0 : given->stop;
    return (gn_owner *)gnlp_new_owner(&self->places->border, gn_max(bytes, 2 * old->capacity));
}

static int get(gn_batch *given, void *list, long index, int type, long *words) {
    batch *self = (batch *)given;
    PyObject *item = PySequence_Fast_GET_ITEM((PyObject *)list, index);
    const gnlp_type *own = &self->places->variant->type[type];
    for (long i = 0; i < own->count; i++) {
        if (own->form[i].object == (PyObject *)Py_TYPE(item)) {
            words[0] = i;
            return gnlp_take_number(&own->form[i], item, words + 1 + 2 * i);
        }
    }
    return false;
}

static bool make_room_for_change(batch *self, long words) {
    if (self->changed + words > self->capacity) {
        const long capacity = 2 * (self->changed + words);
        long *larger =
            capacity > MOST_CHANGES ? NULL : PyMem_Realloc(self->changes, capacity * sizeof(long));
        self->logged.is_full = !larger;
        self->changes = larger ? larger : self->changes;
        self->capacity = larger ? capacity : self->capacity;
        self->logged.batch.stop = capacity > FEW_CHANGES ? 0 : self->logged.batch.stop;
    }
    return !self->logged.is_full;
}

static int put(gn_batch *given, void *list, long index, int number, const long *words) {
    batch *self = (batch *)given;
    const gnlp_type *type = &self->places->variant->type[number];
    const bool waits = gnlp_retire(type, words);
    const long all = CHANGE_WORDS + (waits ? type->words : 0) + 1;
    if (!make_room_for_change(self, all)) {
        return false;
    }
    // No form takes what stands in for it.
    PyObject *item =
        waits ? Py_NewRef(Py_NotImplemented) : gnlp_make(&self->places->border, type, words);
    change made = {list, index < 0 ? Py_SIZE(list) : index, NULL, waits ? type : NULL};
    if (item && index >= 0) {
        made.old = PyList_GET_ITEM(list, index);
        PyList_SET_ITEM(list, index, Py_NewRef(item));
    } else if (!item || PyList_Append(list, item) < 0) {
        Py_XDECREF(item);
        return refuse_unless_interrupted() != NULL;
    }
    Py_DECREF(item);
    long *top = self->changes + self->changed;
    memcpy(top, &made, sizeof made);
    memcpy(top + CHANGE_WORDS, words, (all - CHANGE_WORDS - 1) * sizeof *words);
    top[all - 1] = all;
    self->changed += all;
    return true;
}

static int call(gn_batch *given, int type, const long *words, int result_type, long *result) {
    batch *self = (batch *)given;
    const gnlp_type *types = self->places->variant->type;
    return gnlp_call(&self->called, &types[type], words, &types[result_type], result) ||
           (PyErr_Occurred() && refuse_unless_interrupted());
}

// Another thread may have shortened the list.
static bool settle_change(batch *self, const long *words, bool is_undone) {
    change made;
    memcpy(&made, words, sizeof made);
    const bool is_there = made.index < Py_SIZE(made.list);
    if (is_there && is_undone) {
        return made.old ? PyList_SetItem(made.list, made.index, made.old) == 0
                        : PyList_SetSlice(made.list, made.index, made.index + 1, NULL) == 0;
    }
    Py_XDECREF(made.old);
    if (!is_there || !made.type || PyList_GET_ITEM(made.list, made.index) != Py_NotImplemented) {
        return true;
    }
    PyObject *item = gnlp_make(&self->places->border, made.type, words + CHANGE_WORDS);
    return item && PyList_SetItem(made.list, made.index, item) == 0;
}

static bool settle_changes(batch *self, bool is_undone) {
    bool ok = true;
    while (ok && self->changed) {
        self->changed -= self->changes[self->changed - 1];
        ok = settle_change(self, self->changes + self->changed, is_undone);
    }
    PyMem_Free(self->changes);
    return ok;
}

// Returns the round at which it ended, which `run` gets only if the batch counts.
static int64_t run_batch(gnlp_places *places, gnlp_run *run, int64_t stop) {
    batch self = {.logged.batch = {.round = run->round,
                                   .stop = stop,
                                   .none = {NULL, -1},
                                   .loops = places->variant->loops,
                                   .poll = poll,
                                   .grow = grow,
                                   .dot = gn_find_slice_sum(),
                                   .variance = gn_slice_variance,
                                   .length_offset = offsetof(PyVarObject, ob_size),
                                   .get = get,
                                   .put = put,
                                   .call = call},
                  .places = places,
                  .called = {.objects = places->border.objects, .lends = true}};
    const long copied = gn_min(places->border.copied, MOST_COPIED);
    places->border.copied = 0;
    self.least_fuel = FUEL_A_COPIED_BYTE * copied - GN_FUEL;
    gnlp_open_log(&self.logged, copied);
    const double started = gnlp_is_independent(places->variant) ? gn_now() : 0;
    run->ending = places->variant->run(&self.logged.batch, places->words);
    const double seconds = gnlp_is_independent(places->variant) ? gn_now() - started : 0;
    places->variant->serial_seconds = fmax(places->variant->serial_seconds - seconds, 0);
    const gnpy_exception raised = gnpy_set_aside();
    if (run->ending >= GN_REFUSED) {
        gnlp_undo(&self.logged);
        run->ending = settle_changes(&self, true) && gnlp_restore_places(places) && self.is_stale
                          ? GN_REFUSED
                          : run->ending;
        run->is_too_long |= self.logged.is_full && self.logged.batch.round == run->round;
    } else if (settle_changes(&self, false) && gnlp_write_places(places)) {
        const int64_t rounds = self.logged.batch.round - run->round;
        if (seconds > 0 && rounds) {
            places->variant->round_seconds = seconds / (double)rounds;
            places->variant->fuel_rate = (double)self.logged.batch.burnt / seconds;
        }
        run->round = self.logged.batch.round;
        run->burnt += self.logged.batch.burnt;
        run->result = Py_XNewRef(places->result);
    }
    gnlp_close_log(&self.logged);
    gnlp_free_owners(&self.called);
    gnpy_take_up(raised);
    return self.logged.batch.round;
}

bool gnlp_run_batches(gnlp_places *places, gnlp_run *run) {
    gntr_session *session = &places->border.trace->session;
    int64_t stop = INT64_MAX;
    int refusal = 0;
    int holds = true;
    while (holds > 0) {
        int64_t reached = 0;
        session->is_handing = true;
        if (!refusal && gnlp_should_share(places->variant, run)) {
            gnlp_share(places, run);
        } else {
            reached = run_batch(places, run, stop);
        }
        if (!PyErr_Occurred() && run->ending == GN_PAUSED) {
            take_turns();
        }
        session->is_handing = false;
        gnlp_free_spare_blocks();
        gnlp_release_places(places);
        if (run->ending >= GN_REFUSED) {
            refusal = run->ending;
            stop = reached;
        } else if (run->ending != GN_PAUSED) {
            break;
        }
        if (run->round >= stop || PyErr_Occurred()) {
            run->ending = refusal;
            break;
        }
        run->ending = GN_PAUSED;
        holds = gnlp_find_places(places);
        holds = holds > 0 ? gnlp_take_places(places) : holds;
    }
    gnlp_release_places(places);
    gnlp_free_spare_blocks();
    gnlp_trim_log();
    return !PyErr_Occurred();
}
