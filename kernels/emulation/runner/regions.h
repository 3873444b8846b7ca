// The memory that a kernel may touch.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A positive kind is the number of the parameter whose array it is.
enum {
    GN_OTHER_MEMORY = 0,
    GN_STATIC_SHARED = -1,
    GN_DYNAMIC_SHARED = -2,
    GN_VARIABLE = -3,
    GN_UNLISTED = -4, // a variable that nothing would keep for the next launch
};

typedef struct {
    char *start;
    size_t bytes;
    int kind;
} gn_region;

static inline bool gn_region_holds(const gn_region *region, uintptr_t address, size_t bytes) {
    const size_t offset = address - (uintptr_t)region->start;
    return offset < region->bytes && bytes <= region->bytes - offset;
}

void gn_add_region(const void *start, size_t bytes, int kind);

// NULL if none holds all of these bytes.
const gn_region *gn_find_region(uintptr_t address, size_t bytes);

// Says where an access that no region holds has gone, as seen from the nearest.
void gn_describe_stray(uintptr_t address, char *text, size_t room);

void gn_fill_static_shared(int byte);
