#include "core/pool.h"

#include "portable/prelude.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

// Claims start long, so that threads seldom meet on a fresh page, and shrink, so that a slow thread
// delays the end by little.
enum {
    SHARES_PER_THREAD = 4,
    FEW_HELPERS = 4,
};

static const double spin_seconds = 400e-6;
static const double rival_seconds = 30e-3;

// Lives on its caller's stack. All but `tasks` is guarded by the pool's lock.
typedef struct shift {
    gn_task_loop loop;
    void *context;
    gn_tasks tasks;
    int seats;
    int seats_taken;
    atomic_int helpers_working;
    gn_status status;
    struct shift *next;
} shift;

static struct {
    pthread_mutex_t lock;
    pthread_cond_t work_posted;
    pthread_cond_t helper_left;
    shift *shifts;
    int threads;
    int spinning;
    atomic_int posts; // shifts so far
} pool = {PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
          PTHREAD_COND_INITIALIZER,
          PTHREAD_COND_INITIALIZER,
          NULL,
          0,
          0,
          0};

bool gn_next_task(gn_tasks *tasks, gn_claim *claim) {
    if (++claim->task >= claim->end) {
        const int64_t left =
            tasks->count - atomic_load_explicit(&tasks->next, memory_order_relaxed);
        const int64_t batch = gn_max(left / tasks->shares, 1);
        claim->task = atomic_fetch_add_explicit(&tasks->next, batch, memory_order_relaxed);
        claim->end = gn_min(claim->task + batch, tasks->count);
    }
    return claim->task < claim->end && !gn_is_cancelled(tasks->token);
}

static gn_status work(shift *job, int seat) {
    gn_status status = job->loop(job->context, &job->tasks, seat);
    status = status ? status : gn_check_cancelled(job->tasks.token);
    if (status) {
        atomic_store(&job->tasks.next, job->tasks.count);
    }
    return status;
}

static shift *shift_with_a_seat(void) {
    shift *job = pool.shifts;
    while (job && job->seats_taken == job->seats) {
        job = job->next;
    }
    return job;
}

static _Atomic double rivals_until;

void gn_pool_note_rivals(void) {
    rivals_until = gn_now() + rival_seconds;
}

bool gn_pool_has_rivals(void) {
    return gn_now() < rivals_until;
}

bool gn_spin_while(const atomic_int *value, int old) {
    const double end = gn_now() + spin_seconds;
    while (*value == old && gn_now() < end) {
        sched_yield();
    }
    return *value != old;
}

// A helper that comes too late for one shift still spins, and so is in time for the next.
static shift *wait_for_a_seat(void) {
    while (!shift_with_a_seat()) {
        const int posts = pool.posts;
        pool.spinning++;
        pthread_mutex_unlock(&pool.lock);
        gn_spin_while(&pool.posts, posts);
        pthread_mutex_lock(&pool.lock);
        pool.spinning--;
        if (pool.posts == posts) {
            pthread_cond_wait(&pool.work_posted, &pool.lock);
        }
    }
    return shift_with_a_seat();
}

static void wake(int64_t helpers) {
    if (helpers > FEW_HELPERS) {
        pthread_cond_broadcast(&pool.work_posted);
    }
    for (int i = 0; helpers <= FEW_HELPERS && i < helpers; i++) {
        pthread_cond_signal(&pool.work_posted);
    }
}

static void *help(void *unused) {
    (void)unused;
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        shift *job = wait_for_a_seat();
        const int seat = job->seats_taken++;
        job->helpers_working++;
        pthread_mutex_unlock(&pool.lock);
        gn_status status = work(job, seat);
        pthread_mutex_lock(&pool.lock);
        job->status = gn_first_failure(job->status, status);
        job->seats = job->seats_taken; // the tasks have run out
        if (--job->helpers_working == 0) {
            pthread_cond_broadcast(&pool.helper_left);
        }
    }
    return NULL;
}

// A child has none of its parent's threads, and the lock may have been held by one of them.
static void reset_in_child(void) {
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.work_posted, NULL);
    pthread_cond_init(&pool.helper_left, NULL);
    pool.shifts = NULL;
    pool.threads = 0;
    pool.spinning = 0;
}

__attribute__((constructor)) static void prepare_for_fork(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
}

bool gn_start_thread(void *(*function)(void *), void *argument) {
    sigset_t blocked; // the thread inherits this mask
    sigset_t saved;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    pthread_t thread;
    const bool started = pthread_create(&thread, NULL, function, argument) == 0;
    if (started) {
        pthread_setname_np(thread, "gpunum");
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    return started;
}

// If the system refuses a thread, the work is done by fewer.
static void grow_to(int threads) {
    while (pool.threads < threads && gn_start_thread(help, NULL)) {
        pool.threads++;
    }
}

gn_status gn_pool_run(int threads, const gn_cancel_token *token, int64_t task_count,
                      gn_task_loop loop, void *context) {
    const int64_t seats = gn_max(gn_min(threads, task_count), 1);
    shift job = {.loop = loop, .context = context, .seats = (int)seats, .seats_taken = 1};
    job.tasks.count = task_count;
    job.tasks.token = token;
    job.tasks.shares = seats * SHARES_PER_THREAD;
    if (seats == 1) {
        return work(&job, 0);
    }

    pthread_mutex_lock(&pool.lock);
    grow_to(job.seats - 1);
    job.next = pool.shifts;
    pool.shifts = &job;
    pool.posts++;
    const int64_t asleep = seats - 1 - pool.spinning;
    pthread_mutex_unlock(&pool.lock);
    wake(asleep);

    gn_status status = work(&job, 0);

    for (int working = job.helpers_working;
         working > 0 && gn_spin_while(&job.helpers_working, working);) {
        working = job.helpers_working;
    }
    pthread_mutex_lock(&pool.lock);
    shift **link = &pool.shifts;
    while (*link != &job) {
        link = &(*link)->next;
    }
    *link = job.next;
    while (job.helpers_working > 0) {
        pthread_cond_wait(&pool.helper_left, &pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
    return gn_first_failure(job.status, status);
}
