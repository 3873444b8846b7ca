#include "emulation/runner/job.h"

#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

gn_job_header *gn_job;

void gn_map_job(int file) {
    // At the same address in each run, since a kernel's results may hold pointers.
    void *wish = (void *)(1ULL << 36); // NOLINT(performance-no-int-to-ptr)
    gn_job = mmap(wish, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (gn_job == MAP_FAILED) {
        err(EXIT_FAILURE, "the emulator cannot map the arguments");
    }
}

void *gn_reserve(size_t bytes, bool is_shared) {
    const int flags = (is_shared ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED) {
        err(EXIT_FAILURE, "the emulator cannot reserve %zu bytes for its records", bytes);
    }
    return memory;
}
