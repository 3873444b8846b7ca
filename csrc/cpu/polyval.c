#include "portable/polyval.h"
#include "core/jobs.h"
#include "cpu/map.h"
#include "cpu/simd.h"

enum {
    // Eight AVX-512 registers of points; with AVX2, half as many.
    MAX_POINT_BYTES = 512,
    // Coefficients are fetched this many at a time, so that a million need no copy.
    COEFFICIENT_RUN = 2048,
};

typedef struct {
    const char *points;
    char *values;      // Horner's value so far, for each point
    char *corrections; // likewise, when compensated
    int64_t count;
    const char *coefficients;
    int64_t coefficient_count;
    bool first; // these coefficients start with the leading one
    bool last;
} horner_pass;

// `width` points stay in registers while the coefficients stream past. Their chains are
// independent, which hides the latency of each multiply-add.
GN_INLINE void advance_points(gn_dtype dtype, bool compensated, int64_t width,
                              const horner_pass *pass, int64_t begin) {
    const int64_t size = gn_dtype_size(dtype);
    const size_t bytes = (size_t)(width * size);
    const char *coefficients = pass->coefficients;
    _Alignas(64) char x[MAX_POINT_BYTES];
    _Alignas(64) char value[MAX_POINT_BYTES];
    _Alignas(64) char correction[MAX_POINT_BYTES];
    memcpy(x, pass->points + begin * size, bytes);
    if (pass->first) {
        for (int64_t i = 0; i < width; i++) {
            gn_store(dtype, value + i * size, gn_load(dtype, coefficients));
            gn_store(dtype, correction + i * size, 0);
        }
    } else {
        memcpy(value, pass->values + begin * size, bytes);
        memcpy(correction, pass->corrections + begin * size, compensated ? bytes : 0);
    }
    for (int64_t k = pass->first; k < pass->coefficient_count; k++) {
        const gn_bits coefficient = gn_load(dtype, coefficients + k * size);
        for (int64_t i = 0; i < width; i++) {
            gn_horner h = {gn_load(dtype, value + i * size), gn_load(dtype, correction + i * size)};
            h = gn_horner_step(dtype, compensated, h, gn_load(dtype, x + i * size), coefficient);
            gn_store(dtype, value + i * size, h.value);
            if (compensated) {
                gn_store(dtype, correction + i * size, h.correction);
            }
        }
    }
    if (compensated && pass->last) {
        for (int64_t i = 0; i < width; i++) {
            const gn_horner h = {gn_load(dtype, value + i * size),
                                 gn_load(dtype, correction + i * size)};
            gn_store(dtype, value + i * size, gn_horner_result(dtype, true, h));
        }
    }
    memcpy(pass->values + begin * size, value, bytes);
    memcpy(pass->corrections + begin * size, correction, compensated && !pass->last ? bytes : 0);
}

GN_INLINE void advance_all(gn_dtype dtype, bool compensated, int64_t vector_bytes,
                           const horner_pass *pass) {
    const int64_t narrow = vector_bytes / gn_dtype_size(dtype);
    const int64_t wide = narrow * (compensated ? 4 : 8);
    int64_t done = 0;
    for (; done + wide <= pass->count; done += wide) {
        advance_points(dtype, compensated, wide, pass, done);
    }
    for (; done + narrow <= pass->count; done += narrow) {
        advance_points(dtype, compensated, narrow, pass, done);
    }
    for (; done < pass->count; done++) {
        advance_points(dtype, compensated, 1, pass, done);
    }
}

GN_INLINE void advance_typed(gn_dtype dtype, bool compensated, int64_t vector_bytes,
                             const horner_pass *pass) {
    if (gn_is_float(dtype) && compensated) {
        advance_all(dtype, true, vector_bytes, pass);
    } else {
        advance_all(dtype, false, vector_bytes, pass);
    }
}

GN_PER_SIMD_LEVEL(advance, (gn_dtype dtype, bool compensated, const horner_pass *pass),
                  GN_WITH_CONSTANT_DTYPE(dtype, advance_typed, compensated, 16 << level, pass));

static gn_values yield_polynomial(const gn_cpu_map *map, const gn_box *box, gn_layout layout,
                                  char *room, gn_scratch *scratch) {
    (void)layout;
    const gn_polyval_job *job = map->arguments;
    gn_plan table;
    gn_plan_for_view(&table, &job->coefficients);
    const int64_t run_shape[GN_GROUPS] = {1, 1, COEFFICIENT_RUN};
    const int64_t runs = gn_box_pieces(&table.whole, run_shape);

    const gn_values points =
        gn_fetch(&map->plan->input[0], box, job->dtype, GN_DENSE, scratch->buffer[1], scratch);
    horner_pass pass = {.points = points.data,
                        .values = room,
                        .corrections = scratch->buffer[2],
                        .count = box->count[GN_INNER]};
    for (int64_t run = 0; run < runs; run++) {
        const gn_box some = gn_box_piece(&table.whole, run_shape, run);
        pass.coefficients =
            gn_fetch(&table.input[0], &some, job->dtype, GN_DENSE, scratch->buffer[3], scratch)
                .data;
        pass.coefficient_count = some.count[GN_INNER];
        pass.first = run == 0;
        pass.last = run == runs - 1;
        advance[gn_simd_level](job->dtype, job->compensated, &pass);
    }
    return gn_packed_values(room, box, job->dtype);
}

gn_status gn_cpu_polyval(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_polyval_job *job = arguments;
    const gn_cpu_map map = {yield_polynomial, plan, job, job->dtype, GN_TILE};
    return gn_cpu_run_map(call, &map);
}
