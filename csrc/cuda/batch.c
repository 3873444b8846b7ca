#include "cuda/batch.h"

#include "core/pool.h"

#include <stdlib.h>

enum {
    MOST_THREADS = 16 // each compilation can take some hundred megabytes
};

static const double cancel_check_seconds = 0.02;

typedef struct {
    char *source;
    gn_image image;
} item;

// On the heap, since its threads may outlive a cancelled call.
struct gn_batch {
    pthread_mutex_t lock; // guards all that follows
    pthread_cond_t changed;
    int references; // the caller's, and one for each thread
    int begun;
    int ended;
    gn_status failure; // once it is set, nothing more is begun
    const gn_gpu_info *gpu;
    int count;
    item item[GN_MOST_IN_BATCH];
};

// With the lock held, which it releases.
static void leave(gn_batch *all) {
    const bool is_last = --all->references == 0;
    pthread_mutex_unlock(&all->lock);
    if (is_last) {
        for (int i = 0; i < all->count; i++) {
            free(all->item[i].source);
            free(all->item[i].image.data);
        }
        gn_status_free(all->failure);
        free(all);
    }
}

static void *compile_some(void *context) {
    gn_batch *all = context;
    pthread_mutex_lock(&all->lock);
    while (!all->failure && all->begun < all->count) {
        item *own = &all->item[all->begun++];
        pthread_mutex_unlock(&all->lock);
        gn_status status = gn_compile_built_in(own->source, all->gpu, &own->image);
        pthread_mutex_lock(&all->lock);
        all->failure = gn_first_failure(all->failure, status);
        all->ended++;
        pthread_cond_signal(&all->changed);
    }
    leave(all);
    return NULL;
}

gn_batch *gn_batch_new(const gn_gpu_info *gpu) {
    gn_batch *all = calloc(1, sizeof *all);
    if (all) {
        pthread_mutex_init(&all->lock, NULL);
        pthread_cond_init(&all->changed, NULL);
        all->references = 1;
        all->gpu = gpu;
    }
    return all;
}

void gn_batch_add(gn_batch *all, char *source, int threads) {
    pthread_mutex_lock(&all->lock);
    all->item[all->count++].source = source;
    if (all->references <= gn_min(threads, MOST_THREADS)) {
        all->references += gn_start_thread(compile_some, all);
    }
    pthread_mutex_unlock(&all->lock);
}

gn_status gn_batch_finish(gn_batch *all, const gn_cancel_token *token, gn_image *images) {
    pthread_mutex_lock(&all->lock);
    if (all->references == 1) { // what is left, if anything, is so because no thread would start
        all->references++;
        pthread_mutex_unlock(&all->lock);
        compile_some(all);
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): this thread still has its reference
        pthread_mutex_lock(&all->lock);
    }
    while (all->ended < all->count && !all->failure && !gn_is_cancelled(token)) {
        const struct timespec deadline = gn_deadline(cancel_check_seconds);
        pthread_cond_timedwait(&all->changed, &all->lock, &deadline);
    }
    gn_status status = all->failure;
    status = status || all->ended == all->count ? status : gn_check_cancelled(token);
    all->failure = NULL;
    all->begun = all->count;
    for (int i = 0; !status && i < all->count; i++) {
        images[i] = all->item[i].image;
        all->item[i].image.data = NULL;
    }
    leave(all);
    return status;
}
