#include "core/pool.h"
#include "cpu/simd.h"

#include <sched.h>

enum {
    RUN = 4096 // words or numbers, of a task
};

typedef struct {
    const gn_draw_job *job;
    double *numbers;
    const gn_cancel_token *token;

    // A run of normal numbers learns from the one before it where they go. These belong to the
    // run whose turn it is.
    _Atomic int64_t turn;
    _Atomic int64_t count;
    int64_t position;
    bool is_unsure;
} drawing;

static gn_status pcg_uniform(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    const drawing *self = context;
    for (gn_claim claim = {0, 0}; gn_next_task(tasks, &claim);) {
        gn_pcg pcg = gn_pcg_at(self->job->table, claim.task * RUN);
        const int64_t end = gn_min(pcg.position + RUN, self->job->count);
        for (int64_t i = pcg.position; i < end; i++) {
            self->numbers[i] = gn_unit_of(gn_pcg_next(&pcg));
        }
    }
    return NULL;
}

// Runs are claimed one at a time, so the one that a thread waits for is under way.
static gn_status pcg_normal(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    drawing *self = context;
    const int64_t wanted = self->job->count;
    double own[RUN];
    while (self->count < wanted && !gn_is_cancelled(self->token)) {
        const int64_t run = tasks->next++;
        const int64_t begin = run * RUN;
        gn_attempts made = gn_take_normals(self->job->table, begin, begin + RUN, own, RUN);
        for (int spins = 0; self->turn != run; spins++) {
            if (spins > RUN) {
                sched_yield();
            }
        }
        const int64_t first = self->count;
        if (first + made.count >= wanted) {
            made = gn_take_normals(self->job->table, begin, begin + RUN, own, wanted - first);
        }
        if (first < wanted) {
            self->is_unsure |= made.is_unsure || made.entry != self->position;
            self->position = made.exit;
            self->count = first + made.count;
        }
        self->turn = run + 1;
        memcpy(self->numbers + first, own, made.count * sizeof *own);
    }
    return gn_check_cancelled(self->token);
}

// The key has room before it for the words that the last one left over.
typedef struct {
    uint32_t words[4 + GN_TWISTER_WORDS + 1];
    int position; // in the key, of the next word
} twister;

GN_INLINE void twist(twister *self) {
    uint32_t *key = self->words + 4;
    const int span = GN_TWISTER_WORDS - GN_TWISTER_REACH;
    memcpy(self->words, key + GN_TWISTER_WORDS - 4, 4 * sizeof *key);
    for (int i = 0; i < span; i++) {
        key[i] = gn_twisted(key[i], key[i + 1], key[i + GN_TWISTER_REACH]);
    }
    key[GN_TWISTER_WORDS] = key[0];
    for (int i = span; i < GN_TWISTER_WORDS; i++) {
        key[i] = gn_twisted(key[i], key[i + 1], key[i - span]);
    }
    self->position -= GN_TWISTER_WORDS;
}

// From one key at most. For normal numbers it leaves their points. Returns how many it has made.
GN_INLINE int64_t take_from_twister(twister *self, bool is_normal, double *numbers, int64_t room) {
    const int words = is_normal ? 4 : 2;
    if (self->position + words > GN_TWISTER_WORDS) {
        twist(self);
    }
    const uint32_t *next = self->words + 4 + self->position;
    const int64_t count = gn_min((GN_TWISTER_WORDS - self->position) / words * words / 2, room);
    double units[GN_TWISTER_WORDS / 2 + 2];
    double *to = is_normal ? units : numbers;
    for (int64_t i = 0; i < count; i++) {
        to[i] = gn_twister_unit(next[2 * i], next[2 * i + 1]);
    }
    self->position += 2 * (int)count;
    int64_t made = is_normal ? 0 : count;
    for (int64_t i = 0; is_normal && i + 1 < count; i += 2) {
        const double x = numbers[made + 1] = 2 * units[i] - 1;
        const double y = numbers[made] = 2 * units[i + 1] - 1;
        made += 2L * gn_is_in_disc(x, y);
    }
    return made;
}

GN_PER_SIMD_LEVEL(take_some,
                  (twister * self, bool is_normal, double *numbers, int64_t *made, int64_t count),
                  *made += take_from_twister(self, is_normal, numbers + *made, count - *made));

// The words come one after another, so only one thread makes them.
static void run_twister(drawing *self) {
    const gn_draw_job *job = self->job;
    const gn_twister_table *table = job->table;
    twister own = {.position =
                       (int)gn_min((int64_t)(table->position & INT32_MAX), GN_TWISTER_WORDS)};
    for (int i = 0; i < GN_TWISTER_WORDS; i++) {
        own.words[4 + i] = (uint32_t)table->key[i];
    }
    for (int64_t made = 0; made < job->count && !gn_is_cancelled(self->token);) {
        take_some[gn_simd_level](&own, job->method == GN_TWISTER_NORMAL, self->numbers, &made,
                                 job->count);
    }
    self->position = own.position;
    for (int i = 0; i < GN_TWISTER_WORDS; i++) {
        self->numbers[job->count + GN_END_KEY + i] = own.words[4 + i];
    }
}

static gn_status scale_points(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    const drawing *self = context;
    for (gn_claim claim = {0, 0}; gn_next_task(tasks, &claim);) {
        const double *end = self->numbers + gn_min((claim.task + 1) * RUN, self->job->count);
        for (double *point = self->numbers + claim.task * RUN; point < end; point += 2) {
            const double factor = gn_polar_factor(point[1], point[0]);
            point[0] *= factor;
            point[1] *= factor;
        }
    }
    return NULL;
}

gn_status gn_cpu_draw(gn_call *call, const gn_plan *plan, const void *arguments) {
    static const gn_task_loop loops[] = {[GN_PCG_UNIFORM] = pcg_uniform,
                                         [GN_PCG_NORMAL] = pcg_normal,
                                         [GN_TWISTER_NORMAL] = scale_points};
    const gn_draw_job *job = arguments;
    drawing self = {.job = job,
                    .numbers = (double *)plan->output->data,
                    .token = call->token,
                    .position = job->method == GN_PCG_UNIFORM ? job->count : 0};
    if (job->method >= GN_TWISTER_UNIFORM) {
        run_twister(&self);
    }
    gn_status status = gn_check_cancelled(call->token);
    if (!status && loops[job->method]) {
        status = gn_pool_run(call->options.cpu_threads, call->token, gn_ceil_div(job->count, RUN),
                             loops[job->method], &self);
    }
    self.numbers[job->count + GN_END_POSITION] = (double)self.position;
    self.numbers[job->count + GN_END_IS_UNSURE] = self.is_unsure;
    gn_advance(call->token, job->count);
    return status;
}
