#include "loops/task.h"

#include "cpu/slice_sum.h"
#include "loops/blocks.h"

enum {
    MOST_WORDS = 1 << 21, // of a task's log, and likewise of what it defers
    KEPT_BYTES = 1 << 20,
    FEW_ADDITIONS = 1024,
    APPENDED_WORDS = 2,
};

static gn_owner *grow(gn_batch *batch, const gn_owner *old, long bytes) {
    gnlp_task *task = (gnlp_task *)batch;
    return (gn_owner *)gnlp_add_block(&task->blocks, &task->spare_blocks,
                                      gn_max(bytes, 2 * old->capacity));
}

static int make_room_to_defer(gn_batch *batch) {
    gnlp_task *task = (gnlp_task *)batch;
    const long used = task->addition_capacity;
    const long capacity = gn_max(2 * used, FEW_ADDITIONS);
    gn_addition *larger =
        capacity > MOST_WORDS ? NULL : realloc(task->additions, capacity * sizeof *larger);
    if (larger) {
        task->additions = larger;
        task->addition_capacity = capacity;
        batch->addition = larger + used;
        batch->last_addition = larger + capacity;
    }
    return larger != NULL;
}

static bool reserve(gnlp_appended *appended, long words) {
    const long capacity = 2 * (appended->used + words);
    if (appended->used + words > appended->capacity) {
        long *larger = realloc(appended->words, capacity * sizeof *larger);
        appended->words = larger ? larger : appended->words;
        appended->capacity = larger ? capacity : appended->capacity;
    }
    return appended->used + words <= appended->capacity;
}

static int append(gn_batch *batch, void *list, long index, int number, const long *words) {
    gnlp_task *task = (gnlp_task *)batch;
    gnlp_appended *appended = &task->appended;
    const gnlp_type *type = &task->variant->type[number];
    if (index >= 0 || appended->used > MOST_WORDS ||
        !reserve(appended, APPENDED_WORDS + type->words)) {
        return false;
    }
    gnlp_retire(type, words);
    long *item = appended->words + appended->used;
    item[0] = (long)list;
    item[1] = number;
    memcpy(item + APPENDED_WORDS, words, type->words * sizeof *words);
    appended->used += APPENDED_WORDS + type->words;
    return true;
}

void gnlp_forget_private(const gnlp_variant *variant, long *words) {
    for (int i = 0; i < variant->places; i++) {
        const gnlp_place *place = &variant->place[i];
        for (int form = 0; place->role == GNLP_PRIVATE && form < place->type.count; form++) {
            if (place->type.form[form].kind == GNLP_KEPT) {
                words[place->first_word] = form;
            }
        }
    }
}

bool gnlp_prepare_task(gnlp_task *task, const gnlp_variant *variant, const long *start,
                       long *totals) {
    if (variant->words >= task->word_capacity) {
        free(task->words);
        task->words = malloc((variant->words + 1) * sizeof *task->words);
        task->word_capacity = task->words ? variant->words + 1 : 0;
    }
    if (!task->words) {
        return false;
    }
    memcpy(task->words, start, variant->words * sizeof *start);
    while (task->blocks) {
        gnlp_owner *block = task->blocks;
        task->blocks = block->next;
        block->next = task->spare_blocks;
        task->spare_blocks = block;
    }
    task->variant = variant;
    task->appended.used = 0;
    task->logged.batch = (gn_batch){
        .none = {NULL, -1},
        .loops = variant->loops,
        .grow = grow,
        .dot = gn_find_slice_sum(),
        .variance = gn_slice_variance,
        .put = append,
        .addition = task->additions,
        .last_addition = task->additions ? task->additions + task->addition_capacity : NULL,
        .make_room_to_defer = make_room_to_defer,
    };
    task->logged.batch.totals = totals;
    gnlp_reset_log(&task->logged, MOST_WORDS);
    return true;
}

// A run of additions to one address stays in a register.
static void add_in_order(const gn_addition *addition, const gn_addition *end) {
    while (addition < end) {
        const long target = addition->target;
        const int kind = (int)(target >> GN_SIZE_SHIFT);
        char *address = gnlp_pointer_in(target - ((long)kind << GN_SIZE_SHIFT));
        if (kind == GN_ADD_DOUBLE) {
            double total = *(double *)address;
            for (; addition < end && addition->target == target; addition++) {
                total += addition->addend.real;
            }
            *(double *)address = total;
        } else if (kind == GN_ADD_FLOAT) {
            *(float *)address += (float)addition++->addend.real;
        } else if (kind == GN_ADD_LONG) {
            *(unsigned long *)address += addition++->addend.whole;
        } else {
            *(unsigned *)address += (unsigned)addition++->addend.whole;
        }
    }
}

typedef enum {
    NO_TOTAL,
    EXACT,    // Python's integer
    WRAPPING, // NumPy's
    DEFERRED,
} total_kind;

static total_kind kind_of_total(const gnlp_place *place, const gnlp_form *form) {
    if (place->role != GNLP_TOTAL || form->kind != GNLP_NUMBER) {
        return NO_TOTAL;
    }
    const int number = form->dtype ? form->dtype->type_num : NPY_NOTYPE;
    if (PyTypeNum_ISFLOAT(number) || form->object == (PyObject *)&PyFloat_Type) {
        return DEFERRED;
    }
    if (PyTypeNum_ISINTEGER(number)) {
        return WRAPPING;
    }
    return form->object == (PyObject *)&PyLong_Type ? EXACT : NO_TOTAL;
}

// The totals must fit, and must have kept their types. Only the first task has their true values.
static bool can_count(const gnlp_task *task, const long *start, const long *now) {
    bool can = true;
    for (int i = 0; can && i < task->variant->places; i++) {
        const gnlp_place *place = &task->variant->place[i];
        const long *own = task->words + place->first_word;
        if (place->role == GNLP_TOTAL && *own != start[place->first_word]) {
            can = task->number == 0;
        } else if (place->role == GNLP_TOTAL) {
            const total_kind kind = kind_of_total(place, gnlp_holding(&place->type, &own));
            const long at = own - task->words;
            long sum = 0;
            can = kind != EXACT || !(__builtin_sub_overflow(*own, start[at], &sum) ||
                                     __builtin_add_overflow(sum, now[at], &sum));
        }
    }
    return can;
}

static long double number_in(const gnlp_type *type, const long *words) {
    const gnlp_form *form = gnlp_holding(type, &words);
    const int number = form->dtype ? form->dtype->type_num : NPY_NOTYPE;
    if (number == NPY_LONG || form->object == (PyObject *)&PyLong_Type) {
        return *words;
    }
    float narrow = 0;
    double wide = 0;
    memcpy(&narrow, words, sizeof narrow);
    memcpy(&wide, words, sizeof wide);
    return number == NPY_FLOAT ? narrow : wide;
}

// The task's value has beaten the one with which it started.
static bool is_new_extreme(const gnlp_place *place, const long *own, const long *start,
                           const long *now) {
    if (memcmp(now, start, place->type.words * sizeof *now) == 0) {
        return true;
    }
    const long double ours = number_in(&place->type, own);
    const long double theirs = number_in(&place->type, now);
    return place->role == GNLP_HIGHEST ? ours > theirs : ours < theirs;
}

// Returns whether later tasks have started from a value that no longer holds.
static bool count_place(const gnlp_task *task, const gnlp_place *place, const long *start,
                        long *now) {
    const long *all = task->words + place->first_word;
    const long *own = all;
    const gnlp_form *form = gnlp_holding(&place->type, &own);
    const total_kind kind =
        *all == start[place->first_word] ? kind_of_total(place, form) : NO_TOTAL;
    const long at = own - task->words;
    const size_t bytes = place->type.words * sizeof *all;
    if (kind == EXACT || kind == WRAPPING) {
        now[at] = (long)((unsigned long)now[at] + (unsigned long)*own - (unsigned long)start[at]);
    }
    const bool is_private = place->role == GNLP_PRIVATE;
    if (kind || (is_private ? form->kind == GNLP_KEPT
                            : memcmp(all, start + place->first_word, bytes) == 0)) {
        return false;
    }
    const bool is_extreme = place->role == GNLP_HIGHEST || place->role == GNLP_LOWEST;
    if (!is_extreme ||
        is_new_extreme(place, all, start + place->first_word, now + place->first_word)) {
        gnlp_retire(&place->type, all);
        memcpy(now + place->first_word, all, bytes);
    }
    return !is_private && !is_extreme;
}

static void hand_over_blocks(gnlp_task *task, gnlp_outcome *outcome) {
    for (gnlp_owner **link = &task->blocks; *link;) {
        gnlp_owner *block = *link;
        if (block->memory.capacity < 0) {
            *link = block->next;
            block->next = outcome->blocks;
            outcome->blocks = block;
            outcome->block_bytes += block->bytes + (long)sizeof *block;
        } else {
            link = &block->next;
        }
    }
}

gnlp_verdict gnlp_count_task(gnlp_task *task, const long *start, gnlp_outcome *outcome) {
    gnlp_appended *all = &outcome->appended;
    if (!can_count(task, start, outcome->words) || !reserve(all, task->appended.used)) {
        return GNLP_VOID;
    }
    if (task->appended.used) {
        memcpy(all->words + all->used, task->appended.words, task->appended.used * sizeof(long));
        all->used += task->appended.used;
    }
    if (task->additions) {
        add_in_order(task->additions, task->logged.batch.addition);
    }
    bool is_last = false;
    for (int i = 0; i < task->variant->places; i++) {
        const gnlp_place *place = &task->variant->place[i];
        is_last |= place->is_written && count_place(task, place, start, outcome->words);
    }
    hand_over_blocks(task, outcome);
    return is_last ? GNLP_COUNTS_LAST : GNLP_COUNTS;
}

long gnlp_task_bytes(const gnlp_task *task) {
    long bytes = (task->logged.capacity + task->appended.capacity) * (long)sizeof(long) +
                 task->addition_capacity * (long)sizeof(gn_addition);
    for (const gnlp_owner *block = task->blocks; block; block = block->next) {
        bytes += block->bytes;
    }
    return bytes;
}

long gnlp_written_bytes(const gnlp_task *task) {
    const gn_batch *batch = &task->logged.batch;
    const long logged = batch->top ? batch->top - task->logged.log : 0;
    const long deferred = task->additions ? batch->addition - task->additions : 0;
    return (logged + task->appended.used) * (long)sizeof(long) +
           deferred * (long)sizeof(gn_addition);
}

static void free_buffers(gnlp_task *task) {
    free(task->logged.log);
    free(task->additions);
    free(task->appended.words);
    *task = (gnlp_task){.words = task->words, .word_capacity = task->word_capacity};
}

void gnlp_trim_task(gnlp_task *task) {
    gnlp_free_blocks(&task->blocks);
    gnlp_free_blocks(&task->spare_blocks);
    if (gnlp_task_bytes(task) > KEPT_BYTES) {
        free_buffers(task);
    }
}

void gnlp_free_task(gnlp_task *task) {
    gnlp_trim_task(task);
    free_buffers(task);
    free(task->words);
    free(task);
}
