#include "core/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

void *gn_allocate(int64_t bytes) {
    char *memory = malloc((size_t)bytes);
    if (memory && bytes >= 2L * HUGE_PAGE_BYTES) {
        const int64_t skipped = -(intptr_t)memory & (HUGE_PAGE_BYTES - 1);
        madvise(memory + skipped, (size_t)(bytes - skipped), MADV_HUGEPAGE);
    }
    return memory;
}
