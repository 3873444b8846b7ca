#include "core/errand.h"

#include "core/pool.h"
#include "core/watch.h"

#include <stdlib.h>

// One for each thread, for as long as the process lives.
struct gn_errand {
    gn_status (*work)(void *context); // NULL when there is none left to do
    void *context;
    gn_status status;
    atomic_int given; // errands so far
    pthread_cond_t changed;
    gn_errand *next_idle;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards every errand
static gn_errand *idle;

static void reset_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    idle = NULL;
}

__attribute__((constructor)) static void watch_for_fork(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
}

static void *stand_by(void *own) {
    gn_errand *errand = own;
    for (int done = 0;; done++) {
        gn_spin_while(&errand->given, done);
        pthread_mutex_lock(&lock);
        while (!errand->work) {
            pthread_cond_wait(&errand->changed, &lock);
        }
        pthread_mutex_unlock(&lock);
        gn_status status = errand->work(errand->context);
        pthread_mutex_lock(&lock);
        errand->status = status;
        errand->work = NULL;
        pthread_mutex_unlock(&lock);
        pthread_cond_broadcast(&errand->changed);
    }
    return NULL;
}

static gn_errand *hire(void) {
    gn_errand *errand = calloc(1, sizeof *errand);
    if (errand && pthread_cond_init(&errand->changed, NULL) == 0 &&
        gn_start_thread(stand_by, errand)) {
        return errand;
    }
    free(errand);
    return NULL;
}

gn_errand *gn_errand_start(gn_status (*work)(void *context), void *context) {
    pthread_mutex_lock(&lock);
    gn_errand *errand = idle ? idle : hire();
    if (errand) {
        idle = errand->next_idle;
        errand->work = work;
        errand->context = context;
        errand->given++;
    }
    pthread_mutex_unlock(&lock);
    if (errand) {
        pthread_cond_broadcast(&errand->changed);
    }
    return errand;
}

bool gn_errand_wait(gn_errand *errand, double seconds) {
    const struct timespec deadline = gn_deadline(seconds);
    pthread_mutex_lock(&lock);
    int timed_out = 0;
    while (errand->work && !timed_out) {
        timed_out = pthread_cond_timedwait(&errand->changed, &lock, &deadline);
    }
    const bool ended = !errand->work;
    pthread_mutex_unlock(&lock);
    return ended;
}

gn_status gn_errand_finish(gn_errand *errand) {
    pthread_mutex_lock(&lock);
    while (errand->work) {
        pthread_cond_wait(&errand->changed, &lock);
    }
    gn_status status = errand->status;
    errand->next_idle = idle;
    idle = errand;
    pthread_mutex_unlock(&lock);
    return status;
}
