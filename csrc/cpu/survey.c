#include "core/pool.h"
#include "cpu/reach.h"
#include "cpu/surveyor.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    MEMBERS_FOR_A_THREAD = 16,
    BOXES_BETWEEN_LOOKS = 64,
    DIVES = 4,
    EXTENSIONS = 5,
    EXTENSION = 64, // times the reach
};

static const double share_of_tolerance = 1.0 / 16;
static const double share_of_an_axis = 1.0 / 4;

typedef struct shared_state {
    const gn_survey *job;
    gn_cancel_token *token;
    _Atomic int64_t looked;
    _Atomic int64_t kept;
} shared_state;

static void measure(surveyor *self, int64_t number) {
    const gn_survey *job = self->job;
    double low[GN_MOST_AXES];
    double high[GN_MOST_AXES];
    clip(self, box_at(self, number), low, high);
    gn_bound(self->bounds, low, high, true);
    double volume = 1;
    for (int i = 0; i < self->axes; i++) {
        volume = gn_bounded(volume * (high[i] - low[i]));
    }
    const double missed =
        job->unseen ? gn_smaller(job->unseen[self->member] / share_of_cube(self, low, high), 1) : 1;
    for (int part = 0; part < job->parts; part++) {
        const gn_range *range = &self->bounds->range[job->outputs[part]];
        const double plain =
            range->has_pole ? 0 : gn_larger(fabs(range->centre) - range->hidden, 0);
        figures_of(self, number)[part] = (figures){
            gn_bounded(range->hidden * volume * missed), gn_bounded(range->shown * volume),
            plain < GN_BOUNDLESS / 2 ? gn_bounded(plain * volume) : 0, range->axis,
            range->has_pole};
        job->finding[self->member].is_blind |= range->is_unknown;
        self->has_pole |= range->has_pole && range->hidden == 0;
    }
    *child_of(self, number) = 0;
}

static bool has_doubt(const surveyor *self, int64_t number) {
    bool has = false;
    for (int part = 0; part < self->job->parts; part++) {
        has |= figures_of(self, number)[part].doubt > 0;
    }
    return has;
}

static bool make_room(surveyor *self, int64_t more) {
    if (self->boxes && self->count + more <= self->capacity) {
        return true;
    }
    const int64_t capacity = 2 * (self->count + more);
    double *boxes = realloc(self->boxes, (size_t)(capacity * self->length) * sizeof *boxes);
    self->boxes = boxes ? boxes : self->boxes;
    int64_t *open = boxes ? realloc(self->open, (size_t)capacity * sizeof *open) : NULL;
    self->open = open ? open : self->open;
    self->capacity = open ? capacity : self->capacity;
    return open != NULL;
}

// There must be room for it.
static void add_box(surveyor *self, const double *edges, int changed_edge, double place) {
    const int64_t number = self->count++;
    memcpy(box_at(self, number), edges, 2 * (size_t)self->axes * sizeof *edges);
    box_at(self, number)[changed_edge] = place;
    measure(self, number);
    self->open[self->open_count++] = number;
}

// A box that spans many octaves is cut half-way through those, and one at a pole near that. NaN if
// it is too narrow.
static double place_to_cut(const surveyor *self, int64_t number, int axis) {
    const double *box = box_at(self, number);
    const double low = gn_larger(box[axis], -self->reach[axis]);
    const double high = gn_smaller(box[self->axes + axis], self->reach[axis]);
    const double near = 1 + gn_larger(gn_larger(low, -high), 0);
    const double far = gn_larger(-low, high);
    if (far > 6 * near) {
        return copysign(sqrt(near) * sqrt(far), low + high);
    }
    if (low * high == 0 && far < 0x1p-6 && far > 0x1p-200 && figures_of(self, number)->has_pole) {
        return (low + high) / 64;
    }
    return high - low > gn_larger(0x1p-42 * far, 0x1p-200) ? (low + high) / 2 : GN_NAN;
}

// Takes out the leaves that have been halved or have no doubt. False if what is left is negligible.
static bool set_thresholds(surveyor *self) {
    const gn_survey *job = self->job;
    int64_t left = 0;
    for (int64_t i = 0; i < self->open_count; i++) {
        const int64_t number = self->open[i];
        const bool is_leaf = *child_of(self, number) == 0;
        if (is_leaf && has_doubt(self, number)) {
            self->open[left++] = number;
            continue;
        }
        for (int part = 0; *child_of(self, number) <= 0 && part < job->parts; part++) {
            self->closed[part] += figures_of(self, number)[part].plain;
        }
    }
    self->open_count = left;
    bool goes_on = false;
    for (int part = 0; part < job->parts; part++) {
        double mass = self->closed[part];
        double total = 0;
        double worst = 0;
        for (int64_t i = 0; i < left; i++) {
            const figures *own = &figures_of(self, self->open[i])[part];
            mass += own->plain;
            total += own->doubt;
            worst = gn_larger(own->doubt, worst);
        }
        const double negligible =
            share_of_tolerance *
            gn_larger(job->atol[self->member * job->parts + part], job->rtol * mass);
        // A lattice misses a small share in all, and not in each box.
        const bool is_open = (job->unseen ? worst : total) > negligible;
        const double fair = job->unseen ? negligible : negligible / (double)(left + 1);
        self->negligible[part] = negligible;
        self->threshold[part] = is_open ? gn_larger(worst / 16, fair) : GN_INFINITY;
        goes_on |= is_open;
    }
    return goes_on;
}

// A pole can keep a doubt boundless however narrow the box, and the samples will deal with that.
static void halve(surveyor *self, int64_t number, int axis) {
    const double place = place_to_cut(self, number, axis);
    *child_of(self, number) = place == place ? (double)self->count : -1;
    if (place == place) {
        add_box(self, box_at(self, number), self->axes + axis, place);
        add_box(self, box_at(self, number), axis, place);
        return;
    }
    self->job->finding[self->member].is_blind = true;
    for (int part = 0; part < self->job->parts; part++) {
        figures *own = &figures_of(self, number)[part];
        own->doubt = own->has_pole && own->doubt > 1e100 ? 0 : own->doubt;
    }
}

static int axis_to_halve(const surveyor *self, int64_t number) {
    for (int part = 0; part < self->job->parts; part++) {
        const figures *own = &figures_of(self, number)[part];
        if (own->doubt > 0 && own->doubt >= self->threshold[part]) {
            return own->axis;
        }
    }
    return -1;
}

static bool has_patience(const surveyor *self, int64_t boxes) {
    return atomic_fetch_add(&self->all->looked, boxes) + boxes <= self->job->patience &&
           !gn_is_cancelled(self->all->token);
}

// False if the survey cannot go on.
static bool try_to_halve(surveyor *self, int64_t number, int axis) {
    self->status = make_room(self, 2) ? NULL : gn_out_of_host_memory();
    if (!self->status) {
        halve(self, number, axis);
    }
    self->is_stopped = self->status || (self->count % BOXES_BETWEEN_LOOKS < 2 &&
                                        !has_patience(self, BOXES_BETWEEN_LOOKS));
    return !self->is_stopped && self->count < self->job->most_boxes;
}

// How many times the negligible its worst doubt is.
static double weight_of(const surveyor *self, int64_t number, int *axis) {
    double most = 0;
    for (int part = 0; part < self->job->parts; part++) {
        const figures *own = &figures_of(self, number)[part];
        const double weight = own->doubt / gn_larger(self->negligible[part], 1e-150);
        *axis = weight > most ? own->axis : *axis;
        most = gn_larger(weight, most);
    }
    return most;
}

// In many dimensions a peak lies in too many boxes to halve them all. This follows the worst one
// down, which is enough to show that the peak is there. It goes on below what is negligible, since
// the box that resolves a peak with long tails holds only a small share of it along each axis.
static bool dive(surveyor *self) {
    const double least = pow(share_of_an_axis, self->axes);
    for (int64_t first = 0; first < self->open_count;) {
        int64_t worst = -1;
        int worst_axis = 0;
        double most = first == 0 ? 1 : least;
        for (; first < self->open_count; first++) {
            int axis = 0;
            const double weight = weight_of(self, self->open[first], &axis);
            if (weight > most) {
                most = weight;
                worst = self->open[first];
                worst_axis = axis;
            }
        }
        if (worst >= 0 && !try_to_halve(self, worst, worst_axis)) {
            return false;
        }
    }
    return true;
}

static bool halve_the_worst(surveyor *self) {
    const int64_t open = self->open_count;
    for (int64_t i = 0; i < open; i++) {
        const int axis = axis_to_halve(self, self->open[i]);
        if (axis >= 0 && !try_to_halve(self, self->open[i], axis)) {
            return false;
        }
    }
    return true;
}

// From the first boxes. False if it could not finish.
static bool refine(surveyor *self) {
    const gn_survey *job = self->job;
    job->finding[self->member].is_blind = false;
    self->count = self->open_count = 0;
    memset(self->closed, 0, (size_t)job->parts * sizeof *self->closed);
    for (int64_t i = 0; i < job->first_count; i++) {
        const double *edges = job->first + 2 * i * self->axes;
        add_box(self, edges, 0, edges[0]);
    }
    bool goes_on = true;
    for (int round = 0; set_thresholds(self) && goes_on; round++) {
        goes_on = job->unseen && round < DIVES ? dive(self) : halve_the_worst(self);
    }
    job->finding[self->member].is_blind |= !goes_on;
    return goes_on;
}

// Whether the whole space, taken as one box, hides nothing and needs no other scale.
static bool is_all_plain(surveyor *self) {
    const gn_survey *job = self->job;
    bool is_near = true;
    for (int i = 0; i < self->axes; i++) {
        const double low = whole_edges(job, false)[i];
        self->reach[i] =
            is_infinite(self, i) ? gn_reach_along(self->bounds, self->leader, i, 1) : 1;
        self->reach[i] = gn_larger(
            self->reach[i], isinf(low) ? gn_reach_along(self->bounds, self->leader, i, -1) : 0);
        is_near &=
            self->reach[i] <= GN_NEAREST_REACH && !(is_infinite(self, i) && job->is_coupled[i]);
        self->boxes[i] = low;
        self->boxes[self->axes + i] = whole_edges(job, true)[i];
    }
    measure(self, 0);
    return is_near && !has_doubt(self, 0);
}

// A ridge may lead on from where the reach ends. False if there is none to follow.
static bool extend_reach(surveyor *self) {
    double farthest[GN_MOST_AXES];
    gn_find_farthest(self, farthest);
    bool extends = false;
    for (int i = 0; i < self->axes; i++) {
        if (is_infinite(self, i) && self->job->is_coupled[i] && farthest[i] == self->reach[i]) {
            self->reach[i] *= EXTENSION;
            extends = true;
        }
    }
    return extends;
}

static gn_status survey_member(surveyor *self, int64_t member) {
    const gn_survey *job = self->job;
    gn_finding *finding = &job->finding[member];
    self->member = member;
    gn_bounds_begin(self->bounds, job->shared, job->shared_count,
                    job->own + member * job->own_count);
    finding->is_done = is_all_plain(self) && !job->cuts_tails;
    if (finding->is_done) {
        return NULL;
    }
    gn_find_summits(self->bounds);
    self->is_stopped = self->has_pole = false;
    for (int turn = 0; refine(self) && turn < EXTENSIONS && extend_reach(self); turn++) {
    }
    finding->is_done = !self->is_stopped;
    gn_status status = finding->is_done ? gn_report_findings(self) : self->status;
    self->all->kept += finding->count;
    return status;
}

static gn_status survey_some(void *context, gn_tasks *tasks, int seat) {
    (void)seat;
    shared_state *all = context;
    const gn_survey *job = all->job;
    const int64_t parts = job->parts;
    surveyor self = {.job = job,
                     .all = all,
                     .bounds = gn_bounds_new(&job->outline),
                     .axes = job->outline.axes,
                     .length = 2L * job->outline.axes +
                               parts * (int64_t)(sizeof(figures) / sizeof(double)) + 1,
                     .closed = malloc(3 * (size_t)parts * sizeof(double)),
                     .leader = malloc((size_t)job->outline.steps)};
    const bool has_room =
        self.bounds && self.closed && self.leader && make_room(&self, job->first_count);
    gn_status status = has_room ? NULL : gn_out_of_host_memory();
    self.negligible = has_room ? self.closed + parts : NULL;
    self.threshold = has_room ? self.negligible + parts : NULL;
    for (gn_claim claim = {0, 0}; has_room && !status && gn_next_task(tasks, &claim);) {
        if (!job->finding[claim.task].is_done && all->kept < job->room && has_patience(&self, 1)) {
            status = survey_member(&self, claim.task);
        }
    }
    free(self.bounds);
    free(self.closed);
    free(self.leader);
    free(self.boxes);
    free(self.open);
    return status;
}

gn_status gn_cpu_survey(gn_call *call, void *survey) {
    shared_state all = {.job = survey, .token = call->token};
    const int64_t members = all.job->members;
    const int threads = (int)gn_min(call->options.cpu_threads,
                                    call->token ? members : 1 + members / MEMBERS_FOR_A_THREAD);
    gn_status status = gn_pool_run(threads, call->token, members, survey_some, &all);
    return status ? status : gn_check_cancelled(call->token);
}
