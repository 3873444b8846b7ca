#include "emulation/runner/regions.h"

#include "emulation/runner/job.h"
#include "emulation/runner/unwritten.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NEAR = 1 << 27, // half of the gap between arrays
    NEAR_SHARED = 1 << 18,
    SHARED_ROOM = 1 << 20, // far more than a GPU has, so that nothing else lies just past the end
};

_Alignas(1024) char gn_dynamic_shared[SHARED_ROOM];

static gn_region *regions;
static int count;

void gn_add_region(const void *start, size_t bytes, int kind, gn_history *history) {
    gn_region *more = realloc(regions, (count + 1) * sizeof *regions);
    if (!more) {
        err(EXIT_FAILURE, "the emulator cannot list the kernel's memory");
    }
    regions = more;
    gn_region *added = &regions[count++];
    *added = (gn_region){.start = (char *)start, .bytes = bytes, .kind = kind, .history = history};
    if (kind == GN_STATIC_SHARED || kind == GN_DYNAMIC_SHARED) {
        added->history = gn_new_history(added->start, bytes, GN_LARGEST_GRAIN, true);
        added->marks = gn_reserve(bytes, false);
    }
    added->is_stepped = added->history && (gn_job->stepped >> added->history->number & 1);
}

void gn_name_regions(const void *start, const char *symbol) {
    for (gn_region *each = regions; each < regions + count; each++) {
        each->symbol = each->start == start ? symbol : each->symbol;
    }
}

const gn_region *gn_find_region(const char *address, size_t bytes) {
    for (int i = 0; i < count; i++) {
        if (gn_region_holds(&regions[i], address, bytes)) {
            return &regions[i];
        }
    }
    return NULL;
}

static size_t distance(const gn_region *region, uintptr_t address) {
    const uintptr_t start = (uintptr_t)region->start;
    if (address < start) {
        return start - address;
    }
    return address - start > region->bytes ? address - start - region->bytes : 0;
}

static const gn_region *nearest_to(uintptr_t address) {
    const gn_region *nearest = NULL;
    size_t least = SIZE_MAX;
    for (const gn_region *each = regions; each < regions + count; each++) {
        const size_t away = distance(each, address);
        if (each->kind != GN_OTHER_MEMORY && each->kind != GN_UNLISTED && away < least &&
            away < (each->kind > 0 ? NEAR : NEAR_SHARED)) {
            nearest = each;
            least = away;
        }
    }
    return nearest;
}

// A mangled name spells each word after its length. The variable's own is the last, but for the end
// of a namespace, or the number that tells it from others of that name in its function.
static const char *last_word(const char *symbol, int *length) {
    const char *end = symbol + strcspn(symbol, ".");
    *length = (int)(end - symbol);
    for (const char *at = symbol; !strncmp(symbol, "_Z", 2) && at < end; at++) {
        char *word = NULL;
        const long letters = strtol(at, &word, 10);
        if (letters > 0 && letters <= end - word) {
            const char *rest = word + letters;
            if (rest + strspn(rest, *rest == '_' ? "_0123456789" : "E") == end) {
                *length = (int)letters;
                return word;
            }
        }
    }
    return symbol;
}

void gn_describe_place(const gn_region *region, const char *address, char *text, size_t room) {
    const ptrdiff_t byte = (ptrdiff_t)((uintptr_t)address - (uintptr_t)region->start);
    if (region->kind > 0) {
        (void)snprintf(text, room, "byte %td of parameter %d", byte, region->kind);
    } else if (region->kind == GN_DYNAMIC_SHARED) {
        (void)snprintf(text, room, "byte %td of the dynamic shared memory", byte);
    } else {
        int length = 0;
        const char *name = last_word(region->symbol ? region->symbol : "", &length);
        (void)snprintf(text, room, "byte %td of the %svariable %.*s", byte,
                       region->kind == GN_STATIC_SHARED ? "__shared__ " : "", length, name);
    }
}

void gn_describe_stray(const char *address, char *text, size_t room) {
    const gn_region *near = nearest_to((uintptr_t)address);
    if (!near) {
        (void)snprintf(text, room, "address %#zx, which is in no argument or variable",
                       (size_t)address);
        return;
    }
    char place[128];
    gn_describe_place(near, address, place, sizeof place);
    (void)snprintf(text, room, "%s, which has %zu bytes", place, near->bytes);
}

void gn_clear_shared(void) {
    for (const gn_region *each = regions; each < regions + count; each++) {
        if (each->marks) {
            gn_mark_unwritten(each->start, each->marks, each->bytes, NULL);
        }
    }
}
