#include "core/watch.h"

#include <math.h>
#include <time.h>

static const double all_done = 0x1p56;

atomic_bool gn_exiting;

gn_status gn_check_watch(const gn_watch *watch) {
    return gn_stopping(watch) ? gn_fail(GN_ERROR_STOPPED, "the process is exiting") : NULL;
}

void gn_watch_stop(gn_watch *watch) {
    pthread_mutex_lock(&watch->lock);
    watch->stopping = true;
    if (watch->mirror) {
        *watch->mirror = 1;
    }
    pthread_mutex_unlock(&watch->lock);
}

void gn_watch_mirror(gn_watch *watch, volatile int *flag) {
    if (watch) {
        pthread_mutex_lock(&watch->lock);
        watch->mirror = flag;
        pthread_mutex_unlock(&watch->lock);
    }
}

void gn_watch_pass(gn_watch *watch, double share, int64_t elements) {
    if (watch) {
        watch->element_share = share / fmax((double)elements, 1);
    }
}

void gn_advance(gn_watch *watch, int64_t elements) {
    if (watch && watch->shown) {
        watch->done += (int64_t)(fmin((double)elements * watch->element_share, 1) * all_done);
    }
}

double gn_progress(const gn_watch *watch) {
    return fmin((double)watch->done / all_done, 1);
}

double gn_expected_seconds(const gn_watch *watch, int64_t elements) {
    return watch ? watch->kernel_seconds * watch->element_share * (double)elements : 0;
}

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double gn_now(void) {
    return seconds_on(CLOCK_MONOTONIC);
}

struct timespec gn_deadline(double seconds) {
    const double when = seconds_on(CLOCK_REALTIME) + seconds;
    return (struct timespec){(time_t)when, (long)(1e9 * (when - floor(when)))};
}
