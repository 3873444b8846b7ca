// What a kernel calls in place of the C library, whose own accesses nothing would check.
#include "emulation/runner/accesses.h"
#include "emulation/runner/doubts.h"

#include <math.h>
#include <string.h>

enum {
    CYCLES_PER_LOOK = 1000
};

static void store(void *to, const void *value, size_t bytes, uintptr_t instruction) {
    gn_check(to, bytes, GN_WRITE, instruction);
    memcpy(to, value, bytes);
}

// Where a call makes two accesses, each needs a site of its own.
#define OTHER_SITE (GN_CALLER - 1)

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
void *__wrap_memmove(void *to, const void *from, size_t bytes) {
    gn_check(from, bytes, GN_READ, OTHER_SITE);
    void *copy = gn_lent_count ? memcpy(__builtin_alloca(bytes), from, bytes) : NULL;
    gn_check(to, bytes, GN_WRITE, GN_CALLER);
    return memmove(to, copy ? copy : from, bytes);
}

void *__wrap_memset(void *to, int byte, size_t bytes) {
    gn_check(to, bytes, GN_WRITE, GN_CALLER);
    return memset(to, byte, bytes);
}

void *__wrap_memcpy(void *to, const void *from, size_t bytes)
    __attribute__((alias("__wrap_memmove")));
void *__tsan_memcpy(void *to, const void *from, size_t bytes)
    __attribute__((alias("__wrap_memmove")));
void *__tsan_memmove(void *to, const void *from, size_t bytes)
    __attribute__((alias("__wrap_memmove")));
void *__tsan_memset(void *to, int byte, size_t bytes) __attribute__((alias("__wrap_memset")));

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TWO_RESULTS(T, Second, call)                                                               \
    Second own = 0;                                                                                \
    const T first = call;                                                                          \
    store(second, &own, sizeof own, GN_CALLER);                                                    \
    return first

#define MATHS(T, f)                                                                                \
    void __wrap_sincos##f(T x, T *sine, T *cosine) {                                               \
        T own[2];                                                                                  \
        sincos##f(x, &own[0], &own[1]);                                                            \
        store(sine, &own[0], sizeof x, OTHER_SITE);                                                \
        store(cosine, &own[1], sizeof x, GN_CALLER);                                               \
    }                                                                                              \
    T __wrap_modf##f(T x, T *second) {                                                             \
        TWO_RESULTS(T, T, modf##f(x, &own));                                                       \
    }                                                                                              \
    T __wrap_frexp##f(T x, int *second) {                                                          \
        TWO_RESULTS(T, int, frexp##f(x, &own));                                                    \
    }                                                                                              \
    T __wrap_remquo##f(T x, T y, int *second) {                                                    \
        TWO_RESULTS(T, int, remquo##f(x, y, &own));                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

MATHS(float, f)
MATHS(double, )

// It moves on only when it is looked at, so that each run of a launch sees the same times.
long __wrap_clock(void) {
    static long cycles;
    return cycles += CYCLES_PER_LOOK;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
