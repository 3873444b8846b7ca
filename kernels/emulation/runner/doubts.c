#include "emulation/runner/doubts.h"

#include "emulation/runner/sites.h"

enum {
    MOST_DOUBTS = 1024,
    MOST_LENT = 1 << 16,
};

static struct {
    _Atomic bool has_unlisted; // by workers that run side by side
    int count;
    gn_doubt doubt[MOST_DOUBTS];
    char text[MOST_DOUBTS][GN_FINDING_BYTES];
} *list;

static struct {
    char *address;
    char byte;
} lent[MOST_LENT];
size_t gn_lent_count;

void gn_prepare_doubts(void) {
    list = gn_reserve(sizeof *list, true);
}

char *gn_add_doubt(gn_doubt doubt) {
    if (doubt.kind == GN_UNWRITTEN && !gn_is_serial()) {
        if (!list->has_unlisted) {
            list->has_unlisted = true;
        }
        return NULL;
    }
    gn_require_serial();
    for (const gn_doubt *each = list->doubt; each < list->doubt + list->count; each++) {
        if (each->read == doubt.read && each->write == doubt.write && each->kind == doubt.kind &&
            each->is_read_first == doubt.is_read_first) {
            return NULL;
        }
    }
    if (list->count == MOST_DOUBTS) {
        return NULL;
    }
    list->doubt[list->count] = doubt;
    return list->text[list->count++];
}

// NULL if it is no bug.
static const char *kind_of_finding(const gn_doubt *doubt) {
    const gn_access_site *read = &gn_sites[doubt->read];
    const gn_access_site *write = &gn_sites[doubt->write];
    const char *probed = doubt->is_read_first ? "early" : "stale";
    switch (doubt->kind) {
    case GN_UNWRITTEN:
        return "unwritten";
    case GN_RACING:
        // A look at a value can spare a thread from setting a flag again, or from an atomic.
        return read->is_guard || (write->is_guarded && (doubt->is_write_atomic || !write->varies))
                   ? probed
                   : "race";
    case GN_UNFENCED:
        return !read->polls || write->varies ? probed : NULL;
    default: // volatile is for flags, and does not make an update atomic
        return write->varies ? probed : NULL;
    }
}

void gn_report_doubts(void) {
    if (list->has_unlisted) {
        gn_report("unwritten", 0, "");
    }
    for (int i = 0; i < list->count; i++) {
        const char *kind = kind_of_finding(&list->doubt[i]);
        if (kind) {
            gn_report(kind, gn_sites[list->doubt[i].read].instruction, list->text[i]);
        }
    }
}

bool gn_is_suspect(uintptr_t instruction) {
    return !gn_job->suspect || (uintptr_t)gn_job->suspect == instruction - gn_library_base;
}

void gn_lend(char *address, char byte) {
    if (gn_lent_count < MOST_LENT) {
        lent[gn_lent_count].address = address;
        lent[gn_lent_count++].byte = *address;
        *address = byte;
    }
}

void gn_take_back(void) {
    while (gn_lent_count) {
        gn_lent_count--;
        *lent[gn_lent_count].address = lent[gn_lent_count].byte;
    }
}
