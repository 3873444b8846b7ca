// The disk cache of compiled kernels. It is disposable: any failure only costs a compilation.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *data; // from malloc
    size_t size;
} gn_image;

// FNV-1a. Start from GN_HASH_SEED, or from an earlier result to continue it.
#define GN_HASH_SEED 0xcbf29ce484222325ULL
uint64_t gn_hash(uint64_t hash, const void *data, size_t size);

// Whether it is this user's, and nobody else can write to it. Each read and write checks that anew,
// and the same of the entry.
bool gn_cache_is_trusted(const char *directory);

// `key` is text that names everything the image depends on.
bool gn_cache_read(const char *directory, const char *key, gn_image *image);
void gn_cache_write(const char *directory, const char *key, const gn_image *image);
