// Calls a kernel with arguments that are given by their addresses.
#pragma once

#include "emulation/threads.h"

// g++ does not report the accesses of a call that takes or returns a struct, so calls are inlined.
#ifdef GN_USERS_KERNEL
#define GN_WHOLE __attribute__((flatten))
#else
#define GN_WHOLE
#endif

namespace gn_emulation {

template <auto KERNEL, class Signature = decltype(KERNEL)>
struct Entry;

template <auto KERNEL, class... Parameters>
struct Entry<KERNEL, void (*)(Parameters...)> {
    static constexpr int COUNT = sizeof...(Parameters);
    static constexpr unsigned long BYTES[] = {sizeof(Parameters)..., 0};

    template <int... INDEX>
    GN_WHOLE static void run(void *const *arguments) {
        if constexpr (sizeof...(INDEX) < COUNT) {
            run<INDEX..., sizeof...(INDEX)>(arguments);
        } else {
            KERNEL(*static_cast<const Parameters *>(arguments[INDEX])...);
        }
    }

    static constexpr gn_emulated_kernel named(const char *name) noexcept {
        return {name, run<>, &running, COUNT, BYTES};
    }
};

} // namespace gn_emulation
