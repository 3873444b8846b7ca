// How C reports failure. Nothing below the bindings prints or exits.
#pragma once

typedef enum {
    GN_ERROR_HOST_MEMORY,
    GN_ERROR_NO_DEVICE,
    GN_ERROR_COMPILE,
    GN_ERROR_CUDA,
    GN_ERROR_DEVICE_MEMORY,
    GN_ERROR_DEVICE_LOST,
    GN_ERROR_STOPPED,
    GN_ERROR_INDEX,
    GN_ERROR_ZERO_DIVISION,
    GN_ERROR_VALUE,
} gn_error_kind;

typedef struct {
    gn_error_kind kind;
    char *message;
    char *log;        // the compiler's, or NULL
    int code;         // the driver's, or 0
    const char *name; // of that code; static
} gn_error;

// NULL on success. Otherwise it owns an error, which may cross threads.
typedef gn_error *gn_status;

gn_status gn_fail(gn_error_kind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
gn_status gn_out_of_host_memory(void) __attribute__((returns_nonnull));
void gn_status_free(gn_status status);

// Keeps the earlier of two outcomes that failed, and frees the other.
gn_status gn_first_failure(gn_status earlier, gn_status later);
