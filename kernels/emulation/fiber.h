// Fibers: stacks that take turns on one thread.
#pragma once

#include <stdbool.h>

enum {
    GN_STACK_BYTES = 1 << 20 // twice a GPU thread's most local memory; only what is touched counts
};

#ifdef __x86_64__
typedef void *gn_fiber_context; // the stack pointer, below the saved registers
#else
#include <ucontext.h>
typedef ucontext_t gn_fiber_context;
#endif

typedef struct {
    gn_fiber_context context;
    // The low end; NULL for the thread's own, and before the first start. As many bytes again lie
    // above it, for notes on each byte.
    char *stack;
} gn_fiber;

// The next switch to the fiber calls `function`, which must never return. Whatever the fiber was
// doing is abandoned. False if there is no memory for a stack.
bool gn_fiber_start(gn_fiber *fiber, void (*function)(void));

// Returns when another fiber switches back to `from`.
void gn_fiber_switch(gn_fiber_context *from, gn_fiber_context *to);
