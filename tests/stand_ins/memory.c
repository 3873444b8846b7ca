// Device memory, pinned memory, and copies between them.
#include "stand_in.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

enum {
    HEADER_BYTES = 16, // before each allocation on the device, for its size
    MOST_PINNED = 256,
    JUNK = 0xa7, // in memory that nothing has written
};

// No lock, which would order the threads and so hide their races from ThreadSanitizer.
static struct {
    char *_Atomic start;
    atomic_size_t bytes;
} pinned[MOST_PINNED];

static CUresult reserve(size_t bytes, atomic_long *taken, long room) {
    const CUresult code = outcome();
    if (code || *taken + (long)bytes > room) {
        return code ? code : CUDA_ERROR_OUT_OF_MEMORY;
    }
    *taken += (long)bytes;
    return CUDA_SUCCESS;
}

static CUresult allocate_on_device(char **address, size_t bytes) {
    const CUresult code = reserve(bytes, &stand_in.device_bytes, stand_in.room);
    if (code) {
        return code;
    }
    // Not posix_memalign: glibc's fails to reuse the blocks it freed, which would pass for a leak.
    char *block = malloc(HEADER_BYTES + bytes);
    if (!block) {
        stand_in.device_bytes -= (long)bytes;
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    if (stand_in.device_bytes > stand_in.most_bytes) {
        stand_in.most_bytes = stand_in.device_bytes;
    }
    memcpy(block, &bytes, sizeof bytes);
    ASAN_POISON_MEMORY_REGION(block, HEADER_BYTES);
    *address = memset(block + HEADER_BYTES, JUNK, bytes);
    return CUDA_SUCCESS;
}

static CUresult nothing(void *argument) {
    (void)argument;
    return CUDA_SUCCESS;
}

static CUresult free_on_device(char *address, CUstream stream) {
    char *block = address - HEADER_BYTES;
    ASAN_UNPOISON_MEMORY_REGION(block, HEADER_BYTES);
    stand_in.device_bytes -= *(long *)block;
    enqueue(stream, nothing, block);
    return outcome();
}

static CUresult allocate_pinned(char **address, size_t bytes) {
    const CUresult code =
        reserve(bytes, &stand_in.pinned_bytes, setting("STAND_IN_PINNED", INT32_MAX));
    if (code) {
        return code;
    }
    // Pinned pages are resident from the start, whenever they are first used.
    *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
                    -1, 0);
    for (int i = 0; i < MOST_PINNED; i++) {
        char *none = NULL;
        if (atomic_compare_exchange_strong(&pinned[i].start, &none, *address)) {
            pinned[i].bytes = bytes;
            return CUDA_SUCCESS;
        }
    }
    abort();
}

// -1 for pageable memory.
static int pinned_index(const char *address) {
    for (int i = 0; i < MOST_PINNED; i++) {
        if ((uintptr_t)address - (uintptr_t)pinned[i].start < pinned[i].bytes) {
            return i;
        }
    }
    return -1;
}

static CUresult free_pinned(char *address) {
    const CUresult code = finish_all_streams();
    const int index = pinned_index(address);
    if (index < 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    const size_t bytes = atomic_exchange(&pinned[index].bytes, 0);
    pinned[index].start = NULL;
    stand_in.pinned_bytes -= (long)bytes;
    munmap(address, bytes);
    return code;
}

void answer_with_zeros(void) {
    const size_t mailbox_bytes = 4096;
    const uint64_t unwritten = 0xa5a5a5a5a5a5a5a5;
    for (int i = 0; i < MOST_PINNED; i++) {
        uint64_t *word = (uint64_t *)pinned[i].start;
        for (size_t n = 0; pinned[i].bytes == mailbox_bytes && n < mailbox_bytes / 8; n++) {
            word[n] = word[n] == unwritten ? 0 : word[n];
        }
    }
}

void revoke_pinned_memory(void) {
    for (int i = 0; i < MOST_PINNED; i++) {
        mprotect(pinned[i].start, pinned[i].bytes, PROT_NONE);
    }
}

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
} copy;

static CUresult do_copy(void *argument) {
    const copy *asked = argument;
    memcpy(asked->to, asked->from, asked->bytes);
    return CUDA_SUCCESS;
}

static CUresult queue_copy(copy asked, bool read_now, CUstream stream) {
    const CUresult code = outcome();
    if (!code) {
        copy *queued = malloc(sizeof asked + (read_now ? asked.bytes : 0));
        *queued = asked;
        queued->from = read_now ? memcpy(queued + 1, asked.from, asked.bytes) : asked.from;
        enqueue(stream, do_copy, queued);
    }
    return code;
}

// The driver has read pageable memory when it returns.
static CUresult upload(void *to, const void *from, size_t bytes, CUstream stream) {
    return queue_copy((copy){to, from, bytes}, pinned_index(from) < 0, stream);
}

static CUresult download(void *to, const void *from, size_t bytes, CUstream stream) {
    return queue_copy((copy){to, from, bytes}, false, stream);
}

static CUresult fill(void *to, unsigned char byte, size_t bytes, CUstream stream) {
    char *pattern = memset(malloc(bytes), byte, bytes);
    const CUresult code = upload(to, pattern, bytes, stream);
    free(pattern);
    return code;
}

static CUresult create_pool(void **pool) {
    static char handle;
    const CUresult code = outcome();
    *pool = code ? *pool : &handle;
    return code;
}

const entry_point memory_functions[] = {
    {"cuMemPoolCreate", (void *)create_pool},
    {"cuMemAllocFromPoolAsync", (void *)allocate_on_device},
    {"cuMemFreeAsync", (void *)free_on_device},
    {"cuMemHostAlloc", (void *)allocate_pinned},
    {"cuMemFreeHost", (void *)free_pinned},
    {"cuMemsetD8Async", (void *)fill},
    {"cuMemcpyHtoDAsync", (void *)upload},
    {"cuMemcpyDtoDAsync", (void *)download},
    {"cuMemcpyDtoHAsync", (void *)download},
    {NULL, NULL},
};
