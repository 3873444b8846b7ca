// CUDA's atomic functions, and the C++ ones that cuda::atomic is made of.
#include "emulation/runner/accesses.h"
#include "emulation/runner/findings.h"
#include "emulation/runner/job.h"
#include "emulation/runner/regions.h"

#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
// NOLINTBEGIN(bugprone-macro-parentheses,readability-non-const-parameter)

// An atomic function of CUDA's starts with this, and goes on until it has exchanged.
void gn_begin_atomic(const void *address, size_t bytes) {
    gn_check_atomic(address, bytes, GN_ATOMIC, GN_CALLER);
}

// What a block learns from an atomic depends on the order of the blocks, and so may its later
// races.
bool gn_use_result(const void *address) {
    const gn_region *region = gn_is_serial() ? NULL : gn_find_region(address, 1);
    if (region && region->history && region->history->is_contended) {
        gn_require_serial();
    }
    return true;
}

#define EXCHANGE(T)                                                                                \
    __atomic_compare_exchange((T *)address, (T *)old, (T *)changed, false, __ATOMIC_RELAXED,       \
                              __ATOMIC_RELAXED)

bool gn_compare_exchange(void *address, void *old, const void *changed, size_t bytes) {
    const bool is_done = bytes == 2   ? EXCHANGE(uint16_t)
                         : bytes == 4 ? EXCHANGE(uint32_t)
                                      : EXCHANGE(uint64_t);
    if (is_done) {
        gn_after_atomic(address, memcmp(old, changed, bytes) != 0);
    }
    return is_done;
}

void __tsan_atomic_thread_fence(int order) {
    if (order >= __ATOMIC_RELEASE) {
        gn_fence(true);
    }
}

#define UPDATE(bits, name, operation)                                                              \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *address, uint##bits##_t value,     \
                                                int order) {                                       \
        __tsan_atomic_thread_fence(order);                                                         \
        gn_check_atomic(address, sizeof value, GN_ATOMIC, GN_CALLER);                              \
        gn_use_result(address);                                                                    \
        const uint##bits##_t old = __atomic_##operation(address, value, __ATOMIC_RELAXED);         \
        gn_after_atomic(address, old != __atomic_load_n(address, __ATOMIC_RELAXED));               \
        return old;                                                                                \
    }
// g++ and clang++ each have their own form.
#define COMPARE(bits, name, Result, Expected, at, result)                                          \
    Result __tsan_atomic##bits##_compare_exchange_##name(                                          \
        uint##bits##_t *address, Expected expected, uint##bits##_t value, int order) {             \
        __tsan_atomic_thread_fence(order);                                                         \
        gn_check_atomic(address, sizeof value, GN_ATOMIC, GN_CALLER);                              \
        gn_use_result(address);                                                                    \
        const bool is_done = __atomic_compare_exchange_n(address, at, value, false,                \
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED);      \
        gn_after_atomic(address, is_done);                                                         \
        return result;                                                                             \
    }
#define ATOMICS(bits)                                                                              \
    uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t *address) {                     \
        gn_check_atomic(address, sizeof *address, GN_VOLATILE_READ, GN_CALLER);                    \
        gn_use_result(address);                                                                    \
        const uint##bits##_t value = __atomic_load_n(address, __ATOMIC_RELAXED);                   \
        gn_after_atomic(address, false);                                                           \
        return value;                                                                              \
    }                                                                                              \
    UPDATE(bits, store, exchange_n)                                                                \
    UPDATE(bits, exchange, exchange_n)                                                             \
    UPDATE(bits, fetch_add, fetch_add)                                                             \
    UPDATE(bits, fetch_sub, fetch_sub)                                                             \
    UPDATE(bits, fetch_and, fetch_and)                                                             \
    UPDATE(bits, fetch_or, fetch_or)                                                               \
    UPDATE(bits, fetch_xor, fetch_xor)                                                             \
    COMPARE(bits, strong, int, uint##bits##_t *, expected, is_done)                                \
    COMPARE(bits, weak, int, uint##bits##_t *, expected, is_done)                                  \
    COMPARE(bits, val, uint##bits##_t, uint##bits##_t, &expected, expected)

ATOMICS(8)
ATOMICS(32)
ATOMICS(64)
// NOLINTEND(bugprone-macro-parentheses,readability-non-const-parameter)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
