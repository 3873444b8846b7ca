// What a loop's rounds in Python show of those to come. Work counts operations, of which Python
// takes about ten in a microsecond.
#pragma once

#include "loops/site.h"
#include "python/formula.h"

enum {
    GNLP_ENTERING = 64, // the work of entering a compiled loop
    // Work that must have been done, before the rounds that are left are believed to repay.
    GNLP_EVIDENCE = 1500,
    GNLP_FUEL_A_WORK = 200,
    GNLP_CHANGES = 3, // rounds in a row that grow, or that shrink
    GNLP_FEW_ROUNDS = 32,
    GNLP_SIZE_MARGIN = 4,
};

typedef struct {
    int64_t work;
    int64_t inner_work; // of compiled loops
    bool is_mostly_shareable;
    double round_work;
    double steady_work; // of a round, without what only the first ones cost
    double own_work;    // of a round, without that of its elements
    double round_steps; // that are recorded
    double round_fuel;  // that it would burn
    double inner_rounds;
    double rounds_left;
    double step_size; // or -1 before the first round
    double promising; // the share of the work that inner loops may yet compile, or have
    bool is_large;
    bool is_slow_to_record; // so that on the host a compiled loop does better, however large
    bool has_arrays;
    bool is_recorded;
    bool visits_host; // for a compiled loop
} gnlp_outlook;

// The tests can have every loop compiled, and so sent to a GPU that is asked for.
static inline bool gnlp_is_forced(const gntr_session *session) {
    return !gnpy_compiling_cost && session->is_for_gpu;
}

void gnlp_enter(gnlp_entry *entry);
void gnlp_leave(gnlp_entry *entry);
// Whether it may yet be compiled.
void gnlp_decide(gnlp_entry *entry, bool is_undecided);
gnlp_outlook gnlp_look(gnlp_entry *entry);
// Python's, since the last variant was made and in the rounds that are left.
double gnlp_work_to_save(const gnlp_entry *entry, const gnlp_outlook *seen);
