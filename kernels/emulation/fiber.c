#include "emulation/fiber.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum {
    GUARD_BYTES = 64 << 10,
    // Stacks that all began at the same offset in a page would evict each other from the cache.
    STAGGER = 5 * 64,
    OFFSETS = 64,
};

// Stacks live as long as the process.
static bool provide_stack(gn_fiber *fiber) {
    if (!fiber->stack) {
        static size_t made;
        char *memory = mmap(NULL, 2 * GUARD_BYTES + 2 * GN_STACK_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
        if (memory == MAP_FAILED) {
            return false;
        }
        mprotect(memory, GUARD_BYTES, PROT_NONE);
        fiber->stack = memory + GUARD_BYTES + made++ % OFFSETS * STAGGER;
    }
#ifdef __SANITIZE_ADDRESS__
    ASAN_UNPOISON_MEMORY_REGION(fiber->stack, GN_STACK_BYTES); // abandoned frames left their marks
#endif
    return true;
}

#ifdef __x86_64__
// swapcontext makes a system call for the signal mask, which costs twenty times as much as this.
__asm__(".pushsection .text\n"
        ".globl gn_fiber_switch\n"
        ".hidden gn_fiber_switch\n"
        ".type gn_fiber_switch, @function\n"
        "gn_fiber_switch:\n"
        "    push %rbp\n"
        "    push %rbx\n"
        "    push %r12\n"
        "    push %r13\n"
        "    push %r14\n"
        "    push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15\n"
        "    pop %r14\n"
        "    pop %r13\n"
        "    pop %r12\n"
        "    pop %rbx\n"
        "    pop %rbp\n"
        "    ret\n"
        ".popsection\n");

bool gn_fiber_start(gn_fiber *fiber, void (*function)(void)) {
    enum {
        SAVED_REGISTERS = 6
    };
    if (!provide_stack(fiber)) {
        return false;
    }
    // The function finds the stack as a call would have left it, with no caller.
    uintptr_t *top = (uintptr_t *)(fiber->stack + GN_STACK_BYTES);
    top[-1] = 0;
    top[-2] = (uintptr_t)function;
    fiber->context = top - 2 - SAVED_REGISTERS;
    return true;
}
#else
void gn_fiber_switch(gn_fiber_context *from, gn_fiber_context *to) {
    swapcontext(from, to);
}

bool gn_fiber_start(gn_fiber *fiber, void (*function)(void)) {
    if (!provide_stack(fiber) || getcontext(&fiber->context) != 0) {
        return false;
    }
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = GN_STACK_BYTES};
    makecontext(&fiber->context, function, 0);
    return true;
}
#endif
