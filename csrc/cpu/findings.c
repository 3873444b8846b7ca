// From a member's boxes to its doubts, its scales and its first regions.
#include "cpu/reach.h"
#include "cpu/surveyor.h"

#include <stdlib.h>

// Of what is negligible. Many groups of boxes may each be merged.
static const double share_of_one_group = 1.0 / 256;
static const double farthest_edge = 64; // times the scale; nothing was found beyond

void gn_find_farthest(const surveyor *self, double *farthest) {
    memset(farthest, 0, (size_t)self->axes * sizeof *farthest);
    for (int64_t number = 0; number < self->count; number++) {
        bool matters = false;
        for (int part = 0; *child_of(self, number) <= 0 && part < self->job->parts; part++) {
            const figures *own = &figures_of(self, number)[part];
            matters |=
                gn_larger(own->shown, own->plain) > share_of_one_group * self->negligible[part];
        }
        const double *box = box_at(self, number);
        for (int i = 0; matters && i < self->axes; i++) {
            const double far = gn_smaller(gn_larger(-box[i], box[self->axes + i]), self->reach[i]);
            farthest[i] = gn_larger(farthest[i], far);
        }
    }
}

// Mass that is spread thinly is no loss to a lattice, however narrow its boxes are. A dense box may
// be one of very many along a ridge, unless it only lies beside a pole.
static void report_leaf(const surveyor *self, int64_t number) {
    const gn_survey *job = self->job;
    double low[GN_MOST_AXES];
    double high[GN_MOST_AXES];
    clip(self, box_at(self, number), low, high);
    const double points =
        job->unseen ? share_of_cube(self, low, high) / job->unseen[self->member] : GN_INFINITY;
    for (int part = 0; part < job->parts; part++) {
        const figures *own = &figures_of(self, number)[part];
        const int64_t at = self->member * job->parts + part;
        job->doubt[at] =
            job->unseen ? gn_larger(job->doubt[at], own->doubt) : job->doubt[at] + own->doubt;
        const double mass = gn_smaller(own->shown, own->plain);
        if (points < 1 && mass > points * job->atol[at]) {
            // In many dimensions a box's centre is far below the summit that it holds.
            const double top = own->doubt > 0 ? 0 : gn_smaller(own->shown, mass * exp(self->axes));
            job->narrow[at] = gn_larger(job->narrow[at] + mass,
                                        self->has_pole ? top : gn_larger(top, mass / points));
        } else if (job->unseen && job->atol[at] == 0) { // the lattice has seen only zeros
            job->narrow[at] += own->shown;
        }
    }
}

// Children follow their parents. Those that showed nothing were halved only to make sure of that,
// and are merged again. Returns how many leaves are left.
static int64_t prune(surveyor *self) {
    const int parts = self->job->parts;
    int64_t leaves = self->job->first_count;
    for (int64_t number = self->count - 1; number >= 0; number--) {
        const int64_t child = (int64_t)*child_of(self, number);
        bool shows = false;
        for (int part = 0; child > 0 && part < parts; part++) {
            const double shown =
                figures_of(self, child)[part].shown + figures_of(self, child + 1)[part].shown;
            figures_of(self, number)[part].shown = shown;
            shows |= shown > share_of_one_group * self->negligible[part];
        }
        if (child <= 0) {
            report_leaf(self, number);
        }
        *child_of(self, number) = shows ? (double)child : 0;
        leaves += shows;
    }
    return leaves;
}

// This undoes the maps of gpunum/_integrate/cube.py.
static double mapped(const surveyor *self, int axis, double edge, double cut) {
    if (!is_infinite(self, axis)) {
        return edge;
    }
    const bool is_line = isinf(whole_edges(self->job, false)[axis]);
    const double far =
        gn_smaller(fabs(edge), cut) / self->job->scale[self->member * self->axes + axis];
    const double w = isinf(far) ? 1e100 : gn_smaller(far, farthest_edge);
    return copysign(w / (1 + (is_line ? sqrt(1 + 4 * w * w) : w)), edge);
}

// False if nothing is left of it.
static bool as_region(const surveyor *self, const double *box, const double *cut, double *region) {
    bool has_volume = true;
    for (int i = 0; i < self->axes; i++) {
        const double low = mapped(self, i, box[i], cut[i]);
        const double high = mapped(self, i, box[self->axes + i], cut[i]);
        region[i] = (high + low) / 2;
        region[self->axes + i] = (high - low) / 2;
        has_volume &= high > low;
    }
    return has_volume;
}

static void gather_leaves(surveyor *self, const double *cut, gn_finding *finding) {
    self->open_count = 0;
    for (int64_t number = self->job->first_count - 1; number >= 0; number--) {
        self->open[self->open_count++] = number;
    }
    while (self->open_count > 0) {
        const int64_t number = self->open[--self->open_count];
        const int64_t child = (int64_t)*child_of(self, number);
        if (child) {
            self->open[self->open_count++] = child + 1;
            self->open[self->open_count++] = child;
        } else {
            double *region = finding->regions + 2 * finding->count * self->axes;
            finding->count += as_region(self, box_at(self, number), cut, region);
        }
    }
}

gn_status gn_report_findings(surveyor *self) {
    const gn_survey *job = self->job;
    gn_finding *finding = &job->finding[self->member];
    double farthest[GN_MOST_AXES];
    gn_find_farthest(self, farthest);
    const int64_t leaves = prune(self);
    if (job->unseen || leaves > job->most_regions) {
        finding->is_blind |= !job->unseen;
        for (int part = 0; !job->unseen && part < job->parts; part++) {
            job->doubt[self->member * job->parts + part] = GN_INFINITY;
        }
        return NULL;
    }
    bool is_usual = leaves == job->first_count && !job->cuts_tails;
    double cut[GN_MOST_AXES];
    for (int i = 0; i < self->axes; i++) {
        cut[i] = job->cuts_tails && farthest[i] < self->reach[i] ? self->reach[i] : GN_INFINITY;
        if (farthest[i] > GN_NEAREST_REACH) {
            job->scale[self->member * self->axes + i] = ldexp(1, ilogb(farthest[i]) - 2);
            is_usual = false;
        }
    }
    finding->regions = is_usual ? NULL : malloc((size_t)(2 * leaves * self->axes) * sizeof(double));
    if (finding->regions) {
        gather_leaves(self, cut, finding);
    }
    return is_usual || finding->regions ? NULL : gn_out_of_host_memory();
}
