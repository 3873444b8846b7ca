// Checks each of a kernel's accesses to memory. The kernel is compiled as for ThreadSanitizer,
// which puts a call before every one, and these functions take the place of that library's.
#include "emulation/fiber.h"
#include "emulation/runner/faults.h"
#include "emulation/runner/regions.h"
#include "emulation/scheduler.h"

#include <string.h>

enum {
    REMEMBERED = 1 << 12
};

// By the address of the instruction, which nearly always stays in one region.
static gn_region last_region[REMEMBERED];

__attribute__((noinline)) static void look_up(uintptr_t address, size_t bytes, const char *verb,
                                              gn_region *last) {
    const gn_region stack = {gn_running_stack(), GN_STACK_BYTES, GN_OTHER_MEMORY};
    const gn_region offered = {(char *)gn_runners_thread.offered,
                               GN_WARP_LANES * sizeof *gn_runners_thread.offered, GN_OTHER_MEMORY};
    if (bytes == 0 || gn_region_holds(&stack, address, bytes)) {
        return;
    }
    const gn_region *region =
        gn_region_holds(&offered, address, bytes) ? &offered : gn_find_region(address, bytes);
    if (!region) {
        char place[128];
        gn_describe_stray(address, place, sizeof place);
        gn_fault("%s %zu bytes at %s,", verb, bytes, place);
    } else if (region->kind == GN_UNLISTED) {
        gn_fault(
            "uses a static variable inside a function, or a template's, which cannot be emulated,");
    } else {
        *last = *region;
    }
}

__attribute__((always_inline)) static inline void check(const volatile void *address, size_t bytes,
                                                        const char *verb) {
    gn_region *last = &last_region[(uintptr_t)__builtin_return_address(0) % REMEMBERED];
    if (!gn_region_holds(last, (uintptr_t)address, bytes)) {
        look_up((uintptr_t)address, bytes, verb, last);
    }
}

// Older kernels count on a warp's lanes to go in step through volatile accesses, with no barrier.
static void keep_in_step(void) {
    gn_runners_thread.wait(GN_ACTIVE_LANES, ~0U, 0, (gn_site){"", 0});
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
#define HOOKS(kind, verb, bytes)                                                                   \
    void __tsan_##kind##bytes(const void *address) {                                               \
        check(address, bytes, verb);                                                               \
    }                                                                                              \
    void __tsan_volatile_##kind##bytes(const void *address) {                                      \
        check(address, bytes, verb);                                                               \
        keep_in_step();                                                                            \
    }                                                                                              \
    void __tsan_unaligned_##kind##bytes(const void *address) {                                     \
        check(address, bytes, verb);                                                               \
    }

HOOKS(read, "reads", 1)
HOOKS(read, "reads", 2)
HOOKS(read, "reads", 4)
HOOKS(read, "reads", 8)
HOOKS(read, "reads", 16)
HOOKS(write, "writes", 1)
HOOKS(write, "writes", 2)
HOOKS(write, "writes", 4)
HOOKS(write, "writes", 8)
HOOKS(write, "writes", 16)

void __tsan_read_range(const void *address, size_t bytes) {
    check(address, bytes, "reads");
}

void __tsan_write_range(const void *address, size_t bytes) {
    check(address, bytes, "writes");
}

// For atomic functions.
void gn_check_write(const volatile void *address, size_t bytes) {
    check(address, bytes, "writes");
    if ((uintptr_t)address % bytes) {
        gn_fault("uses a misaligned address");
    }
}

void *__wrap_memmove(void *to, const void *from, size_t bytes) {
    check(from, bytes, "reads");
    check(to, bytes, "writes");
    return memmove(to, from, bytes);
}

void *__wrap_memset(void *to, int byte, size_t bytes) {
    check(to, bytes, "writes");
    return memset(to, byte, bytes);
}

static void ignore(void) {
}

void *__wrap_memcpy(void *to, const void *from, size_t bytes)
    __attribute__((alias("__wrap_memmove")));
void *__tsan_memcpy(void *to, const void *from, size_t bytes)
    __attribute__((alias("__wrap_memmove")));
void *__tsan_memmove(void *to, const void *from, size_t bytes)
    __attribute__((alias("__wrap_memmove")));
void *__tsan_memset(void *to, int byte, size_t bytes) __attribute__((alias("__wrap_memset")));
void __tsan_init(void) __attribute__((alias("ignore")));
void __tsan_vptr_read(void) __attribute__((alias("ignore")));
void __tsan_vptr_update(void) __attribute__((alias("ignore")));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
