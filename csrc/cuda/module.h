// A user's code, loaded on one GPU, and its kernels.
#pragma once

#include "core/call.h"

typedef struct {
    int device;
    void *handle;
} gn_module;

// `image` has passed gn_read_image, and ends in a NUL. Errors name it by `title`, and say that it
// holds code for `architectures`.
gn_status gn_module_load(gn_module *module, const char *image, const char *title,
                         const char *architectures);
void gn_module_unload(const gn_module *module);

// Asks the driver for the kernels' names, which a compressed fatbin hides from us.
gn_status gn_module_list(const gn_module *module, void (*on_name)(void *context, const char *name),
                         void *context);

// `address` becomes NULL if there is no such variable.
gn_status gn_module_variable(const gn_module *module, const char *name, char **address,
                             int64_t *bytes);

enum {
    GN_BLOCK_SIZES = 6 // from which threads= chooses: 32, 64, ..., 1024
};

typedef struct {
    int device;
    void *handle;
    int registers;
    int shared_bytes; // static
    int local_bytes;
    int most_threads; // in a block
    int parameters;
    int *parameter_bytes; // from malloc

    // See geometry.h.
    int block_size; // 0 until one has been chosen
    int64_t chosen_for[GN_BLOCK_SIZES];
} gn_function;

// It is valid while the module is loaded. Free function->parameter_bytes, even after a failure.
gn_status gn_function_find(const gn_module *module, const char *name, gn_function *function);
