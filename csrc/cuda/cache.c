#include "cuda/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// An entry is this header and the image. The checksum covers the key too, so an entry that is
// damaged, or that belongs to another key with the same file name, is not used.
typedef struct {
    uint64_t checksum;
    uint64_t size;
} entry_header;

enum {
    MAX_IMAGE_BYTES = 1 << 30,
    MAX_CACHE_BYTES = 256 << 20,
    TRIMMED_BYTES = MAX_CACHE_BYTES / 4 * 3,
    BYTES_BETWEEN_TRIMS = 4 << 20,
    HASH_DIGITS = 16,
    NAME_BYTES = HASH_DIGITS + sizeof ".kernel",
    DRAFT_NAME_BYTES = 64,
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

// Whoever can write an entry can make this process run their code. What is checked is what has been
// opened, so it does no harm that others may be able to rename the folder, or one above it.
static int open_trusted(int within, const char *name, int flags) {
    const int opened = openat(within, name, O_RDONLY | O_CLOEXEC | flags);
    struct stat status;
    if (opened >= 0 && (fstat(opened, &status) != 0 || status.st_uid != geteuid() ||
                        status.st_mode & (S_IWGRP | S_IWOTH))) {
        close(opened);
        return -1;
    }
    return opened;
}

static int open_folder(const char *directory) {
    return open_trusted(AT_FDCWD, directory, O_DIRECTORY);
}

bool gn_cache_is_trusted(const char *directory) {
    const int folder = open_folder(directory);
    return folder >= 0 && close(folder) == 0;
}

static void name_entry(char name[NAME_BYTES], const char *key) {
    const uint64_t hash = gn_hash(GN_HASH_SEED, key, strlen(key));
    (void)snprintf(name, NAME_BYTES, "%016" PRIx64 ".kernel", hash);
}

// A link or a pipe may be left from a time when others could write to the folder.
static int open_entry(const char *directory, const char *key) {
    const int folder = open_folder(directory);
    if (folder < 0) {
        return -1;
    }
    char name[NAME_BYTES];
    name_entry(name, key);
    const int file = open_trusted(folder, name, O_NOFOLLOW | O_NONBLOCK);
    close(folder);
    return file;
}

bool gn_cache_read(const char *directory, const char *key, gn_image *image) {
    const int file = open_entry(directory, key);
    if (file < 0) {
        return false;
    }
    entry_header header = {0, 0};
    const bool plausible =
        read(file, &header, sizeof header) == sizeof header && header.size - 1 < MAX_IMAGE_BYTES;
    gn_image found = {plausible ? malloc(header.size) : NULL, header.size};
    const bool intact = found.data && read(file, found.data, found.size) == (ssize_t)found.size &&
                        checksum(key, &found) == header.checksum;
    futimens(file, NULL); // an entry's time is that of its last use
    close(file);
    if (!intact) {
        free(found.data);
        return false;
    }
    *image = found;
    return true;
}

typedef struct {
    char name[NAME_BYTES];
    int64_t bytes;
    double used;
} listed_entry;

static int used_earlier(const void *a, const void *b) {
    const double first = ((const listed_entry *)a)->used;
    const double second = ((const listed_entry *)b)->used;
    return (first > second) - (first < second);
}

// The user may have chosen a folder that holds other files too.
static bool is_ours(const char *name) {
    return strspn(name, "0123456789abcdef") == HASH_DIGITS &&
           strcmp(name + HASH_DIGITS, ".kernel") == 0;
}

// Returns how many there are. Free the list.
static size_t list_entries(DIR *folder, int descriptor, listed_entry **list) {
    size_t bytes = 0;
    FILE *stream = open_memstream((char **)list, &bytes);
    if (!stream) {
        return 0;
    }
    for (const struct dirent *file = readdir(folder); file; file = readdir(folder)) {
        struct stat status;
        if (is_ours(file->d_name) && fstatat(descriptor, file->d_name, &status, 0) == 0) {
            listed_entry entry = {.bytes = status.st_size,
                                  .used = (double)status.st_mtim.tv_sec +
                                          1e-9 * (double)status.st_mtim.tv_nsec};
            memcpy(entry.name, file->d_name, sizeof entry.name);
            (void)fwrite(&entry, sizeof entry, 1, stream);
        }
    }
    return fclose(stream) == 0 ? bytes / sizeof **list : 0;
}

// If the cache is too large, removes the entries that were used longest ago.
static void trim(const char *directory) {
    const int descriptor = open_folder(directory);
    if (descriptor < 0) {
        return;
    }
    DIR *folder = fdopendir(descriptor);
    if (!folder) {
        close(descriptor);
        return;
    }
    listed_entry *list = NULL;
    const size_t count = list_entries(folder, descriptor, &list);
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += list[i].bytes;
    }
    if (bytes > MAX_CACHE_BYTES) {
        qsort(list, count, sizeof *list, used_earlier);
        for (size_t i = 0; i < count && bytes > TRIMMED_BYTES; i++) {
            unlinkat(descriptor, list[i].name, 0);
            bytes -= list[i].bytes;
        }
    }
    free(list);
    closedir(folder);
}

// Listing a full cache takes a tenth as long as a compilation, and longer over a network. So a
// process does it after its first entry, and then after each so many bytes.
static bool is_time_to_trim(size_t written) {
    static atomic_llong until_next;
    if (atomic_fetch_sub(&until_next, (long long)written) > (long long)written) {
        return false;
    }
    until_next = BYTES_BETWEEN_TRIMS;
    return true;
}

// Renaming a finished file into place means that other processes never see half an entry.
static void write_entry(int folder, const char *key, const gn_image *image) {
    char name[NAME_BYTES];
    name_entry(name, key);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char draft[DRAFT_NAME_BYTES];
    (void)snprintf(draft, sizeof draft, "%s.%d.%ld", name, getpid(), now.tv_nsec);
    const int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0) {
        return;
    }
    const entry_header header = {checksum(key, image), image->size};
    const bool written = write(file, &header, sizeof header) == sizeof header &&
                         write(file, image->data, image->size) == (ssize_t)image->size;
    if (close(file) != 0 || !written || renameat(folder, draft, folder, name) != 0) {
        unlinkat(folder, draft, 0);
    }
}

void gn_cache_write(const char *directory, const char *key, const gn_image *image) {
    const int folder = open_folder(directory);
    if (folder < 0) {
        return;
    }
    write_entry(folder, key, image);
    close(folder);
    if (is_time_to_trim(image->size)) {
        trim(directory);
    }
}
