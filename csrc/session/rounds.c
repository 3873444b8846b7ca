#include "session/rounds.h"

#include "python/frames.h"
#include "python/hooks.h"
#include "record/number.h"
#include "session/estimate.h"
#include "session/placing.h"
#include "session/weights.h"
#include "python/interrupts.h"

enum {
    UNTRACKED_STEPS = 32, // most functions end sooner, and pay nothing
    // Enough to hide the cost of finding and launching a segment, and few enough to schedule soon.
    SEGMENT_NODES = 512,
    SEGMENT_PASSES = 16,
    LONGEST_ROUND = 4096,
    // Element-wise rounds fuse into one pass, so they are cut only to bound the record.
    MOST_NODES = 32768,
    MOST_HELD_BYTES = 256 << 20,

    STATIC_OFFSETS = 24, // that a line may take before its view counts as moving
    MOST_SHAPES = 32,
    MOST_SITES = 8192,
    TINY_STREAK = 16,
    ELEMENTS_A_STEP = 128, // to read so many counts as much as to write one
    TINY_NODES = 200,
    SMALL_VIEW = 1 << 16,
    LARGE_OPERATION = 2048,
    MUCH_WORK = 1 << 16, // elements, of an operation that is worth a segment by itself
    FIRST_PATIENCE = 1
        << 18, // elements of large operations in a row, before recording is tried again
    MUCH_RECORDED = 1 << 20, // elements, that repay a return from being direct
    MOST_DOUBLINGS = 20,
    FREE_PROGRAMS = 12,
    REPORTED_EVERY = 1000, // operations
};

// About what NumPy takes to do an operation, or an element of one.
static const double operation_seconds = 0.5e-6;
static const double python_seconds = 0.1e-6; // of an operation on scalars
static const double element_seconds = 1e-9;
static const double free_scheduling_seconds = 0.5;
// About what a segment costs beyond NumPy's time, and what it saves for each element.
static const double segment_seconds = 15e-6;
static const double pass_seconds = 2e-6;
static const double rule_seconds = 14e-6;
static const double hand_over_seconds = 20e-6;
static const double saved_seconds = 0.5e-9;
static const double bearable_loss = 1e-3;
// Less is brief on any device.
static const double little_weight = 1e7;
static const double stale_growth = 1.03;

typedef struct {
    int64_t last; // the step at which it was last reached; or the lowest number
    int64_t highest;
    int64_t count;
} history;

// Tags. Any other is a shape's.
enum {
    ARRIVALS,
    SHAPES,
    SIZES
};

// Returns how many numbers have lain outside all those before them.
static int64_t count_if_outside(history *seen, int64_t number) {
    *seen = seen->count ? *seen : (history){number, number, 1};
    seen->count += number < seen->last || number > seen->highest;
    seen->last = gn_min(seen->last, number);
    seen->highest = gn_max(seen->highest, number);
    return seen->count;
}

// The history of the current site with that tag. NULL, with no exception, if memory is short.
static history *history_of(gntr_rounds *rounds, int64_t tag) {
    enum {
        WORDS = sizeof(history) / sizeof(int64_t)
    };
    if (rounds->sites.records > MOST_SITES) {
        gntr_table_clear(&rounds->sites);
        gntr_table_clear(&rounds->histories);
    }
    const int64_t key[WORDS] = {rounds->at.code, rounds->at.instruction, tag};
    const int64_t start = gntr_intern(&rounds->sites, key, WORDS);
    if (start == rounds->histories.used) {
        gntr_append(&rounds->histories, &(history){0, 0, 0}, WORDS);
    }
    if (start < 0 || start >= rounds->histories.used) {
        gnpy_ignore_failure();
        return NULL;
    }
    return (history *)(rounds->histories.words + start);
}

bool gntr_is_long(const gntr_trace *trace) {
    const int64_t nodes = gntr_lowered_nodes(&trace->record);
    return (nodes >= SEGMENT_NODES && trace->record.tally.passes >= SEGMENT_PASSES) ||
           nodes >= MOST_NODES - LONGEST_ROUND || trace->record.tally.held_bytes > MOST_HELD_BYTES;
}

// A full estimate takes a fifth as long as recording a step, so it is made only now and then.
static double seconds_so_far(gntr_trace *trace) {
    gntr_tally *tally = &trace->record.tally;
    if (tally->weight > little_weight && tally->weight > stale_growth * tally->timed_weight) {
        tally->timed_weight = tally->weight;
        tally->seconds_per_weight = gntr_running_seconds(trace) / tally->weight;
    }
    return tally->seconds_per_weight * tally->weight;
}

// Whether Ctrl-C would wait for more than a brief segment.
static bool is_late(gntr_trace *trace, double seconds) {
    return seconds > gntr_brief_seconds && gntr_is_seen(trace, seconds);
}

// The anchor is the site that comes back most seldom: the head of the outermost loop. Cutting only
// there makes the segments of that loop alike. A round that is too long for one segment is cut at
// its head as well as in its inner loops, which then start alike each time.
static bool is_time_to_cut(gntr_trace *trace, bool jumped_back) {
    gntr_rounds *rounds = &trace->session.rounds;
    history *site = history_of(rounds, ARRIVALS);
    if (!site) {
        return false;
    }
    const int64_t period = site->count++ ? rounds->steps - site->last : 0;
    site->last = rounds->steps;
    if (period > LONGEST_ROUND && trace->record.tally.passes > 0) {
        rounds->anchor = (gntr_site){0, 0, 0};
        rounds->period = 0;
        return true;
    }
    const bool is_anchor = rounds->at.code == rounds->anchor.code &&
                           rounds->at.instruction == rounds->anchor.instruction;
    const bool is_overdue = rounds->steps - rounds->anchor_step > 2 * rounds->period + 64 ||
                            (trace->record.nodes.records > LONGEST_ROUND && gntr_is_long(trace));
    const bool is_better = 2 * period > 3 * rounds->period ||
                           (jumped_back && !rounds->anchor_jumps_back && period >= rounds->period);
    if (!period) {
        return false;
    }
    const double seconds = seconds_so_far(trace);
    if (!(is_anchor || is_overdue || is_better)) {
        return jumped_back && seconds > 2 * gntr_brief_seconds ? is_late(trace, seconds) : false;
    }
    rounds->anchor = rounds->at;
    rounds->anchor_jumps_back = jumped_back;
    rounds->anchor_step = rounds->steps;
    rounds->period = period;
    return gntr_is_long(trace) ? true
                               : is_late(trace, fmax(seconds, gntr_scheduling_seconds(trace)));
}

static void note_slow(gntr_trace *trace, gntr_slowness kind) {
    gntr_rounds *rounds = &trace->session.rounds;
    rounds->tiny_streak = 0;
    if (!rounds->is_direct && (!trace->session.is_strict || kind == GNTR_ELEMENT_LOOP)) {
        rounds->is_slow = true;
        rounds->slowness = kind;
    }
}

// A step that is written in simpler ones must find traced values to its end.
static bool is_between_steps(int our_frames) {
    PyFrameObject *frame = PyEval_GetFrame();
    for (; frame && our_frames > 0; our_frames--) {
        frame = PyFrame_GetBack(frame);
        Py_XDECREF(frame); // it is running, so it stays
    }
    return !frame || !gnpy_is_our_frame(frame);
}

static bool turn_direct(gntr_trace *trace) {
    gntr_rounds *rounds = &trace->session.rounds;
    rounds->is_slow = false;
    rounds->is_direct = gnpy_went_well(
        gnpy_call_hook(GNPY_NOTE_SLOW_LOOP, "(OiO)", trace, rounds->slowness, Py_None));
    rounds->direct_since = gn_now();
    if (rounds->slowness == GNTR_TINY_ARRAYS) {
        trace->session.small_steps = GNTR_ALL_SMALL_STEPS;
    }
    // A loop may take turns at brief steps and at long ones, as an optimiser does with its
    // function.
    rounds->returns =
        rounds->recorded_work > MUCH_RECORDED && rounds->slowness != GNTR_CHANGING_SHAPES
            ? 0
            : rounds->returns;
    rounds->large_work = 0;
    rounds->recorded_work = 0;
    rounds->debt = rounds->loss = 0;
    rounds->programs_seen = 0;
    gntr_table_clear(&rounds->sites);
    gntr_table_clear(&rounds->histories);
    return rounds->is_direct;
}

// A long formula on tiny arrays is no such loop: it neither writes to parts nor picks elements.
static bool is_tiny_loop(const gntr_trace *trace) {
    return trace->record.nodes.records >= TINY_NODES && trace->record.tally.largest <= GNTR_TINY &&
           (trace->record.tally.updates || trace->session.rounds.elements_read > TINY_NODES / 2);
}

int gntr_errstate_raises(void) {
    static PyObject *known;
    static int raises;
    static PyObject *variable;
    variable = variable ? variable : gnpy_hook(GNPY_ERRSTATE);
    PyObject *state = NULL;
    if (!variable || PyContextVar_Get(variable, Py_None, &state) < 0) {
        return -1;
    }
    // Python remembers a variable's value only if it has been set, so it is set to its default.
    if (state == Py_None) {
        Py_CLEAR(state);
        if (PyContextVar_Get(variable, NULL, &state) < 0 ||
            !gnpy_went_well(PyContextVar_Set(variable, state))) {
            Py_XDECREF(state);
            return -1;
        }
    }
    if (state == known) {
        Py_XDECREF(state);
        return raises;
    }
    PyObject *answer = gnpy_call_hook(GNPY_ERRSTATE_RAISES, "()");
    Py_XDECREF(answer);
    Py_XSETREF(known, answer ? Py_XNewRef(state) : NULL);
    Py_XDECREF(state);
    raises = answer == Py_True;
    return answer ? raises : -1;
}

// The simpler steps in which a rule is written share a site, but are no rounds unless many.
static bool may_begin_round(const gntr_trace *trace, gntr_site before, int our_frames) {
    const gntr_site at = trace->session.rounds.at;
    if (at.code != before.code || at.instruction != before.instruction) {
        return at.code != before.code || at.instruction < before.instruction;
    }
    return trace->record.nodes.records > LONGEST_ROUND || is_between_steps(our_frames);
}

int gntr_note_step(gntr_trace *trace, int our_frames) {
    gntr_rounds *rounds = &trace->session.rounds;
    const int raises = trace->mode >= GNTR_CALL ? gntr_errstate_raises() : false;
    if (raises < 0 || (gntr_is_weighed(trace) && !gntr_weigh_step(trace))) {
        return -1;
    }
    if (raises && is_between_steps(our_frames)) {
        rounds->slowness = GNTR_RAISING_ERRSTATE;
        return turn_direct(trace) ? false : -1;
    }
    rounds->steps_in_python += our_frames > 0;
    trace->session.loops.ruled += our_frames > 0;
    if (!gntr_has_segments(trace) ||
        (++rounds->steps < UNTRACKED_STEPS && trace->record.tally.weight < little_weight)) {
        return false;
    }
    const bool is_tiny = !trace->session.is_strict && is_tiny_loop(trace);
    if (is_tiny && !rounds->is_slow) {
        note_slow(trace, trace->record.tally.largest > 1 ? GNTR_TINY_ARRAYS : GNTR_ELEMENT_LOOP);
    }
    if (rounds->is_slow && is_between_steps(our_frames)) {
        return turn_direct(trace) ? is_tiny : -1;
    }
    const gntr_site before = rounds->at;
    rounds->at = gntr_users_site(before.code);
    const bool is_same_code = rounds->at.code == before.code;
    const bool jumped_back = is_same_code && rounds->at.instruction < before.instruction;
    const bool may_cut = !rounds->is_cut_by_loop && may_begin_round(trace, before, our_frames);
    const int cuts = may_cut ? is_time_to_cut(trace, jumped_back) : false;
    return cuts ? cuts : trace->record.nodes.records >= MOST_NODES;
}

// One line may serve several arrays, so each shape has a history of its own.
bool gntr_view_moves(gntr_trace *trace, int64_t offset, const gn_view *view) {
    gntr_rounds *rounds = &trace->session.rounds;
    if (rounds->steps < UNTRACKED_STEPS) {
        return false;
    }
    uint64_t tag = SIZES + 1;
    for (int axis = 0; axis < view->rank; axis++) {
        tag = (tag * 31 + (uint64_t)view->shape[axis]) * 0x9E3779B97F4A7C15 + view->stride[axis];
    }
    history *seen = history_of(rounds, (int64_t)tag);
    if (seen && seen->count) {
        return count_if_outside(seen, offset) > STATIC_OFFSETS;
    }
    if (seen) {
        count_if_outside(seen, offset);
        history *shapes = history_of(rounds, SHAPES);
        rounds->shapes_change |=
            shapes && ++shapes->count > MOST_SHAPES && gn_view_size(view) < SMALL_VIEW;
    }
    return false;
}

static void note_tiny(gntr_trace *trace, gntr_slowness kind) {
    gntr_rounds *rounds = &trace->session.rounds;
    if (rounds->streak_began != trace->record.sizable_operations) {
        rounds->streak_began = trace->record.sizable_operations;
        rounds->tiny_streak = 0;
    }
    if (++rounds->tiny_streak >= TINY_STREAK) {
        note_slow(trace, kind);
    }
}

bool gntr_recording_loses(const gntr_trace *trace) {
    return trace->session.rounds.is_direct || trace->session.rounds.loss > bearable_loss;
}

// Recording has lost too much, and nothing asks for it. A function with no source has no small
// steps.
static bool should_give_up(const gntr_trace *trace) {
    const gntr_session *session = &trace->session;
    return session->rounds.loss > bearable_loss &&
           (session->small_steps || (!session->is_converted && trace->mode == GNTR_CALL &&
                                     !session->symbols && gntr_is_auto(trace) > 0));
}

void gntr_note_small_loop(gntr_trace *trace) {
    if (trace->session.small_steps && !trace->session.rounds.is_slow) {
        note_slow(trace, GNTR_SMALL_SEGMENTS);
    }
}

void gntr_note_hand_over(gntr_trace *trace, int64_t elements) {
    gntr_rounds *rounds = &trace->session.rounds;
    const bool is_small = fmax((double)elements, trace->record.tally.largest) < MUCH_WORK;
    rounds->loss = is_small ? rounds->loss + hand_over_seconds : 0;
    if (should_give_up(trace)) {
        note_slow(trace, GNTR_SMALL_SEGMENTS);
    }
}

void gntr_note_element(gntr_trace *trace) {
    if (trace->session.rounds.elements_read % ELEMENTS_A_STEP == 0) {
        note_tiny(trace, GNTR_ELEMENT_LOOP);
    }
}

void gntr_note_total(gntr_trace *trace, int64_t elements) {
    gntr_rounds *rounds = &trace->session.rounds;
    const bool counts =
        !trace->session.is_for_gpu && rounds->steps >= UNTRACKED_STEPS && elements < SMALL_VIEW;
    history *seen = counts ? history_of(rounds, SIZES) : NULL;
    if (seen && count_if_outside(seen, elements) > MOST_SHAPES) {
        note_slow(trace, GNTR_CHANGING_SHAPES);
    }
}

void gntr_note_write(gntr_trace *trace, int64_t elements) {
    if (elements == 1) {
        note_tiny(trace, GNTR_ELEMENT_LOOP);
    } else if (trace->session.rounds.shapes_change) {
        trace->session.rounds.shapes_change = false;
        note_slow(trace, GNTR_CHANGING_SHAPES);
    }
}

// It counts what is new to this call, not to the cache, so that a call always takes the same
// course.
bool gntr_note_segment(gntr_trace *trace, PyObject *words, bool is_needed) {
    gntr_rounds *rounds = &trace->session.rounds;
    const gntr_tally *tally = &trace->record.tally;
    const double nodes = (double)trace->record.nodes.records;
    if (rounds->programs.records > MOST_SITES) {
        gntr_table_clear(&rounds->programs);
    }
    const int64_t known = rounds->programs.records;
    if (gntr_intern(&rounds->programs, &(int64_t){PyObject_Hash(words)}, 1) < 0) {
        return false;
    }
    const bool is_new = rounds->programs.records > known && (tally->updates || is_needed);
    rounds->programs_seen += is_new;
    trace->session.loops.work += (int64_t)(segment_seconds / python_seconds);
    trace->session.loops.work += is_new && rounds->programs_seen > 2
                                     ? (int64_t)(gntr_scheduling_seconds(trace) / python_seconds)
                                     : 0;
    rounds->debt += is_new * gntr_scheduling_seconds(trace) - nodes * operation_seconds -
                    tally->work * element_seconds;
    rounds->debt = fmax(rounds->debt, 0);
    rounds->loss +=
        segment_seconds - nodes * operation_seconds / 2 + (double)tally->passes * pass_seconds +
        rounds->steps_in_python * rule_seconds - tally->work * saved_seconds +
        (is_new && rounds->programs_seen > FREE_PROGRAMS) * gntr_scheduling_seconds(trace);
    rounds->loss = tally->largest < MUCH_WORK ? fmax(rounds->loss, 0) : 0;
    rounds->steps_in_python = 0;
    rounds->recorded_work += tally->largest < MUCH_WORK ? 0 : tally->work;
    if (should_give_up(trace)) {
        note_slow(trace, GNTR_SMALL_SEGMENTS);
    } else if (rounds->programs_seen > FREE_PROGRAMS && rounds->debt > free_scheduling_seconds) {
        note_slow(trace, GNTR_UNLIKE_ROUNDS);
    } else if (is_needed && tally->largest <= GNTR_TINY) {
        note_tiny(trace, GNTR_TINY_ARRAYS);
    }
    return true;
}

bool gntr_note_direct(gntr_trace *trace, int64_t elements) {
    gntr_rounds *rounds = &trace->session.rounds;
    if (rounds->slowness == GNTR_RAISING_ERRSTATE) {
        const int raises = gntr_errstate_raises();
        rounds->is_direct = raises != 0;
        return raises >= 0;
    }
    rounds->large_work = elements > 1 ? rounds->large_work : 0;
    const bool is_small =
        rounds->slowness == GNTR_SMALL_SEGMENTS || rounds->slowness == GNTR_CHANGING_SHAPES;
    rounds->large_work += elements >= (is_small ? MUCH_WORK : LARGE_OPERATION) ? elements : 0;
    rounds->large_direct_steps += elements >= MUCH_WORK;
    if (rounds->large_work > (int64_t)FIRST_PATIENCE << gn_min(rounds->returns, MOST_DOUBLINGS)) {
        rounds->returns += 2;
        rounds->is_direct = false;
        return true;
    }
    if (++rounds->direct_operations % REPORTED_EVERY) {
        return true;
    }
    const double since = rounds->direct_since;
    rounds->direct_since = gn_now();
    return gnpy_went_well(gnpy_call_hook(GNPY_NOTE_SLOW_LOOP, "(Oid)", trace, rounds->slowness,
                                         rounds->direct_since - since));
}

void gntr_rounds_free(gntr_rounds *rounds) {
    gntr_table_free(&rounds->sites);
    gntr_table_free(&rounds->histories);
    gntr_table_free(&rounds->programs);
}
