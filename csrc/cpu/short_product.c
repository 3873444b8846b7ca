#include "cpu/short_product.h"

#include "core/pool.h"
#include "cpu/simd.h"
#include "portable/order.h"

enum {
    LANES = 8,
    WIDEST = 128, // columns of a task, whose part of `b` stays in the first caches
    TASK_TERMS = 1 << 16,
    THREAD_TASKS = 4, // that are worth waking a thread for
};

typedef struct {
    const gn_view *a;
    const gn_view *b;
    char *result;
    int64_t height; // of a task
    int64_t across; // tasks
} product;

typedef struct {
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
} block;

// A lane takes a real number, or one part of a complex one. The last lanes of a row take zeros.
// With `turned` as i times `b`, a complex term has the roundings of gpunum/_passes/.
#define DEFINE(name, type, parts, fused)                                                           \
    GN_INLINE void name##_pack(const gn_view *from, block at, int64_t width, type b[],             \
                               type turned[]) {                                                    \
        for (int64_t k = 0; k < from->shape[0]; k++) {                                             \
            const char *row = from->data + k * from->stride[0] + at.column * from->stride[1];      \
            memset(b + (k + 1) * width - LANES, 0, LANES * sizeof *b);                             \
            for (int64_t j = 0; j < at.columns; j++) {                                             \
                memcpy(b + k * width + j * (parts), row + j * from->stride[1],                     \
                       (parts) * sizeof *b);                                                       \
            }                                                                                      \
        }                                                                                          \
        for (int64_t j = 0; (parts) == 2 && j < from->shape[0] * width; j += 2) {                  \
            turned[j] = -b[j + 1];                                                                 \
            turned[j + 1] = b[j];                                                                  \
        }                                                                                          \
    }                                                                                              \
    GN_INLINE void name##_lanes(const gn_view *a, int64_t i, const type b[], const type turned[],  \
                                int64_t width, type rounded[]) {                                   \
        double sums[LANES] = {0};                                                                  \
        for (int64_t k = 0; k < a->shape[1]; k++) {                                                \
            type x[2] = {0};                                                                       \
            memcpy(x, a->data + i * a->stride[0] + k * a->stride[1], (parts) * sizeof *x);         \
            _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++) {                     \
                const type y = b[k * width + lane];                                                \
                sums[lane] +=                                                                      \
                    (parts) == 2 ? fused(x[0], y, x[1] * turned[k * width + lane]) : x[0] * y;     \
            }                                                                                      \
        }                                                                                          \
        for (int lane = 0; lane < LANES; lane++) {                                                 \
            rounded[lane] = (type)sums[lane];                                                      \
        }                                                                                          \
    }                                                                                              \
    GN_INLINE void name##_block(const product *of, block at) {                                     \
        const gn_view a = *of->a;                                                                  \
        const int64_t count = at.columns * (parts);                                                \
        const int64_t width = gn_round_up(count, LANES);                                           \
        type b[(parts) * GN_SHORT_SEQUENCE * WIDEST];                                              \
        type turned[(parts) * GN_SHORT_SEQUENCE * WIDEST];                                         \
        name##_pack(of->b, at, width, b, turned);                                                  \
        for (int64_t i = at.row; i < at.row + at.rows; i++) {                                      \
            char *to = of->result + (i * of->b->shape[1] + at.column) * (parts) * sizeof *b;       \
            /* What spills into the task's next rows is overwritten later. */                      \
            const bool may_spill = of->across == 1 && i + LANES < at.row + at.rows;                \
            for (int64_t j = 0; j < count; j += LANES) {                                           \
                type rounded[LANES];                                                               \
                name##_lanes(&a, i, b + j, turned + j, width, rounded);                            \
                if (may_spill || j + LANES <= count) {                                             \
                    memcpy(to + j * sizeof *b, rounded, sizeof rounded);                           \
                } else {                                                                           \
                    memcpy(to + j * sizeof *b, rounded, (count - j) * sizeof *b);                  \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    GN_PER_SIMD_LEVEL(name, (const product *of, block at), name##_block(of, at))
// NOLINTBEGIN(bugprone-macro-parentheses, clang-analyzer-*): the packing fills all that is read.
DEFINE(of_float32, float, 1L, fmaf);
DEFINE(of_float64, double, 1L, fma);
DEFINE(of_complex64, float, 2L, fmaf);
DEFINE(of_complex128, double, 2L, fma);
// NOLINTEND(bugprone-macro-parentheses, clang-analyzer-*)

static gn_status multiply_blocks(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    static __typeof__(&of_float32[0]) const loops[] = {[GN_FLOAT32] = of_float32,
                                                       [GN_FLOAT64] = of_float64,
                                                       [GN_COMPLEX64] = of_complex64,
                                                       [GN_COMPLEX128] = of_complex128};
    const product *of = context;
    for (gn_claim claim = {0, 0}; gn_next_task(tasks, &claim);) {
        const int64_t row = claim.task / of->across * of->height;
        const int64_t column = claim.task % of->across * WIDEST;
        const block at = {row, gn_min(of->height, of->a->shape[0] - row), column,
                          gn_min(WIDEST, of->b->shape[1] - column)};
        loops[of->a->dtype][gn_simd_level](of, at);
    }
    return NULL;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the tasks write through it
gn_status gn_short_product(const gn_view *a, const gn_view *b, char *result, int threads) {
    const int64_t row_terms = gn_max(a->shape[1] * gn_min(b->shape[1], WIDEST), 1);
    product of = {a, b, result, TASK_TERMS / row_terms, gn_ceil_div(b->shape[1], WIDEST)};
    const int64_t tasks = gn_ceil_div(a->shape[0], of.height) * of.across;
    const double terms = (double)gn_view_size(a) * (double)b->shape[1];
    const int useful = (int)fmin(threads, 1 + terms / TASK_TERMS / THREAD_TASKS);
    return tasks ? gn_pool_run(useful, NULL, tasks, multiply_blocks, &of) : NULL;
}
