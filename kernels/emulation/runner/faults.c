// The compiler's checks for undefined behaviour call the handlers here, in place of a sanitizer's.
#include "emulation/runner/faults.h"

#include "emulation/runner/accesses.h"
#include "emulation/runner/doubts.h"
#include "emulation/runner/findings.h"
#include "emulation/runner/job.h"
#include "emulation/runner/sites.h"
#include "emulation/runner/unwritten.h"
#include "emulation/scheduler.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    TRAP_STACK_BYTES = 1 << 18
};

gn_running_thread gn_runners_thread;

void gn_fault(const char *format, ...) {
    char text[GN_COMPLAINT_BYTES - GN_CALLS_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text - 2UL * GN_CALLS_BYTES, format, arguments);
    va_end(arguments);
    gn_spell_calls(text + strlen(text));
    gn_runners_thread.fail(text, (gn_site){NULL, 0});
    __builtin_unreachable();
}

// A probe's junk may well be out of range in a value that is never used.
static bool has_junk(void) {
    return gn_job->probe >= GN_ZERO;
}

// Junk may cause it in a thread that drops the result. It is a bug if it is there with any junk.
static void undefined(const char *what, uintptr_t instruction, uintptr_t operand) {
    if (!gn_has_read_junk) {
        gn_fault("%s, which C++ leaves undefined,", what);
    }
    if (has_junk() && !gn_is_serial()) {
        return; // the plain run had none, or it would have been serial
    }
    const unsigned site = gn_site_of(instruction);
    const unsigned hash = (operand * 0x9e3779b97f4a7c15 >> 32) + site;
    char *text = gn_add_doubt((gn_doubt){.kind = GN_UNDEFINED, .read = site, .write = hash});
    if (text) {
        const gn_xyz thread = gn_runners_thread.thread;
        const gn_xyz block = gn_runners_thread.block;
        (void)snprintf(
            text, GN_FINDING_BYTES,
            ": thread (%u, %u, %u) of block (%u, %u, %u) %s, which C++ leaves undefined,%s",
            thread.x, thread.y, thread.z, block.x, block.y, block.z, what, gn_sites[site].calls);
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
    if (has_junk()) {
        gn_end_with("undecided", "");
    }
    gn_fault("divides an integer by zero");
}

// A CPU and a GPU give different results for these two.
void __ubsan_handle_shift_out_of_bounds(const void *description, uintptr_t value, uintptr_t bits) {
    (void)description;
    (void)value;
    undefined("shifts by more bits than its type has", GN_CALLER, bits);
}

void __ubsan_handle_float_cast_overflow(const void *description, uintptr_t value) {
    (void)description;
    undefined("converts a float to an integer that cannot hold it", GN_CALLER, value);
}

void __wrap___assert_fail(const char *condition) {
    gn_fault("fails assert(%s)", condition);
}

// Stands in for a function that the host's compiler refused.
void gn_refuse(const char *errors) {
    gn_end_with("refused", errors);
}

void __wrap_malloc(void) {
    gn_fault("allocates memory, which cannot be emulated,");
}

void __wrap__Znwm(void) __attribute__((alias("__wrap_malloc"))); // new
void __wrap__Znam(void) __attribute__((alias("__wrap_malloc"))); // new[]
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
