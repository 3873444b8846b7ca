#include "cpu/dot.h"
#include "cpu/reduction.h"
#include "cpu/simd.h"

// Terms are written and read back at once, so their tile should stay in the first-level cache.
enum {
    TERM_TILE = 4096,
    CACHED_VECTOR = 1 << 17, // elements
};

GN_INLINE void multiply_run(gn_dtype dtype, const char *a, int64_t a_step, const char *b,
                            int64_t b_step, char *restrict terms, int64_t count) {
    const gn_dtype term = gn_term_dtype(dtype);
    for (int64_t i = 0; i < count; i++) {
        const gn_bits product =
            gn_term(dtype, gn_load(dtype, a + i * a_step), gn_load(dtype, b + i * b_step));
        gn_store(term, terms + i * gn_dtype_size(term), product);
    }
}

// Along the fastest group `a` has no gaps, and `b` has none or repeats one element.
GN_INLINE void multiply_typed(gn_dtype dtype, const gn_values *a, const gn_values *b,
                              const gn_box *box, char *terms) {
    const int64_t size = gn_dtype_size(dtype);
    const int fastest = gn_fastest_group(box);
    const int64_t count = box->count[fastest];
    const int64_t rows = fastest == GN_INNER ? box->count[GN_REDUCED] : 1;
    for (int64_t outer = 0; outer < box->count[GN_OUTER]; outer++) {
        for (int64_t row = 0; row < rows; row++) {
            const char *from_a =
                a->data + outer * a->stride[GN_OUTER] + row * a->stride[GN_REDUCED];
            const char *from_b =
                b->data + outer * b->stride[GN_OUTER] + row * b->stride[GN_REDUCED];
            if (b->stride[fastest] == 0) {
                multiply_run(dtype, from_a, size, from_b, 0, terms, count);
            } else {
                multiply_run(dtype, from_a, size, from_b, size, terms, count);
            }
            terms += count * gn_dtype_size(gn_term_dtype(dtype));
        }
    }
}

GN_PER_SIMD_LEVEL(multiply,
                  (gn_dtype dtype, const gn_values *a, const gn_values *b, const gn_box *box,
                   char *terms),
                  GN_WITH_CONSTANT_DTYPE(dtype, multiply_typed, a, b, box, terms));

// The result wraps, so a sum need be no wider than its terms.
GN_INLINE void integer_dots_typed(gn_dtype dtype, const gn_values *a, const gn_values *b,
                                  const gn_box *box, uint64_t *sums) {
    const int64_t size = gn_dtype_size(dtype);
    const int64_t length = box->count[GN_REDUCED];
    for (int64_t outer = 0; outer < box->count[GN_OUTER]; outer++) {
        const char *from_a = a->data + outer * a->stride[GN_OUTER];
        const char *from_b = b->data + outer * b->stride[GN_OUTER];
        uint32_t narrow = 0;
        uint64_t wide = 0;
        for (int64_t i = 0; i < length; i++) {
            const gn_bits term = gn_term(dtype, gn_load(dtype, from_a + i * size),
                                         gn_load(dtype, from_b + i * size));
            narrow += (uint32_t)term;
            wide += term;
        }
        sums[outer] = size == 8 ? wide : narrow;
    }
}

// Signs do not matter to the bits that are kept.
GN_PER_SIMD_LEVEL(integer_dots,
                  (int64_t size, const gn_values *a, const gn_values *b, const gn_box *box,
                   uint64_t *sums),
                  size == 1   ? integer_dots_typed(GN_UINT8, a, b, box, sums)
                  : size == 2 ? integer_dots_typed(GN_UINT16, a, b, box, sums)
                  : size == 4 ? integer_dots_typed(GN_UINT32, a, b, box, sums)
                              : integer_dots_typed(GN_UINT64, a, b, box, sums));

// Terms commute, so the operand that may repeat can always go second.
static int second_input(const gn_plan *plan, const gn_box *box) {
    return plan->input[0].walk[gn_fastest_group(box)].rank == 0 ? 0 : 1;
}

static gn_values yield_terms(const gn_cpu_map *map, const gn_box *box, gn_layout layout, char *room,
                             gn_scratch *scratch) {
    (void)layout;
    const gn_dtype dtype = ((const gn_reduce_job *)map->arguments)->reduction.result;
    const gn_operand *input = map->plan->input;
    const int second = second_input(map->plan, box);
    const gn_values a =
        gn_fetch(&input[1 - second], box, dtype, GN_ROWS, scratch->buffer[1], scratch);
    const gn_values b =
        gn_fetch(&input[second], box, dtype, GN_REPEATS, scratch->buffer[2], scratch);
    multiply[gn_simd_level](dtype, &a, &b, box, room);
    return gn_packed_values(room, box, map->dtype);
}

// The matrix, or else the first vector.
static int larger_input(const gn_plan *plan) {
    const int kept = plan->whole.count[GN_INNER] > 1 ? GN_INNER : GN_OUTER;
    return plan->input[0].walk[kept].rank == 0 && plan->input[1].walk[kept].rank > 0;
}

static void dot_leaf(const gn_cpu_map *map, const gn_box *box, gn_states *into,
                     gn_scratch *scratch) {
    const gn_plan *plan = map->plan;
    const gn_dtype dtype = ((const gn_reduce_job *)map->arguments)->reduction.result;
    const int larger = larger_input(plan);
    const gn_values a =
        gn_fetch(&plan->input[larger], box, dtype, GN_ROWS, scratch->buffer[1], scratch);
    const gn_values b =
        gn_fetch(&plan->input[1 - larger], box, dtype, GN_REPEATS, scratch->buffer[2], scratch);
    if (!gn_is_float(dtype)) {
        integer_dots[gn_simd_level](gn_dtype_size(dtype), &a, &b, box, into->word[0]);
    } else if (plan->whole.count[GN_INNER] == 1) {
        gn_dot_along(dtype, &a, &b, box, plan->lanes, gn_outgrows_cache(plan), into);
    } else {
        gn_dot_across(dtype, &a, &b, box, into);
    }
}

gn_status gn_cpu_matvec(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_reduce_job *job = arguments;
    const gn_dtype dtype = job->reduction.result;
    const int64_t inner = plan->whole.count[GN_INNER];
    gn_cpu_map map = {.yield = yield_terms,
                      .plan = plan,
                      .arguments = job,
                      .dtype = job->reduction.element,
                      .tile_size =
                          inner > GN_MAX_LANES ? GN_TILE : TERM_TILE}; // long runs matter more
    const gn_operand *matrix = &plan->input[larger_input(plan)];
    const gn_operand *vector = &plan->input[1 - larger_input(plan)];
    const bool along = inner == 1 && vector->walk[GN_REDUCED].rank > 0;
    const bool across = inner > 1 && plan->lanes == 1 && vector->walk[GN_INNER].rank == 0;
    const bool is_float = gn_is_float(dtype);
    if (is_float ? along || across : along && plan->lanes > 1 && dtype != GN_BOOL) {
        map.reduce_leaf = dot_leaf;
        const bool in_fours = gn_dot_takes_fours(plan->lanes);
        const bool shares_vector = along && vector->walk[GN_OUTER].rank == 0 &&
                                   (in_fours || plan->whole.count[GN_REDUCED] > CACHED_VECTOR);
        map.shares = is_float && (across ? matrix->walk[GN_OUTER].rank == 0 : shares_vector);
        if (gn_reads_in_place(matrix, &plan->whole, dtype, GN_ROWS) &&
            gn_reads_in_place(vector, &plan->whole, dtype, GN_REPEATS)) {
            map.tile_size = GN_UNBUFFERED_TILE;
        }
    }
    return gn_cpu_run_reduction(call, &map, &job->reduction);
}
