#include "loops/tasks.h"

#include "core/pool.h"
#include "loops/blocks.h"
#include "loops/call.h"
#include "loops/task.h"
#include "python/interrupts.h"

#include <float.h>

enum {
    TASKS_A_THREAD = 16, // that may be under way, or wait to count
    KEPT_TASKS = 32,
    // Neighbouring rounds often write to one cache line, which two threads would pass to and fro.
    NEIGHBOURS = 64,
    CACHED_BYTES = 1 << 18,
    MOST_TASKS = 1 << 20,
    VIEW_BITS = 40, // a task numbers its views from a multiple of this power of two
    MOST_WAITING_BYTES = 64 << 20,
    MOST_BLOCK_BYTES = 64 << 20,
    MOST_APPENDED_WORDS = 1 << 19,
    MOST_FAILURES = 10,
};

static const double task_seconds = 100e-6;
static const double least_task_seconds = 8e-6;
static const double least_seconds = 50e-6; // of the rounds that are left
static const double turn_seconds = 20e-3;
static const double longest_task_seconds = 10e-3;
static const double trial_seconds = 2e-3;
static const struct timespec nap = {.tv_nsec = 200000};

// The GIL guards these.
static gnlp_task *kept_tasks;
static int64_t shared_rounds;
static int reversed_tasks; // for the tests: a thread takes so many rounds, and runs the last first

// The lock guards all from `first` on, but `outcome` belongs to the thread that is counting.
typedef struct gnlp_crew {
    gnlp_places *places;
    const long *start; // the words with which each task starts
    int64_t first_round;
    int64_t length; // an estimate; or -1
    int threads;
    int reversed_tasks;
    PyThreadState *python; // of seat 0
    PyObject *context;     // its variables, for calls on any thread
    double started;
    double next_turn;
    _Atomic int64_t horizon; // tasks with higher numbers are void
    atomic_int events;

    pthread_mutex_t lock;
    gnlp_task *first; // that has not counted or been undone
    gnlp_task *last;
    gnlp_task *idle;
    int64_t issued;
    int64_t retired;
    int64_t next_round;
    long waiting_bytes;
    double round_seconds;
    double round_bytes;
    long all_burnt; // by the tasks that have ended
    bool is_closed; // to new tasks
    bool is_counting;

    gnlp_outcome outcome;
    int64_t round; // the next
    int ending;
    long burnt;
    double seconds; // of the tasks that have counted
} crew;

static void end_after(crew *self, int64_t number) {
    self->horizon = gn_min(self->horizon, number);
    self->is_closed = true;
}

static void stop(crew *self) {
    pthread_mutex_lock(&self->lock);
    end_after(self, -1);
    pthread_mutex_unlock(&self->lock);
}

// Seat 0 lets signal handlers and other threads run. The lock is not held.
static void take_turn_if_due(crew *self, int seat) {
    if (seat || self->horizon < 0 || gn_now() < self->next_turn) {
        return;
    }
    bool goes_on = !gn_exiting;
    if (goes_on) {
        PyEval_RestoreThread(self->python);
        goes_on = gnpy_hear_signals() && gnlp_are_unchanged(self->places);
        PyEval_SaveThread();
    }
    self->next_turn = gn_now() + turn_seconds;
    if (!goes_on) {
        stop(self);
    }
}

static int poll(gn_batch *batch) {
    const gnlp_task *task = (gnlp_task *)batch;
    take_turn_if_due(task->crew, task->seat);
    return task->number <= task->crew->horizon;
}

// Whatever it raises, Python will meet again. But Ctrl-C comes only once, and only to seat 0.
static int call(gn_batch *batch, int type, const long *words, int result_type, long *result) {
    gnlp_task *task = (gnlp_task *)batch;
    crew *self = task->crew;
    if (gn_exiting || task->number > self->horizon) {
        return false;
    }
    const PyGILState_STATE state = PyGILState_Ensure();
    const gnlp_type *types = task->variant->type;
    PyObject *context = PyContext_Copy(self->context);
    bool ok = context && PyContext_Enter(context) == 0;
    if (ok) {
        task->called.objects = self->places->border.objects;
        task->called.lends = true;
        ok = gnlp_call(&task->called, &types[type], words, &types[result_type], result);
        PyContext_Exit(context);
    }
    Py_XDECREF(context);
    const bool is_interrupted = !task->seat && gnpy_is_interrupted();
    if (!is_interrupted) {
        PyErr_Clear();
    }
    PyGILState_Release(state);
    if (is_interrupted) {
        stop(self);
    }
    return ok;
}

static void wait_for_others(crew *self, int seat) {
    const int seen = self->events;
    pthread_mutex_unlock(&self->lock);
    for (bool has_news = gn_spin_while(&self->events, seen); !has_news;) {
        take_turn_if_due(self, seat);
        nanosleep(&nap, NULL);
        has_news = self->events != seen;
    }
    pthread_mutex_lock(&self->lock);
}

// Tasks shrink towards the end, so that the threads finish together.
static int64_t rounds_for_next(const crew *self) {
    if (self->reversed_tasks) {
        return 1;
    }
    const double left = self->length < 0 ? INFINITY : (double)(self->length - self->next_round);
    const double share = fmax(left / (2 * self->threads), least_task_seconds / self->round_seconds);
    const double neighbours = fmin(fmin(NEIGHBOURS, CACHED_BYTES / (self->round_bytes + 1)),
                                   longest_task_seconds / self->round_seconds);
    const double rounds = fmin(share, fmax(task_seconds / self->round_seconds, neighbours));
    return (int64_t)fmax(rounds, 1);
}

static gnlp_task *issue(crew *self, int seat) {
    gnlp_task *task = self->idle ? self->idle : calloc(1, sizeof *task);
    self->idle = self->idle ? self->idle->next : NULL;
    if (!task) {
        self->is_closed = true;
        return NULL;
    }
    *(self->first ? &self->last->next : &self->first) = task;
    self->last = task;
    task->crew = self;
    task->next = NULL;
    task->number = self->issued++;
    task->first_round = self->next_round;
    task->rounds = rounds_for_next(self);
    task->seat = seat;
    task->is_done = false;
    self->next_round += task->rounds;
    self->is_closed |= self->issued == MOST_TASKS;
    return task;
}

static void run_rounds(const crew *self, gnlp_task *task) {
    const gnlp_variant *variant = self->places->variant;
    gn_batch *batch = &task->logged.batch;
    const double started = gn_now();
    task->ending = GN_REFUSED;
    batch->top = task->logged.log;
    if (task->number <= self->horizon &&
        gnlp_prepare_task(task, variant, self->start, self->outcome.words)) {
        batch->round = task->first_round;
        batch->stop = task->first_round + task->rounds;
        batch->first_shared = self->first_round;
        batch->views = task->number << VIEW_BITS;
        batch->poll = poll;
        batch->call = call;
        task->ending = variant->run(batch, task->words);
    }
    task->seconds = gn_now() - started;
}

static void note_verdict(crew *self, const gnlp_task *task, gnlp_verdict verdict) {
    if (verdict == GNLP_VOID) {
        end_after(self, task->number - 1);
        return;
    }
    self->round = task->logged.batch.round;
    self->ending = task->ending;
    self->burnt += task->logged.batch.burnt;
    self->seconds += task->seconds;
    if (verdict == GNLP_COUNTS_LAST) {
        end_after(self, task->number);
    }
    self->is_closed |= self->outcome.block_bytes > MOST_BLOCK_BYTES ||
                       self->outcome.appended.used > MOST_APPENDED_WORDS;
}

static void retire_tasks(crew *self) {
    while (!self->is_counting && self->first && self->first->is_done) {
        gnlp_task *task = self->first;
        const bool may_count = task->number <= self->horizon && task->ending < GN_REFUSED;
        self->waiting_bytes -= gnlp_task_bytes(task);
        self->is_counting = true;
        pthread_mutex_unlock(&self->lock);
        const gnlp_verdict verdict =
            may_count ? gnlp_count_task(task, self->start, &self->outcome) : GNLP_VOID;
        if (verdict == GNLP_VOID) {
            gnlp_undo(&task->logged);
        }
        pthread_mutex_lock(&self->lock);
        self->is_counting = false;
        note_verdict(self, task, verdict);
        self->first = task->next;
        task->next = self->idle;
        self->idle = task;
        self->retired++;
        self->events++;
    }
}

// It may be so because the threads wait for memory, for the GIL, or for tasks to count.
static bool is_slower(const crew *self, long burnt) {
    return (double)burnt < self->places->variant->fuel_rate * (gn_now() - self->started);
}

static void finish(crew *self, gnlp_task *task) {
    task->is_done = true;
    self->waiting_bytes += gnlp_task_bytes(task);
    if (task->ending == GN_PAUSED) {
        self->round_seconds = fmax(task->seconds, 1e-7) / (double)task->rounds;
        self->round_bytes = (double)gnlp_written_bytes(task) / (double)task->rounds;
        self->all_burnt += task->logged.batch.burnt;
        self->is_closed |= self->retired >= 2L * self->threads && !self->reversed_tasks &&
                           gn_now() > self->started + trial_seconds &&
                           is_slower(self, self->all_burnt);
    } else {
        end_after(self, task->number);
    }
    retire_tasks(self);
}

// It is called, and returns, with the lock held.
static void take_task(crew *self, int seat, int later_first) {
    gnlp_task *task = self->is_closed ? NULL : issue(self, seat);
    if (task) {
        if (later_first > 1) {
            take_task(self, seat, later_first - 1);
        }
        pthread_mutex_unlock(&self->lock);
        take_turn_if_due(self, seat);
        run_rounds(self, task);
        pthread_mutex_lock(&self->lock);
        finish(self, task);
    }
}

// Seat 0 stays to the end, since only it can see Ctrl-C.
static gn_status work(void *context, gn_tasks *Py_UNUSED(tasks), int seat) {
    crew *self = context;
    pthread_mutex_lock(&self->lock);
    while (!self->is_closed || (!seat && self->first)) {
        const int64_t open = self->issued - self->retired;
        if (self->is_closed || open >= (int64_t)TASKS_A_THREAD * self->threads ||
            self->waiting_bytes > MOST_WAITING_BYTES) {
            wait_for_others(self, seat);
        } else {
            take_task(self, seat, self->reversed_tasks);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void keep_tasks(gnlp_task *idle) {
    int count = 0;
    for (const gnlp_task *task = kept_tasks; task; task = task->next) {
        count++;
    }
    while (idle) {
        gnlp_task *task = idle;
        idle = task->next;
        gnlp_free_owners(&task->called);
        if (count++ < KEPT_TASKS) {
            gnlp_trim_task(task);
            task->next = kept_tasks;
            kept_tasks = task;
        } else {
            gnlp_free_task(task);
        }
    }
}

static void write_outcome(crew *self, gnlp_run *run) {
    gnlp_places *places = self->places;
    gnlp_owner **end = &self->outcome.blocks;
    while (*end) {
        end = &(*end)->next;
    }
    *end = places->border.owners;
    places->border.owners = self->outcome.blocks;
    const gnpy_exception raised = gnpy_set_aside();
    const bool has_counted = self->round > run->round || self->ending != GN_PAUSED;
    if (has_counted &&
        gnlp_append_items(places, self->outcome.appended.words, self->outcome.appended.used) &&
        gnlp_write_places(places)) {
        shared_rounds += self->round - run->round;
        run->was_shared |= self->round > run->round;
        run->round = self->round;
        run->burnt += self->burnt;
        run->result = Py_XNewRef(places->result);
    }
    run->ending = self->ending;
    gnpy_take_up(raised);
    free(self->outcome.appended.words);
}

// From the second loss in a row, batches stay on one thread for ever more times what was lost.
static void learn(gnlp_variant *variant, const crew *self) {
    const bool is_loss = !self->reversed_tasks && is_slower(self, self->burnt);
    variant->failures =
        is_loss ? (int)gn_min(variant->failures + 1, MOST_FAILURES) : variant->failures / 2;
    if (is_loss && variant->failures > 1) {
        const double lost = gn_now() - self->started - (double)self->burnt / variant->fuel_rate;
        variant->serial_seconds = ldexp(lost, variant->failures);
    } else if (self->round == self->first_round && self->ending == GN_PAUSED) {
        variant->serial_seconds = DBL_MIN; // a batch finds the round that was refused
    }
    if (self->round > self->first_round) {
        variant->round_seconds = self->seconds / (double)(self->round - self->first_round);
    }
}

bool gnlp_should_share(const gnlp_variant *variant, const gnlp_run *run) {
    if (!gnlp_is_independent(variant) || run->threads < 2 || variant->serial_seconds > 0) {
        return false;
    }
    // The first batch is on one thread, and shows what sharing must beat.
    const double left = run->length < 0 ? (double)INT32_MAX : (double)(run->length - run->round);
    return reversed_tasks || (left > 1 && left * variant->round_seconds > least_seconds);
}

void gnlp_share(gnlp_places *places, gnlp_run *run) {
    gnlp_variant *variant = places->variant;
    long *start = PyMem_Malloc((variant->words + 1) * sizeof *start);
    PyObject *context = start ? PyContext_CopyCurrent() : PyErr_NoMemory();
    if (!start || !context) {
        PyMem_Free(start);
        return;
    }
    gnlp_forget_private(variant, places->words);
    memcpy(start, places->words, variant->words * sizeof *start);
    const double started = gn_now();
    crew self = {.places = places,
                 .start = start,
                 .first_round = run->round,
                 .length = run->length,
                 .threads = run->threads,
                 .reversed_tasks = reversed_tasks,
                 .context = context,
                 .started = started,
                 .next_turn = started + turn_seconds,
                 .horizon = INT64_MAX,
                 .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                 .idle = kept_tasks,
                 .next_round = run->round,
                 .round_seconds = variant->round_seconds,
                 .round_bytes = CACHED_BYTES,
                 .outcome.words = places->words,
                 .round = run->round,
                 .ending = GN_PAUSED};
    kept_tasks = NULL;
    self.python = PyEval_SaveThread(); // one of NumPy's loops may want the GIL
    gn_pool_run(run->threads, NULL, run->threads, work, &self);
    PyEval_RestoreThread(self.python);
    learn(variant, &self);
    keep_tasks(self.idle);
    write_outcome(&self, run);
    Py_DECREF(context);
    PyMem_Free(start);
}

static PyObject *count_rounds(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromLongLong(shared_rounds);
}

static PyObject *reverse_tasks(PyObject *Py_UNUSED(module), PyObject *arguments) {
    return PyArg_ParseTuple(arguments, "i", &reversed_tasks) ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef gnlp_task_methods[] = {{"shared_rounds", count_rounds, METH_NOARGS, NULL},
                                   {"reverse_tasks", reverse_tasks, METH_VARARGS, NULL},
                                   {NULL, NULL, 0, NULL}};
