// The compiler's checks for undefined behaviour call the handlers here, in place of a sanitizer's.
#include "emulation/runner/faults.h"

#include "emulation/scheduler.h"

#include <execinfo.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    MOST_CALLS = 32,
    TRAP_STACK_BYTES = 1 << 18,
};

gn_running_thread gn_runners_thread;

static void *calls[MOST_CALLS];
static int call_count;

void gn_fault(const char *format, ...) {
    char text[GN_COMPLAINT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    call_count = backtrace(calls, MOST_CALLS);
    gn_runners_thread.fail(text, (gn_site){NULL, 0});
}

void gn_report(const char *complaint, uintptr_t base) {
    (void)fprintf(stderr, "%s%c", complaint, '\0');
    for (int i = 0; i < call_count; i++) {
        // A return address belongs to the line after the call.
        (void)fprintf(stderr, "%#zx\n", (size_t)((uintptr_t)calls[i] - base - 1));
    }
}

// NOLINTBEGIN(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c): the worker never resumes
static void on_trap(int number) {
    if (number == SIGSEGV || number == SIGBUS) {
        gn_fault("overflows its stack, or touches memory that it may not");
    }
    gn_fault(number == SIGFPE ? "divides an integer by zero, or overflows in dividing" : "traps");
}
// NOLINTEND(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c)

void gn_catch_traps(void) {
    static char memory[TRAP_STACK_BYTES];
    static const int traps[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = sizeof memory}, NULL);
    const struct sigaction action = {.sa_handler = on_trap, .sa_flags = SA_ONSTACK | SA_RESETHAND};
    for (size_t i = 0; i < sizeof traps / sizeof *traps; i++) {
        sigaction(traps[i], &action, NULL);
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
void __ubsan_handle_out_of_bounds(const void *description, uintptr_t index) {
    (void)description;
    gn_fault("uses index %d, which is outside its array,", (int)index);
}

void __ubsan_handle_type_mismatch_v1(void) {
    gn_fault("uses a misaligned address");
}

void __ubsan_handle_divrem_overflow(void) {
    gn_fault("divides an integer by zero");
}

// A CPU and a GPU give different results for these two.
void __ubsan_handle_shift_out_of_bounds(void) {
    gn_fault("shifts by more bits than its type has, which C++ leaves undefined,");
}

void __ubsan_handle_float_cast_overflow(void) {
    gn_fault("converts a float to an integer that cannot hold it, which C++ leaves undefined,");
}

void __wrap___assert_fail(const char *condition) {
    gn_fault("fails assert(%s)", condition);
}

void __wrap_malloc(void) {
    gn_fault("allocates memory, which cannot be emulated,");
}

void __wrap__Znwm(void) __attribute__((alias("__wrap_malloc"))); // new
void __wrap__Znam(void) __attribute__((alias("__wrap_malloc"))); // new[]
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
