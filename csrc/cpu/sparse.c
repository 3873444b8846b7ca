#include "core/pool.h"
#include "cpu/simd.h"

enum {
    TASK_TERMS = 1 << 14,
    SIDE_BY_SIDE = 8, // columns of x
};

typedef struct {
    gn_sparse_job job;
    int64_t task_rows;
    gn_cancel_token *token;
} product;

// The count is a constant, so that the sums stay in registers.
GN_INLINE void add_columns(gn_sparse_kind kind, const gn_sparse *a, int64_t width, int64_t row,
                           int64_t first, int count) {
    gn_bits sums[SIDE_BY_SIDE] = {0};
    const int64_t end = gn_row_start(kind, a, row + 1);
    for (int64_t entry = gn_row_start(kind, a, row); entry < end; entry++) {
        for (int i = 0; i < count; i++) {
            sums[i] =
                gn_sparse_add(kind, sums[i], gn_sparse_term(kind, a, entry, width, first + i));
        }
    }
    memcpy(a->sums + (row * width + first) * (int64_t)sizeof *sums, sums, count * sizeof *sums);
}

GN_INLINE void add_rows_of(gn_sparse_kind kind, const gn_sparse *matrix, int64_t begin,
                           int64_t end) {
    const gn_sparse a = *matrix;
    for (int64_t row = begin; a.width == 1 && row < end; row++) {
        add_columns(kind, &a, 1, row, 0, 1);
    }
    for (int64_t row = begin; a.width > 1 && row < end; row++) {
        int64_t column = 0;
        for (; column + SIDE_BY_SIDE <= a.width; column += SIDE_BY_SIDE) {
            add_columns(kind, &a, a.width, row, column, SIDE_BY_SIDE);
        }
        for (; column + 2 <= a.width; column += 2) {
            add_columns(kind, &a, a.width, row, column, 2);
        }
        if (column < a.width) {
            add_columns(kind, &a, a.width, row, column, 1);
        }
    }
}

GN_INLINE void add_rows_typed(gn_dtype element, const gn_sparse_job *job, int64_t begin,
                              int64_t end) {
    if (!job->kind.has_values) {
        add_rows_of((gn_sparse_kind){job->kind.index, element, false}, &job->matrix, begin, end);
    } else if (job->kind.index == GN_INT32) {
        add_rows_of((gn_sparse_kind){GN_INT32, element, true}, &job->matrix, begin, end);
    } else {
        add_rows_of((gn_sparse_kind){GN_INT64, element, true}, &job->matrix, begin, end);
    }
}

GN_PER_SIMD_LEVEL(add_rows, (const gn_sparse_job *job, int64_t begin, int64_t end),
                  job->kind.element == GN_FLOAT64   ? add_rows_typed(GN_FLOAT64, job, begin, end)
                  : job->kind.element == GN_FLOAT32 ? add_rows_typed(GN_FLOAT32, job, begin, end)
                                                    : add_rows_typed(GN_INT64, job, begin, end));

// Rows differ in length, so a thread claims little at a time.
static gn_status work(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    const product *self = context;
    const gn_sparse *a = &self->job.matrix;
    for (int64_t task = tasks->next++; task < tasks->count && !gn_is_cancelled(self->token);
         task = tasks->next++) {
        const int64_t begin = task * self->task_rows;
        const int64_t end = gn_min(begin + self->task_rows, a->rows);
        add_rows[gn_simd_level](&self->job, begin, end);
        gn_advance(self->token, (end - begin) * a->width);
    }
    return gn_check_cancelled(self->token);
}

gn_status gn_cpu_sparse(gn_call *call, const gn_plan *plan, const void *arguments) {
    product self = {.job = *(const gn_sparse_job *)arguments, .token = call->token};
    gn_sparse *a = &self.job.matrix;
    a->sums = plan->output->data;
    self.task_rows = gn_max(TASK_TERMS / ((a->entries / a->rows + 1) * a->width), 1);
    return gn_pool_run(call->options.cpu_threads, call->token, gn_ceil_div(a->rows, self.task_rows),
                       work, &self);
}
