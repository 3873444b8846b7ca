#include "core/cubature.h"

#include <stdlib.h>

enum {
    ARENA_BYTES = 256 << 20,
    MOST_REGIONS = 1 << 19, // of one member
    MOST_TILES = 1 << 17,
    MOST_MEMBERS = 1 << 14,
    SMALLEST_TILE = 16,
    ENOUGH_TILES = 2048,            // of one member, from which on they grow
    SEARCHED_EVALUATIONS = 1 << 22, // before samples that are all zero are believed
};

typedef struct {
    int64_t begin; // of its tiles in the last round; they are none once it has ended
    int64_t end;
    int64_t regions;
    int64_t evaluations;
} member;

typedef struct {
    const gn_cubature *how;
    const gn_integration *wanted;
    const gn_rule *rule;
    member *members;
    gn_tile_order *orders[2];
    gn_tile_tally *tallies;
    gn_cubature_round round; // that is being laid out
    int64_t places;          // that its tiles have taken
} group;

static int64_t region_bytes(const gn_integral_job *job) {
    return gn_region_length(job->rule.dimensions, job->how.parts) * (int64_t)sizeof(double);
}

static int64_t most_regions(const gn_integral_job *job) {
    const int64_t affordable = job->how.limit / job->rule.nodes + job->rule.first_regions;
    return gn_min(gn_min(MOST_REGIONS, ARENA_BYTES / region_bytes(job) / 2), affordable);
}

gn_cubature_room gn_cubature_room_for(const gn_integral_job *job, int64_t members, int64_t bytes) {
    const int64_t at_once = gn_min(members, MOST_MEMBERS);
    const int64_t regions =
        gn_min(gn_min(bytes / 2, ARENA_BYTES) / region_bytes(job), 2 * most_regions(job) * at_once);
    const int64_t tiles = gn_min(MOST_TILES, regions / (SMALLEST_TILE / 4) + 4);
    return (gn_cubature_room){regions, tiles, gn_min(at_once, tiles)};
}

// A word's low bytes come first.
void gn_read_member(const gn_plan *plan, int64_t member, gn_bits *words) {
    const gn_box one = {.begin = {0, 0, member}, .count = {1, 1, 1}};
    for (int i = 0; i < plan->inputs; i++) {
        const int64_t size = gn_dtype_size(plan->input[i].dtype);
        gn_bits word = 0;
        memcpy(&word, gn_operand_at(&plan->input[i], &one), (size_t)size);
        words[i] = plan->input[i].swapped ? __builtin_bswap64(word) >> (64 - 8 * size) : word;
    }
}

static void deliver(const group *self, int64_t number, const gn_verdict *verdicts) {
    const gn_plan *plan = self->how->plan;
    const gn_box one = {.begin = {0, 0, self->round.first_member + number}, .count = {1, 1, 1}};
    for (int i = 0; i < self->wanted->parts * GN_INTEGRAL_RESULTS; i++) {
        const gn_bits result = i % GN_INTEGRAL_RESULTS == GN_EVALUATIONS
                                   ? (gn_bits)self->members[number].evaluations
                                   : gn_verdict_result(verdicts, self->wanted->is_complex, i);
        if (plan) {
            memcpy(gn_operand_at(&plan->output[i], &one), &result,
                   (size_t)gn_dtype_size(plan->output[i].dtype));
        } else {
            self->how->results[i] = result;
        }
    }
}

// The threshold for a part that goes on; or NaN. Its verdict is that for stopping now.
static double judge_part(const group *self, const member *own, const gn_tile_tally *total,
                         const gn_tile_tally *other, bool is_all_zero, gn_verdict *verdict) {
    if (!gn_is_finite(total->magnitude + total->error)) {
        *verdict = (gn_verdict){GN_NON_FINITE, {GN_NAN, GN_INFINITY}};
        return GN_NAN;
    }
    if (is_all_zero && own->evaluations < SEARCHED_EVALUATIONS) {
        *verdict = (gn_verdict){GN_SUBDIVISION_LIMIT, {0, GN_INFINITY}};
        return 0;
    }
    const double magnitude = fmax(total->magnitude, other->magnitude);
    const double size = fmax(fabs(total->value), fabs(other->value));
    // A lone sample from the foot of a peak is within any `atol`, but says nothing of the peak.
    const double tolerance = fmin(gn_tolerance(self->wanted, size), magnitude / 64);
    // No relative tolerance can be met by zero.
    const bool cancels = size <= 4 * total->error && total->error <= 0x1p-35 * magnitude;
    *verdict = (gn_verdict){GN_CONVERGED, {total->value, total->error}};
    if (total->error <= tolerance || cancels) {
        return GN_NAN;
    }
    const double settled = total->error - total->rough_error;
    const bool is_stuck = total->worst < 0 || (settled > tolerance && settled > total->rough_error);
    verdict->outcome = is_stuck ? GN_ROUND_OFF : GN_SUBDIVISION_LIMIT;
    const double fair = tolerance / 2 / (double)total->count;
    return is_stuck ? GN_NAN : fmin(fmax(fair, total->worst / 16), total->worst);
}

static bool is_halved(const group *self, int64_t tile, const double *threshold) {
    bool is = false;
    for (int part = 0; part < self->wanted->parts; part++) {
        is |= self->tallies[tile * self->wanted->parts + part].worst >= threshold[part];
    }
    return is;
}

// Takes in a member's tallies.
static void judge_parts(const group *self, member *own, double *threshold, gn_verdict *verdicts) {
    const int64_t parts = self->wanted->parts;
    gn_tile_tally total[GN_MOST_PARTS] = {{0}};
    bool is_all_zero = true;
    for (int part = 0; part < parts; part++) {
        total[part].worst = -1;
        for (int64_t tile = own->begin; tile < own->end; tile++) {
            gn_add_tally(&total[part], &self->tallies[tile * parts + part]);
        }
        is_all_zero &= total[part].magnitude == 0 && total[part].error == 0;
    }
    const int64_t measured = own->regions ? 2 * (total->count - own->regions) : total->count;
    own->evaluations += measured * self->rule->nodes;
    own->regions = total->count;
    for (int part = 0; part < parts; part++) {
        threshold[part] =
            judge_part(self, own, &total[part], &total[part ^ self->wanted->is_complex],
                       is_all_zero, &verdicts[part]);
    }
}

// False if the member has ended.
static bool judge(const group *self, int64_t number, double *threshold) {
    member *own = &self->members[number];
    const int64_t parts = self->wanted->parts;
    gn_verdict verdicts[GN_MOST_PARTS];
    judge_parts(self, own, threshold, verdicts);
    int64_t halved = 0; // at most
    for (int64_t tile = own->begin; tile < own->end; tile++) {
        halved += is_halved(self, tile, threshold) ? self->tallies[tile * parts].count : 0;
    }
    const bool goes_on = halved > 0 && own->regions <= most_regions(self->how->job) &&
                         own->evaluations + 2 * halved * self->rule->nodes <= self->wanted->limit;
    if (!goes_on) {
        deliver(self, number, verdicts);
    }
    return goes_on;
}

// Cuts the regions into tiles of at most `size`. False if there is no room.
static bool lay_tiles(group *self, gn_tile_order order, int64_t size, int growth) {
    gn_cubature_round *round = &self->round;
    for (int64_t left = order.count; left > 0; left -= order.count) {
        order.count = (int32_t)gn_ceil_div(left, gn_ceil_div(left, size));
        order.target = self->places;
        self->places += (int64_t)growth * order.count;
        if (round->tiles == self->how->room.tiles || self->places > self->how->room.regions) {
            return false;
        }
        self->orders[round->number % 2][round->tiles++] = order;
        round->most_regions += order.source < 0 || growth > 1 ? growth * order.count : 0;
        order.source += order.source < 0 ? -order.count : order.count;
    }
    return true;
}

static void order_first_regions(const group *self, gn_tile_order *order) {
    double begin = self->how->limits[0];
    double end = self->how->limits[1];
    if (self->how->plan) {
        gn_bits words[GN_MAX_INPUTS] = {0};
        gn_read_member(self->how->plan, self->round.first_member + order->member, words);
        begin = gn_double_of(words[0]);
        end = gn_double_of(words[1]);
    }
    const double all = (double)self->rule->first_regions;
    begin = fmin(fmax(begin, 0), all - 1);
    order->source = -1 - (int64_t)begin;
    order->count = (int32_t)(fmin(fmax(end, begin + 1), all) - begin);
}

// False if there is no room for its next round.
static bool lay_member(group *self, int64_t number) {
    member *own = &self->members[number];
    const int64_t begin = self->round.tiles;
    gn_tile_order order = {.member = (int32_t)number};
    bool fits = true;
    if (self->round.number == 0) {
        *own = (member){0, 0, 0, 0};
        order_first_regions(self, &order);
        fits = lay_tiles(self, order, 2L * SMALLEST_TILE, 1);
    } else if (own->end > own->begin && judge(self, number, order.threshold)) {
        const int64_t size = gn_min(
            gn_max(gn_ceil_pow2(own->regions / ENOUGH_TILES), SMALLEST_TILE), GN_LARGEST_TILE);
        for (int64_t tile = own->begin; fits && tile < own->end; tile++) {
            const bool grows = is_halved(self, tile, order.threshold);
            order.source = self->orders[(self->round.number - 1) % 2][tile].target;
            order.count = (int32_t)self->tallies[tile * self->wanted->parts].count;
            fits = lay_tiles(self, order, grows ? size : 2L * GN_LARGEST_TILE, 1 + grows);
        }
    }
    own->begin = begin;
    own->end = self->round.tiles = fits ? self->round.tiles : begin;
    return fits;
}

static gn_status review(const group *self) {
    member unchanged = self->members[0];
    double threshold[GN_MOST_PARTS];
    gn_verdict verdicts[GN_MOST_PARTS];
    judge_parts(self, &unchanged, threshold, verdicts);
    bool is_ending = true;
    for (int part = 0; part < self->wanted->parts; part++) {
        is_ending &= isnan(threshold[part]) != 0;
    }
    return is_ending ? self->how->review(self->how->context, &self->round) : NULL;
}

// The first member that finds no room leaves the group, with all after it, to start again later.
static gn_status run_group(group *self) {
    gn_cubature_round *round = &self->round;
    gn_status status = NULL;
    for (round->number = 0; !status; round->number++) {
        self->places = round->tiles = round->most_regions = 0;
        for (int64_t number = 0; number < round->members; number++) {
            round->members = lay_member(self, number) ? round->members : number;
        }
        if (round->members == 0) {
            return gn_fail(GN_ERROR_DEVICE_MEMORY,
                           "an integral's regions need more workspace than "
                           "there is; raise memory_limit, or lower max_evaluations");
        }
        if (round->tiles == 0) {
            break;
        }
        round->orders = self->orders[round->number % 2];
        status = self->how->run_round(self->how->context, round);
        status = status || !self->how->review ? status : review(self);
        status = status ? status : gn_check_cancelled(self->how->token);
    }
    return status;
}

gn_status gn_run_cubature(const gn_cubature *how) {
    const gn_cubature_room room = how->room;
    const int64_t count = how->plan ? how->plan->whole.count[GN_INNER] : 1;
    group self = {.how = how,
                  .wanted = &how->job->how,
                  .rule = &how->job->rule,
                  .members = malloc((size_t)room.members * sizeof(member)),
                  .orders = {malloc((size_t)room.tiles * sizeof(gn_tile_order)),
                             malloc((size_t)room.tiles * sizeof(gn_tile_order))},
                  .tallies =
                      malloc((size_t)(room.tiles * how->job->how.parts) * sizeof(gn_tile_tally))};
    gn_status status = self.members && self.orders[0] && self.orders[1] && self.tallies
                           ? NULL
                           : gn_out_of_host_memory();
    gn_cubature_round *round = &self.round;
    *round = (gn_cubature_round){.tallies = self.tallies, .members = room.members};
    while (!status && round->first_member < count) {
        round->members =
            gn_min(gn_min(2 * round->members, room.members), count - round->first_member);
        status = run_group(&self);
        round->first_member += round->members;
        gn_advance(how->token, round->members);
    }
    free(self.members);
    free(self.orders[0]);
    free(self.orders[1]);
    free(self.tallies);
    return status;
}
