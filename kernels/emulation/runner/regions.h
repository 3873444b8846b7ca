// The memory that a kernel may touch.
#pragma once

#include "emulation/runner/history.h"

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
    bool is_stepped;      // see steps.h
    gn_history *history;  // NULL if nothing may write it. Regions that overlap share one
    unsigned char *marks; // for shared memory: those of unwritten.h
    const char *symbol;   // a variable's, or NULL
} gn_region;

// The kernel's library takes it from the runner.
extern char gn_dynamic_shared[];

static inline bool gn_region_holds(const gn_region *region, const char *address, size_t bytes) {
    const size_t offset = (uintptr_t)address - (uintptr_t)region->start;
    return offset < region->bytes && bytes <= region->bytes - offset;
}

// Shared memory gets a history of its own.
void gn_add_region(const void *start, size_t bytes, int kind, gn_history *history);

void gn_name_regions(const void *start, const char *symbol);

// NULL if none holds all of these bytes.
const gn_region *gn_find_region(const char *address, size_t bytes);

void gn_describe_place(const gn_region *region, const char *address, char *text, size_t room);

// Says where an access that no region holds has gone, as seen from the nearest.
void gn_describe_stray(const char *address, char *text, size_t room);

// For a new block.
void gn_clear_shared(void);
