// A thread takes a tile at a time, and runs the integrand over the nodes of several regions at
// once.
#include "core/cubature.h"

#include "core/pool.h"
#include "cpu/backend.h"
#include "cpu/neighbours.h"
#include "cpu/sampler.h"
#include "cpu/simd.h"

#include <stdlib.h>

enum {
    SAMPLES_FOR_A_THREAD = 8192,
    MOST_COLUMNS = GN_AXIS_COLUMNS + 2 * GN_MOST_DIMENSIONS + GN_COLUMNS_AT_ONCE,
};

typedef struct {
    const gn_cubature *how;
    int threads;
    double *arena[2];
    const gn_cubature_round *round;
} cubature_run;

GN_INLINE void place_nodes(const gn_rule *rule, const double *region, double *restrict points) {
    for (int64_t axis = 0; axis < rule->dimensions; axis++) {
        const double *nodes = rule->table + axis * rule->nodes;
        const double centre = region[axis];
        const double half = region[rule->dimensions + axis];
        for (int64_t i = 0; i < rule->nodes; i++) {
            points[axis * GN_SAMPLER_ROW + i] = fma(half, nodes[i], centre);
        }
    }
}

// Each sum takes the nodes in turn, as a GPU's thread does.
GN_INLINE gn_share weigh(const gn_rule *rule, const double *region, double *values) {
    for (int64_t i = rule->inner_nodes; i < rule->nodes; i++) {
        values[i] = gn_node_value(rule, i, values[i]);
    }
    const int64_t columns = gn_rule_columns(rule->dimensions);
    const double *weights = gn_rule_weights(rule);
    double sums[MOST_COLUMNS] = {0};
    double magnitude = 0;
    for (int64_t first = 0; first < columns; first += GN_COLUMNS_AT_ONCE) {
        double some[GN_COLUMNS_AT_ONCE] = {0};
        magnitude = 0;
        for (int64_t i = 0; i < rule->nodes; i++) {
            const double *row = weights + i * columns;
#pragma GCC unroll 1
            for (int column = 0; column < GN_COLUMNS_AT_ONCE; column++) {
                some[column] = fma(row[first + column], values[i], some[column]);
            }
            magnitude = fma(fabs(row[0]), fabs(values[i]), magnitude);
        }
        memcpy(&sums[first], some, sizeof some);
    }
    return gn_judge_region(region, (int)rule->dimensions, sums, magnitude);
}

GN_INLINE void measure_regions(const gn_sampler *sampler, double *const *regions, int count,
                               gn_status *status) {
    const gn_rule *rule = &sampler->job->rule;
    for (int i = 0; i < count; i++) {
        place_nodes(rule, regions[i], sampler->points + i * rule->nodes);
    }
    *status = gn_sample(sampler, count * rule->nodes);
    for (int i = 0; !*status && i < count; i++) {
        gn_share *shares = (gn_share *)(regions[i] + 2 * rule->dimensions);
        for (int64_t part = 0; part < sampler->job->how.parts; part++) {
            shares[part] =
                weigh(rule, regions[i], sampler->values + part * GN_SAMPLER_ROW + i * rule->nodes);
        }
    }
}

GN_PER_SIMD_LEVEL(measure,
                  (const gn_sampler *sampler, double *const *regions, int count, gn_status *status),
                  measure_regions(sampler, regions, count, status));

static gn_status run_tile(const cubature_run *run, const gn_sampler *sampler, int64_t tile) {
    const gn_tile_order *order = &run->round->orders[tile];
    const gn_rule *rule = &sampler->job->rule;
    const int dimensions = (int)rule->dimensions;
    const int parts = (int)sampler->job->how.parts;
    const int64_t length = gn_region_length(dimensions, parts);
    const int side = run->round->number % 2;
    double *target = run->arena[side] + order->target * length;
    double *fresh[2 * GN_LARGEST_TILE];
    int fresh_count = 0;
    int count = order->count;
    for (int i = 0; i < order->count; i++) {
        double *region = target + i * length;
        if (order->source < 0) {
            gn_first_region(rule, i - 1 - order->source, region);
            fresh[fresh_count++] = region;
            continue;
        }
        memcpy(region, run->arena[!side] + (order->source + i) * length, length * sizeof *region);
        const int axis = gn_axis_to_halve(region, dimensions, parts, order->threshold);
        if (axis >= 0) {
            double *upper = target + count++ * length;
            gn_halve_region(region, upper, dimensions, axis);
            fresh[fresh_count++] = region;
            fresh[fresh_count++] = upper;
        }
    }
    const int at_once = (int)(GN_MOST_SAMPLES / rule->nodes);
    gn_status status = NULL;
    for (int done = 0; !status && done < fresh_count; done += at_once) {
        measure[gn_simd_level](sampler, &fresh[done], (int)gn_min(at_once, fresh_count - done),
                               &status);
    }
    for (int part = 0; !status && part < parts; part++) {
        run->round->tallies[tile * parts + part] =
            gn_tally_regions(target, count, dimensions, parts, part);
    }
    return status;
}

static gn_status run_tiles(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    const cubature_run *run = context;
    gn_sampler sampler;
    if (!gn_sampler_begin(&sampler, run->how->job, run->how->token, 0)) {
        return gn_out_of_host_memory();
    }
    gn_status status = NULL;
    for (gn_claim claim = {0, 0}; !status && gn_next_task(tasks, &claim);) {
        if (run->how->plan) {
            gn_read_member(run->how->plan,
                           run->round->first_member + run->round->orders[claim.task].member,
                           sampler.given);
        }
        status = run_tile(run, &sampler, claim.task);
    }
    gn_sampler_end(&sampler);
    return status;
}

static gn_status run_round(void *context, const gn_cubature_round *round) {
    cubature_run *run = context;
    run->round = round;
    const int64_t samples = round->most_regions * run->how->job->rule.nodes;
    const int threads = (int)gn_min(run->threads, 1 + samples / SAMPLES_FOR_A_THREAD);
    return gn_pool_run(threads, run->how->token, round->tiles, run_tiles, run);
}

static gn_status review(void *context, const gn_cubature_round *round) {
    const cubature_run *run = context;
    const int dimensions = (int)run->how->job->rule.dimensions;
    const int parts = (int)run->how->job->how.parts;
    const int64_t length = gn_region_length(dimensions, parts);
    double *arena = run->arena[round->number % 2];
    int64_t count = 0;
    for (int64_t tile = 0; tile < round->tiles; tile++) {
        count += round->tallies[tile * parts].count;
    }
    double **lists = (double **)malloc((size_t)(2 * count + 1) * sizeof *lists);
    if (!lists) {
        return gn_out_of_host_memory();
    }
    for (int64_t tile = 0, next = 0; tile < round->tiles; tile++) {
        for (int64_t i = 0; i < round->tallies[tile * parts].count; i++, next++) {
            lists[next] = lists[count + next] = arena + (round->orders[tile].target + i) * length;
        }
    }
    gn_heed_neighbours(lists, lists + count, count, dimensions, parts);
    free((void *)lists);
    for (int64_t i = 0; i < round->tiles * parts; i++) {
        round->tallies[i] =
            gn_tally_regions(arena + round->orders[i / parts].target * length,
                             (int)round->tallies[i].count, dimensions, parts, (int)(i % parts));
    }
    return NULL;
}

// Pages that no region reaches are never touched.
static gn_status run_in_arenas(gn_cubature how, int64_t members, int threads) {
    how.room = gn_cubature_room_for(how.job, members, INT64_MAX);
    const int64_t length =
        how.room.regions * gn_region_length(how.job->rule.dimensions, how.job->how.parts);
    // NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): there is room for some regions.
    double *memory = malloc(2 * length * sizeof *memory);
    if (!memory) {
        return gn_out_of_host_memory();
    }
    cubature_run run = {&how, threads, {memory, memory + length}, NULL};
    how.run_round = run_round;
    how.context = &run;
    gn_status status = gn_run_cubature(&how);
    free(memory);
    return status;
}

gn_status gn_cpu_cubature(gn_call *call, const gn_plan *plan, const void *arguments) {
    return run_in_arenas((gn_cubature){.job = arguments, .plan = plan, .token = call->token},
                         plan->whole.count[GN_INNER], call->options.cpu_threads);
}

// NOLINTNEXTLINE(readability-non-const-parameter): gn_run_cubature writes through it
gn_status gn_cpu_cubature_alone(const gn_integral_job *job, double a, double b, gn_bits *results) {
    return run_in_arenas(
        (gn_cubature){.job = job, .results = results, .limits = {a, b}, .review = review}, 1, 1);
}
