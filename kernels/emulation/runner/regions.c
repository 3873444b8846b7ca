#include "emulation/runner/regions.h"

#include "emulation/runner/job.h"
#include "emulation/runner/unwritten.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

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
    *added = (gn_region){(char *)start, bytes, kind, history, NULL};
    if (kind == GN_STATIC_SHARED || kind == GN_DYNAMIC_SHARED) {
        added->history = gn_new_history(added->start, bytes, GN_LARGEST_GRAIN, true);
        added->marks = gn_reserve(bytes, false);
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
        if (each->kind != GN_OTHER_MEMORY && away < least &&
            away < (each->kind > 0 ? NEAR : NEAR_SHARED)) {
            nearest = each;
            least = away;
        }
    }
    return nearest;
}

void gn_describe_place(const gn_region *region, const char *address, char *text, size_t room) {
    static const char *const names[] = {
        [-GN_STATIC_SHARED] = "a __shared__ variable",
        [-GN_DYNAMIC_SHARED] = "the dynamic shared memory",
        [-GN_VARIABLE] = "a variable",
        [-GN_UNLISTED] = "a variable",
    };
    char parameter[32];
    (void)snprintf(parameter, sizeof parameter, "parameter %d", region->kind);
    (void)snprintf(text, room, "byte %td of %s",
                   (ptrdiff_t)((uintptr_t)address - (uintptr_t)region->start),
                   region->kind > 0 ? parameter : names[-region->kind]);
}

void gn_describe_stray(const char *address, char *text, size_t room) {
    const gn_region *near = nearest_to((uintptr_t)address);
    if (!near) {
        (void)snprintf(text, room, "address %#zx, which is in no argument or variable",
                       (size_t)address);
        return;
    }
    char place[64];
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
