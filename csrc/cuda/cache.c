#include "cuda/cache.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// An entry is this header and the image. The checksum covers the key too, so an entry that is
// damaged, or that belongs to another key with the same file name, is not used.
typedef struct {
    uint64_t checksum;
    uint64_t size;
} entry_header;

enum {
    MAX_IMAGE_BYTES = 1 << 30
};

uint64_t gn_hash(uint64_t hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3ULL;
    }
    return hash;
}

static uint64_t checksum(const char *key, const gn_image *image) {
    return gn_hash(gn_hash(GN_HASH_SEED, image->data, image->size), key, strlen(key));
}

static bool entry_path(char *path, const char *directory, const char *key, const char *suffix) {
    const uint64_t name = gn_hash(GN_HASH_SEED, key, strlen(key));
    return snprintf(path, PATH_MAX, "%s/%016" PRIx64 ".%s", directory, name, suffix) < PATH_MAX;
}

bool gn_cache_read(const char *directory, const char *key, gn_image *image) {
    char path[PATH_MAX];
    FILE *file = entry_path(path, directory, key, "kernel") ? fopen(path, "rbe") : NULL;
    if (!file) {
        return false;
    }
    entry_header header = {0, 0};
    const bool plausible =
        fread(&header, sizeof header, 1, file) == 1 && header.size - 1 < MAX_IMAGE_BYTES;
    gn_image found = {plausible ? malloc(header.size) : NULL, header.size};
    const bool intact = found.data && fread(found.data, found.size, 1, file) == 1 &&
                        checksum(key, &found) == header.checksum;
    (void)fclose(file);
    if (!intact) {
        free(found.data);
        return false;
    }
    *image = found;
    return true;
}

// Renaming a finished file into place means that other processes never see half an entry.
void gn_cache_write(const char *directory, const char *key, const gn_image *image) {
    char path[PATH_MAX];
    char draft[PATH_MAX];
    if (!entry_path(path, directory, key, "kernel") ||
        !entry_path(draft, directory, key, "XXXXXX")) {
        return;
    }
    const int file = mkstemp(draft);
    if (file < 0) {
        return;
    }
    const entry_header header = {checksum(key, image), image->size};
    const bool written = write(file, &header, sizeof header) == sizeof header &&
                         write(file, image->data, image->size) == (ssize_t)image->size;
    if (close(file) != 0 || !written || rename(draft, path) != 0) {
        unlink(draft);
    }
}
