// The structures of DLPack 1.x (https://dmlc.github.io/dlpack), by which libraries lend arrays.
#pragma once

#include <stdint.h>

enum {
    DL_MAJOR_VERSION = 1,

    DL_CPU = 1,
    DL_CUDA = 2,
    DL_CUDA_MANAGED = 13,

    DL_READ_ONLY = 1,
    DL_COPIED = 2,
};

// NumPy's letter for each of DLPack's type codes; a space where NumPy has no such type.
static const char dl_kinds[] = "iuf  cb";

typedef struct {
    void *data;
    int32_t device_type;
    int32_t device_index;
    int32_t rank;
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; // in elements; NULL for C order
    uint64_t byte_offset;
} dl_tensor;

// In a capsule named "dltensor".
typedef struct dl_managed {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_managed *self);
} dl_managed;

// In a capsule named "dltensor_versioned".
typedef struct dl_versioned {
    uint32_t major;
    uint32_t minor;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

// A type's `__dlpack_c_exchange_api__`, which lends without running Python. Each returns 0, or sets
// an exception.
typedef struct {
    uint32_t major;
    uint32_t minor;
    void *older;
    void *allocate;
    int (*lend)(void *object, dl_versioned **result);
    void *wrap;
    void *describe;
    int (*current_stream)(int32_t device_type, int32_t device_index, void **stream);
} dl_exchange;
