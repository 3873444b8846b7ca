#include "emulation/runner/regions.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NEAR = 1 << 27, // half of the gap between arrays
    NEAR_SHARED = 1 << 18,
};

static gn_region *regions;
static int count;

void gn_add_region(const void *start, size_t bytes, int kind) {
    gn_region *more = realloc(regions, (count + 1) * sizeof *regions);
    if (!more) {
        err(EXIT_FAILURE, "the emulator cannot list the kernel's memory");
    }
    regions = more;
    regions[count++] = (gn_region){(char *)start, bytes, kind};
}

const gn_region *gn_find_region(uintptr_t address, size_t bytes) {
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

void gn_describe_stray(uintptr_t address, char *text, size_t room) {
    static const char *const names[] = {
        [-GN_STATIC_SHARED] = "a __shared__ variable",
        [-GN_DYNAMIC_SHARED] = "the dynamic shared memory",
        [-GN_VARIABLE] = "a variable",
        [-GN_UNLISTED] = "a variable",
    };
    const gn_region *near = nearest_to(address);
    if (!near) {
        (void)snprintf(text, room, "address %#zx, which is in no argument or variable",
                       (size_t)address);
        return;
    }
    char parameter[32];
    (void)snprintf(parameter, sizeof parameter, "parameter %d", near->kind);
    (void)snprintf(text, room, "byte %td of %s, which has %zu bytes",
                   (ptrdiff_t)(address - (uintptr_t)near->start),
                   near->kind > 0 ? parameter : names[-near->kind], near->bytes);
}

void gn_fill_static_shared(int byte) {
    for (const gn_region *each = regions; each < regions + count; each++) {
        if (each->kind == GN_STATIC_SHARED) {
            memset(each->start, byte, each->bytes);
        }
    }
}
