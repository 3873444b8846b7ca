// Checks a cubin, a fatbin or PTX, and finds what it defines. The driver's loaders take no length,
// so they would read past the end of a file that was cut short.
#pragma once

#include "core/status.h"
#include "parse/span.h"

#include <stdint.h>

typedef enum {
    GN_KERNEL,
    GN_VARIABLE,
} gn_definition;

typedef struct {
    // Each of these may be told the same thing more than once.
    void (*on_definition)(void *context, gn_definition kind, gn_span name);
    void (*on_architecture)(void *context, int architecture); // 90 for sm_90
    void *context;
    bool compressed; // set if there was a part that only the driver can look into
} gn_image_reader;

// Tells the form from the first bytes. Fails with GN_ERROR_VALUE and a message that continues the
// file's name.
gn_status gn_read_image(gn_span image, gn_image_reader *reader);

// Its parts.
gn_status gn_read_cubin(gn_span image, gn_image_reader *reader);
gn_status gn_read_ptx(gn_span image, gn_image_reader *reader);
gn_status gn_image_damaged(const char *how);

static inline bool gn_image_holds(gn_span image, uint64_t offset, uint64_t bytes) {
    return offset <= gn_span_length(image) && bytes <= gn_span_length(image) - offset;
}
