// A record ends in a word with an address and a size. Before that lie an element; or, if the size
// is RUN, the elements of a run, and its count, stride and size.
#include "loops/undo.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum {
    RUN = 0,
    RUN_WORDS = 4,
    SLACK = 4,              // words that gn_note may write past the end
    CACHED_WORDS = 1 << 15, // a batch pauses soon after, so that its log stays in the cache
    KEPT_WORDS = 1 << 19,
    MOST_WORDS = 1 << 23,
};

// The GIL guards these.
static long *spare;
static long spare_capacity;

static int make_room(gn_batch *batch, long words) {
    gnlp_logged *logged = (gnlp_logged *)batch;
    const long used = batch->top ? batch->top - logged->log : 0;
    long capacity = logged->capacity;
    long *log = used + words > logged->most_words ? NULL : logged->log;
    if (used + words <= logged->most_words && used + words + SLACK > capacity) {
        capacity = SLACK + (2 * (used + words) < CACHED_WORDS ? CACHED_WORDS : 2 * (used + words));
        log = realloc(logged->log, capacity * sizeof *log);
    }
    logged->is_full = !log;
    if (!log) {
        return 0;
    }
    logged->log = log;
    logged->capacity = capacity;
    batch->stop = used + words > logged->pausing_words && !batch->totals ? 0 : batch->stop;
    batch->top = log + used;
    const bool pauses = batch->stop && !batch->totals && logged->pausing_words < capacity - SLACK;
    batch->end = log + (pauses ? logged->pausing_words : capacity - SLACK);
    return 1;
}

__attribute__((always_inline)) static inline void
move_sized(char *to, long to_stride, const char *from, long from_stride, long count, long size) {
    for (long i = 0; i < count; i++) {
        memcpy(to + i * to_stride, from + i * from_stride, size);
    }
}

static void move(char *to, long to_stride, const char *from, long from_stride, long count,
                 long size) {
    if (to_stride == size && from_stride == size) {
        memcpy(to, from, count * size);
    } else if (size == 8) {
        move_sized(to, to_stride, from, from_stride, count, 8);
    } else if (size == 4) {
        move_sized(to, to_stride, from, from_stride, count, 4);
    } else if (size == 1) {
        move_sized(to, to_stride, from, from_stride, count, 1);
    } else {
        move_sized(to, to_stride, from, from_stride, count, size);
    }
}

static int save(gn_batch *batch, char *data, long size, int rank, const long *axes) {
    if (rank > 1) {
        int ok = 1;
        for (long i = 0; ok && i < axes[0]; i++) {
            ok = save(batch, data + i * axes[1], size, rank - 1, axes + 2);
        }
        return ok;
    }
    const long count = axes[1] || !axes[0] ? axes[0] : 1;
    const long words = (count * size + 7) / 8;
    const long run[RUN_WORDS] = {count, axes[1], size, (long)data};
    // The first record of an element is the one that counts, and inner loops often write one row.
    if (batch->top && batch->top - ((gnlp_logged *)batch)->log >= RUN_WORDS &&
        memcmp(batch->top - RUN_WORDS, run, sizeof run) == 0) {
        return 1;
    }
    if ((!batch->top || batch->end - batch->top < words + RUN_WORDS) &&
        !make_room(batch, words + RUN_WORDS)) {
        return 0;
    }
    move((char *)batch->top, size, data, axes[1], count, size);
    memcpy(batch->top + words, run, sizeof run);
    batch->top += words + RUN_WORDS;
    return 1;
}

static const char *copy_on(char *target, const char *packed, long size, int rank,
                           const long *axes) {
    if (rank == 1) {
        move(target, axes[1], packed, size, axes[0], size);
        return packed + axes[0] * size;
    }
    for (long i = 0; i < axes[0]; i++) {
        packed = copy_on(target + i * axes[1], packed, size, rank - 1, axes + 2);
    }
    return packed;
}

static void copy(char *target, const char *packed, long size, int rank, const long *axes) {
    copy_on(target, packed, size, rank, axes);
}

void gnlp_reset_log(gnlp_logged *logged, long most_words) {
    gn_batch *batch = &logged->batch;
    logged->most_words = most_words;
    batch->top = logged->log;
    batch->end = logged->log ? logged->log + CACHED_WORDS : NULL;
    batch->make_room = make_room;
    batch->save = save;
    batch->copy = copy;
}

void gnlp_open_log(gnlp_logged *logged, long bytes) {
    const long words = bytes / (long)sizeof(long);
    logged->pausing_words = words > CACHED_WORDS ? words : CACHED_WORDS;
    logged->log = spare;
    logged->capacity = spare_capacity;
    spare = NULL;
    spare_capacity = 0;
    gnlp_reset_log(logged, MOST_WORDS);
}

void gnlp_undo(gnlp_logged *logged) {
    for (const long *top = logged->batch.top; top > logged->log;) {
        const long size = top[-1] >> GN_SIZE_SHIFT;
        const long word = top[-1] - (size << GN_SIZE_SHIFT);
        char *address = NULL;
        memcpy((void *)&address, &word, sizeof address);
        if (size == RUN) {
            const long *run = top - RUN_WORDS;
            top = run - (run[0] * run[2] + 7) / 8;
            move(address, run[1], (const char *)top, run[2], run[0], run[2]);
        } else {
            top -= 1 + (size + 7) / 8;
            memcpy(address, top, size);
        }
    }
}

void gnlp_close_log(gnlp_logged *logged) {
    free(spare);
    spare = logged->log;
    spare_capacity = logged->capacity;
}

void gnlp_trim_log(void) {
    if (spare_capacity > KEPT_WORDS) {
        free(spare);
        spare = NULL;
        spare_capacity = 0;
    }
}
