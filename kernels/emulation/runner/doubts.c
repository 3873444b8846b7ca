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

static bool is_listed(gn_doubt doubt) {
    for (const gn_doubt *each = list->doubt; each < list->doubt + list->count; each++) {
        if (each->read == doubt.read && each->write == doubt.write && each->kind == doubt.kind &&
            each->is_read_first == doubt.is_read_first && each->is_silent == doubt.is_silent) {
            return true;
        }
    }
    return false;
}

char *gn_add_doubt(gn_doubt doubt) {
    if (doubt.kind == GN_UNWRITTEN && !gn_is_serial()) {
        if (!list->has_unlisted) {
            list->has_unlisted = true;
        }
        return NULL;
    }
    gn_require_serial();
    // Junk has many values, and must leave room for the races.
    const int room = doubt.kind == GN_UNDEFINED ? MOST_DOUBTS / 2 : MOST_DOUBTS;
    if (list->count >= room || is_listed(doubt)) {
        return NULL;
    }
    list->doubt[list->count] = doubt;
    return list->text[list->count++];
}

// A read that came before its write needs a run in reverse, unless it has also come after it.
static const char *kind_of_probe(gn_doubt doubt, const char *if_early) {
    if (!doubt.is_read_first) {
        return "stale";
    }
    doubt.is_read_first = false;
    return is_listed(doubt) ? NULL : if_early;
}

static const char *kind_of_race(gn_doubt doubt) {
    const gn_access_site *read = &gn_sites[doubt.read];
    const gn_access_site *write = &gn_sites[doubt.write];
    const bool is_update = write->is_guarded && write->varies && !doubt.is_write_atomic;
    const bool is_mark = doubt.is_write_atomic || !write->varies;
    if (doubt.kind == GN_LOST) {
        return "lost";
    }
    if (doubt.is_silent) {
        // It is harmless, unless it seems so only because the data are all alike, or because they
        // are sorted and it is one of several steps towards a maximum.
        const bool is_alike =
            !(write->is_guarded || write->varies || write->marks || doubt.is_write_atomic);
        return doubt.kind == GN_RACING &&
                       (is_alike || (is_update && write->accumulates && !read->is_guard))
                   ? "race"
                   : NULL;
    }
    if (doubt.kind == GN_UNFENCED) {
        return !read->polls || is_update ? kind_of_probe(doubt, "early") : NULL;
    }
    if (doubt.kind == GN_RACING_VOLATILE) {
        // Volatile is for flags. It makes no update atomic, and stands for no barrier.
        return is_update || write->fills ? kind_of_probe(doubt, "early") : NULL;
    }
    // A look at a value can spare a thread from setting a flag again, or from an atomic.
    if (read->is_guard || (write->is_guarded && is_mark)) {
        return kind_of_probe(doubt, "early");
    }
    // Either value may also do for a look at what others mark, but that has to be shown.
    return is_mark && !write->fills && !read->spins ? kind_of_probe(doubt, "unproven") : "race";
}

void gn_report_doubts(void) {
    if (list->has_unlisted) {
        gn_report("unwritten", 0, "");
    }
    for (int i = 0; i < list->count; i++) {
        const gn_doubt doubt = list->doubt[i];
        if (doubt.kind == GN_UNDEFINED) {
            gn_report("undefined", doubt.write, list->text[i]);
            continue;
        }
        const char *kind = doubt.kind == GN_UNWRITTEN ? "unwritten" : kind_of_race(doubt);
        const uintptr_t instruction = gn_sites[doubt.read].instruction;
        if (kind) {
            gn_report(kind, instruction ? instruction - gn_library_base : 0, list->text[i]);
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
