// gpunum/_module/steps.py puts calls of these into the source. Each tells runner/steps.c, unless
// the compiler is working out a constant.
#pragma once

extern "C" void gn_step_to(int loops, unsigned statement);
extern "C" void gn_step_around(int loops);
extern "C" int gn_step_in();
extern "C" void gn_step_out(int caller);

constexpr void gn_at_statement(int loops, unsigned statement) {
    if (!__builtin_is_constant_evaluated()) {
        gn_step_to(loops, statement);
    }
}

constexpr void gn_at_round(int loops) {
    if (!__builtin_is_constant_evaluated()) {
        gn_step_around(loops);
    }
}

constexpr int gn_enter_call() {
    return __builtin_is_constant_evaluated() ? 0 : gn_step_in();
}

constexpr void gn_leave_call(const int *caller) {
    if (!__builtin_is_constant_evaluated()) {
        gn_step_out(*caller);
    }
}
