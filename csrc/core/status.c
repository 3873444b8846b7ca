#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

// Reporting a lack of memory must not need any.
static gn_error no_memory = {.kind = GN_ERROR_HOST_MEMORY, .message = "out of host memory"};

gn_status gn_out_of_host_memory(void) {
    return &no_memory;
}

gn_status gn_fail(gn_error_kind kind, const char *format, ...) {
    gn_error *error = calloc(1, sizeof *error);
    if (!error) {
        return &no_memory;
    }
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&error->message, format, arguments);
    va_end(arguments);
    if (length < 0) {
        free(error);
        return &no_memory;
    }
    error->kind = kind;
    return error;
}

void gn_status_free(gn_status status) {
    if (status && status != &no_memory) {
        free(status->message);
        free(status->log);
        free(status);
    }
}

gn_status gn_first_failure(gn_status earlier, gn_status later) {
    if (!earlier) {
        return later;
    }
    gn_status_free(later);
    return earlier;
}
