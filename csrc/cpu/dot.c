#include "cpu/dot.h"

#include "cpu/dot_wide.h"
#include "cpu/leaf_loops.h"

typedef struct {
    gn_dtype dtype;
    gn_values a;
    gn_values b; // its data is NULL for a plain sum
    const gn_box *box;
    int64_t first; // the outer indices before it are done
    int64_t lanes;
    bool from_memory;
    uint64_t *sums;
} dot;

GN_INLINE double real_at(gn_dtype dtype, const char *values, int64_t index) {
    return gn_to_double(dtype, gn_load(dtype, values + index * gn_dtype_size(dtype)));
}

GN_INLINE double term_at(gn_dtype dtype, bool multiplies, const char *a, const char *b,
                         int64_t index) {
    return real_at(dtype, a, index) * (multiplies ? real_at(dtype, b, index) : 1);
}

enum {
    GROUP = 4, // wider vectors would go through memory on all but AVX-512
    MOST_GROUPS = 4,
    ROWS = 4
};

// The compiler keeps an array of these in registers, as it would not one of doubles.
typedef double lane_group __attribute__((vector_size(GROUP * sizeof(double))));

GN_INLINE void load_group(gn_dtype dtype, const char *values, int64_t first, lane_group *group) {
    double reals[GROUP];
    for (int i = 0; i < GROUP; i++) {
        reals[i] = real_at(dtype, values, first + i);
    }
    memcpy(group, reals, sizeof *group);
}

GN_INLINE void load_terms(gn_dtype dtype, bool multiplies, const char *a, const char *b,
                          int64_t first, lane_group *terms) {
    load_group(dtype, a, first, terms);
    if (multiplies) {
        lane_group factors;
        load_group(dtype, b, first, &factors);
        *terms *= factors;
    }
}

GN_INLINE void add_group(gn_dtype dtype, bool multiplies, const char *a, const char *b,
                         int64_t first, lane_group *sums) {
    lane_group terms;
    load_terms(dtype, multiplies, a, b, first, &terms);
    *sums += terms;
}

// The terms that do not fill a group, followed by zeros, which change no sum.
GN_INLINE void last_group(gn_dtype dtype, bool multiplies, const char *a, const char *b,
                          int64_t length, lane_group *terms) {
    lane_group padded[2] = {{0}, {0}};
    if (length >= GROUP) {
        load_terms(dtype, multiplies, a, b, length - GROUP, &padded[0]);
    }
    for (int i = 0; length < GROUP && i < length; i++) {
        padded[0][GROUP - length + i] = term_at(dtype, multiplies, a, b, i);
    }
    memcpy(terms, (const double *)padded + GROUP - length % GROUP, sizeof *terms);
}

GN_INLINE void merge_neighbours(const lane_group *left, const lane_group *right,
                                lane_group *merged) {
    const lane_group l = *left;
    const lane_group r = *right;
    *merged = (lane_group){l[0], l[2], r[0], r[2]} + (lane_group){l[1], l[3], r[1], r[3]};
}

GN_INLINE double merge_all(lane_group *groups, int64_t count) {
    for (; count > 1; count /= 2) {
        for (int64_t i = 0; i < count / 2; i++) {
            merge_neighbours(&groups[2 * i], &groups[2 * i + 1], &groups[i]);
        }
    }
    return (groups[0][0] + groups[0][1]) + (groups[0][2] + groups[0][3]);
}

// It walks down `groups` groups of lanes at a time, and meanwhile asks for what follows, in order.
GN_INLINE double sum_sequence(gn_dtype dtype, bool multiplies, int groups, const dot *job,
                              const char *a, const char *b) {
    const int64_t length = job->box->count[GN_REDUCED];
    const int64_t lanes = job->lanes;
    const int64_t width = (int64_t)groups * GROUP;
    const char *ahead =
        a + (job->from_memory ? gn_max(length * gn_dtype_size(dtype), GN_PREFETCH_DISTANCE) : 0);
    lane_group last = {0};
    if (length % GROUP) {
        last_group(dtype, multiplies, a, b, length, &last);
    }
    lane_group merged[GN_MAX_LANES / GN_FEWEST_LANES];
    int64_t count = 0;
    do {
        lane_group sums[MOST_GROUPS] = {{0}, {0}, {0}, {0}};
        int64_t at = count * width;
        for (; at + width <= length; at += lanes) {
            for (int64_t line = 0; line < width * gn_dtype_size(dtype); line += GN_CACHE_LINE) {
                __builtin_prefetch(ahead + line, 0, 2);
            }
            ahead += width * gn_dtype_size(dtype);
#pragma GCC unroll 4
            for (int64_t g = 0; g < groups; g++) {
                add_group(dtype, multiplies, a, b, at + g * GROUP, &sums[g]);
            }
        }
#pragma GCC unroll 4
        for (int64_t g = 0; g < groups; g++, at += GROUP) {
            if (at + GROUP <= length) {
                add_group(dtype, multiplies, a, b, at, &sums[g]);
            } else if (at < length) {
                sums[g] += last;
            }
        }
        merge_neighbours(&sums[0], &sums[1], &merged[count]);
        if (groups == MOST_GROUPS) {
            merge_neighbours(&sums[2], &sums[3], &sums[2]);
            merge_neighbours(&merged[count], &sums[2], &merged[count]);
        }
    } while (++count * width < lanes);
    return merge_all(merged, count);
}

// A short sequence has one lane, so a group holds the sums of neighbouring sequences instead.
GN_INLINE void sum_short(gn_dtype dtype, bool multiplies, const dot *job, int64_t first) {
    const int64_t length = job->box->count[GN_REDUCED];
    const char *a[GROUP];
    const char *b[GROUP];
    for (int i = 0; i < GROUP; i++) { // the last sequence may stand in for several
        const int64_t outer = gn_min(first + i, job->box->count[GN_OUTER] - 1);
        a[i] = job->a.data + outer * job->a.stride[GN_OUTER];
        b[i] = multiplies ? job->b.data + outer * job->b.stride[GN_OUTER] : NULL;
    }
    gn_prefetch_ahead(a[0], GROUP * length * gn_dtype_size(dtype));
    lane_group sums = {0};
    int64_t at = 0;
    for (; at + GROUP <= length; at += GROUP) {
        lane_group t[GROUP];
#pragma GCC unroll 4
        for (int i = 0; i < GROUP; i++) {
            load_terms(dtype, multiplies, a[i], b[i], at, &t[i]);
        }
#pragma GCC unroll 4
        for (int i = 0; i < GROUP; i++) {
            sums += (lane_group){t[0][i], t[1][i], t[2][i], t[3][i]};
        }
    }
    for (; at < length; at++) {
        sums += (lane_group){
            term_at(dtype, multiplies, a[0], b[0], at), term_at(dtype, multiplies, a[1], b[1], at),
            term_at(dtype, multiplies, a[2], b[2], at), term_at(dtype, multiplies, a[3], b[3], at)};
    }
    memcpy(&job->sums[first], &sums, sizeof sums);
}

// Rows that share their factors, side by side, since memory serves several streams faster than one.
GN_INLINE void sum_rows(gn_dtype dtype, const dot *job, int64_t outer) {
    const int64_t length = job->box->count[GN_REDUCED];
    const int64_t groups = job->lanes / GROUP;
    const char *a = job->a.data + outer * job->a.stride[GN_OUTER];
    lane_group all[ROWS][GN_MAX_LANES / GROUP] = {{{0}}};
    int64_t first = 0;
    for (; first + job->lanes <= length; first += job->lanes) {
        for (int64_t group = 0; group < groups; group++) {
#pragma GCC unroll 4
            for (int64_t row = 0; row < ROWS; row++) {
                add_group(dtype, true, a + row * job->a.stride[GN_OUTER], job->b.data,
                          first + group * GROUP, &all[row][group]);
            }
        }
    }
    for (int64_t row = 0; row < ROWS; row++, a += job->a.stride[GN_OUTER]) {
        lane_group *sums = all[row];
        int64_t group = first / GROUP;
        for (; group < length / GROUP; group++) {
            add_group(dtype, true, a, job->b.data, group * GROUP, &sums[group & (groups - 1)]);
        }
        if (length % GROUP) {
            lane_group last;
            last_group(dtype, true, a, job->b.data, length, &last);
            sums[group & (groups - 1)] += last;
        }
        job->sums[outer + row] = gn_double_bits(merge_all(sums, groups));
    }
}

GN_INLINE void along_typed(gn_dtype dtype, bool multiplies, dot job) {
    const bool has_rows =
        multiplies && !job.b.stride[GN_OUTER] && job.lanes > 1 && gn_dot_takes_fours(job.lanes);
    for (; has_rows && job.first + ROWS <= job.box->count[GN_OUTER]; job.first += ROWS) {
        sum_rows(dtype, &job, job.first);
    }
    for (int64_t outer = job.first; job.lanes == 1 && outer < job.box->count[GN_OUTER];
         outer += GROUP) {
        sum_short(dtype, multiplies, &job, outer);
    }
    for (int64_t outer = job.first; job.lanes > 1 && outer < job.box->count[GN_OUTER]; outer++) {
        const char *a = job.a.data + outer * job.a.stride[GN_OUTER];
        const char *b = multiplies ? job.b.data + outer * job.b.stride[GN_OUTER] : NULL;
        job.sums[outer] = gn_double_bits(
            job.lanes == GN_FEWEST_LANES
                ? sum_sequence(dtype, multiplies, GN_FEWEST_LANES / GROUP, &job, a, b)
                : sum_sequence(dtype, multiplies, MOST_GROUPS, &job, a, b));
    }
}

GN_INLINE void add_scaled_rows(gn_dtype dtype, int rows, const dot *job, const char *a,
                               const char *b, uint64_t *restrict sums) {
    const int64_t stride = job->a.stride[GN_REDUCED];
    const int64_t columns = job->box->count[GN_INNER];
    double factor[GN_ROWS_AT_ONCE];
    for (int row = 0; row < rows; row++) {
        factor[row] = real_at(dtype, b + row * job->b.stride[GN_REDUCED], 0);
    }
    for (int64_t i = 0; i < columns; i++) {
        double sum = gn_double_of(sums[i]);
#pragma GCC unroll 8
        for (int row = 0; row < rows; row++) {
            sum += real_at(dtype, a + row * stride, i) * factor[row];
        }
        sums[i] = gn_double_bits(sum);
    }
}

GN_INLINE void across_typed(gn_dtype dtype, const dot *job) {
    const int64_t *count = job->box->count;
    memset(job->sums, 0, (size_t)gn_box_results(job->box) * sizeof *job->sums);
    for (int64_t outer = 0; outer < count[GN_OUTER]; outer++) {
        uint64_t *sums = job->sums + outer * count[GN_INNER];
        for (int64_t row = 0; row < count[GN_REDUCED];) {
            const char *a =
                job->a.data + outer * job->a.stride[GN_OUTER] + row * job->a.stride[GN_REDUCED];
            const char *b =
                job->b.data + outer * job->b.stride[GN_OUTER] + row * job->b.stride[GN_REDUCED];
            if (row + GN_ROWS_AT_ONCE <= count[GN_REDUCED]) {
                add_scaled_rows(dtype, GN_ROWS_AT_ONCE, job, a, b, sums);
                row += GN_ROWS_AT_ONCE;
            } else {
                add_scaled_rows(dtype, 1, job, a, b, sums);
                row++;
            }
        }
    }
}

GN_PER_SIMD_LEVEL(sum_along, (const dot *job),
                  job->dtype == GN_FLOAT32 ? along_typed(GN_FLOAT32, false, *job)
                                           : along_typed(GN_FLOAT64, false, *job));
GN_PER_SIMD_LEVEL(dot_along, (const dot *job),
                  job->dtype == GN_FLOAT32 ? along_typed(GN_FLOAT32, true, *job)
                                           : along_typed(GN_FLOAT64, true, *job));
GN_PER_SIMD_LEVEL(dot_across, (const dot *job),
                  job->dtype == GN_FLOAT32 ? across_typed(GN_FLOAT32, job)
                                           : across_typed(GN_FLOAT64, job));

bool gn_dot_takes_fours(int64_t lanes) {
    return gn_simd_level == GN_SIMD_AVX512 || lanes >= GN_MAX_LANES / 2;
}

void gn_dot_along(gn_dtype dtype, const gn_values *a, const gn_values *b, const gn_box *box,
                  int64_t lanes, bool from_memory, gn_states *sums) {
    dot job = {.dtype = dtype,
               .a = *a,
               .b = b ? *b : (gn_values){NULL, {0}},
               .box = box,
               .lanes = lanes,
               .from_memory = from_memory,
               .sums = sums->word[0]};
#ifdef __x86_64__
    if (b && b->stride[GN_OUTER] == 0 && gn_simd_level == GN_SIMD_AVX512) {
        job.first = gn_dot_wide(dtype, a, b->data, box, lanes, job.sums);
    }
    if (!b && lanes == GN_MAX_LANES && gn_simd_level == GN_SIMD_AVX512) {
        gn_sum_wide(dtype, a, box, job.sums);
        return;
    }
#endif
    (b ? dot_along : sum_along)[gn_simd_level](&job);
}

void gn_dot_across(gn_dtype dtype, const gn_values *a, const gn_values *b, const gn_box *box,
                   gn_states *sums) {
    dot_across[gn_simd_level](
        &(dot){.dtype = dtype, .a = *a, .b = *b, .box = box, .sums = sums->word[0]});
}
