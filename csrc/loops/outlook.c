#include "loops/outlook.h"

#include "session/rounds.h"

enum {
    EVIDENCE_IF_LEFT = 50000, // for a loop that may be left early
    MOSTLY = 8,
    RULE_OPERATIONS = 40, // that take as long to record as one step that has a rule
    // Elements for each operation.
    SMALL_STEPS = 4096,     // up to here, a compiled loop does better than the tracer
    DIRECT_STEPS = 1 << 14, // the same, once recording has been seen to lose
};

void gnlp_enter(gnlp_entry *entry) {
    gntr_session *session = &entry->trace->session;
    entry->began = gntr_loops_now(entry->trace);
    entry->repeats = session->repeats;
    session->repeats =
        (session->repeats + 1) * (entry->length < 0 ? GNLP_FEW_ROUNDS : (double)entry->length) - 1;
    entry->sizes[0] = entry->began.elements;
    entry->was_direct = session->rounds.is_direct;
    entry->is_undecided = !entry->site->was_refused && !entry->site->is_for_tracer;
    session->undecided_loops += entry->is_undecided;
    entry->due = entry->site->variants || entry->site->kernels || gnlp_is_forced(session)
                     ? 0
                     : gntr_loop_work(session) + 1;
}

void gnlp_decide(gnlp_entry *entry, bool is_undecided) {
    entry->trace->session.undecided_loops += is_undecided - entry->is_undecided;
    entry->is_undecided = is_undecided;
}

// Once an inner loop is compiled, the rounds so far say nothing of those to come.
static void forget_if_outdated(gnlp_entry *entry) {
    gnlp_site *site = entry->site;
    if (entry->began.compilations != entry->trace->session.loops.compilations) {
        entry->began = gntr_loops_now(entry->trace);
        entry->saved += GNLP_ENTERING;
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
    if (entry->is_undecided && work + entry->saved >= GNLP_ENTERING) {
        session->loops.promising += work + entry->saved;
    }
    gnlp_decide(entry, false);
    if (session->refusal == entry->refusal) {
        session->refusal = NULL;
    }
    Py_XDECREF(entry->refusal);
    session->repeats = entry->repeats;
    session->loops.rounds += (double)entry->round + (double)(entry->round - entry->python_rounds) *
                                                        site->load.inner_rounds;
    site->entries++;
    site->rounds += entry->round;
    site->python_rounds += entry->python_rounds;
    site->work += work;
    site->uncompiled += work;
    if (site->variants && entry->saved > GNLP_ENTERING) {
        session->loops.unmatched = entry->began.unmatched + work;
    }
    site->inner_work += session->loops.compiled - entry->began.compiled;
}

gnlp_outlook gnlp_look(gnlp_entry *entry) {
    forget_if_outdated(entry);
    const gnlp_site *site = entry->site;
    const gntr_loops now = gntr_loops_now(entry->trace);
    const int64_t rounds = entry->python_rounds;
    gnlp_outlook seen = {.work = now.work - entry->began.work,
                         .inner_work = now.compiled - entry->began.compiled,
                         .has_arrays = now.elements > entry->began.elements,
                         .is_recorded = now.recorded > entry->began.recorded,
                         .visits_host = now.on_host > entry->began.on_host};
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
    seen.own_work = fmax(work - (now.elements - entry->began.elements) / GNTR_ELEMENTS_A_WORK, 0) /
                    (double)gn_max(rounds, 1);
    seen.round_steps = (double)(now.recorded - entry->began.recorded) / (double)gn_max(rounds, 1);
    seen.inner_rounds = (now.rounds - entry->began.rounds) / (double)gn_max(rounds, 1);
    seen.round_fuel = (operations + now.elements - entry->began.elements +
                       (double)seen.inner_work * GNLP_FUEL_A_WORK) /
                      (double)gn_max(rounds, 1);
    const int64_t usual = site->rounds / gn_max(site->entries, 1);
    seen.rounds_left = (double)(entry->length < 0 ? gn_max(entry->round, usual - entry->round)
                                                  : entry->length - entry->round);
    seen.step_size = rounds ? (now.elements - entry->began.elements) / operations : -1;
    seen.is_large =
        seen.step_size > (gntr_recording_loses(entry->trace) ? DIRECT_STEPS : SMALL_STEPS);
    const double ruled = RULE_OPERATIONS * (double)(now.ruled - entry->began.ruled);
    seen.is_slow_to_record = seen.step_size * operations <= SMALL_STEPS * (operations + ruled);
    seen.promising = (double)(now.promising - entry->began.promising) / work;
    const double *sizes = entry->sizes;
    if (rounds && rounds <= GNLP_CHANGES + 2) {
        const double change = now.elements - 2 * sizes[0] + sizes[1];
        entry->changes += rounds > 2 ? (change > 0) - (change < 0) : 0;
        entry->sizes[1] = sizes[0];
        entry->sizes[0] = now.elements;
    }
    // A selection may be compacted only in every other round, which hides that its size falls.
    if (now.compactions - entry->began.compactions >= GNLP_CHANGES &&
        4 * (now.compactions - entry->began.compactions) >= rounds) {
        entry->changes = -GNLP_CHANGES;
    }
    entry->due = gntr_loop_work(&entry->trace->session) +
                 (rounds < GNLP_CHANGES + 2 ? 1 : gn_max(GNLP_ENTERING, seen.work / 2));
    return seen;
}

double gnlp_work_to_save(const gnlp_entry *entry, const gnlp_outlook *seen) {
    const int64_t done = entry->site->uncompiled + seen->work;
    const bool is_believed = done >= (entry->site->can_leave ? EVIDENCE_IF_LEFT : GNLP_EVIDENCE);
    return (double)done + (is_believed ? seen->steady_work * seen->rounds_left : 0);
}
