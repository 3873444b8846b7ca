// gpunum/_module/adapt.py puts one of these after each local that is declared without a value.
#pragma once

#include <type_traits>

extern "C" void gn_declare_local(const volatile void *address, unsigned long bytes,
                                 const char *name);
extern "C" void gn_forget_local(const volatile void *address, unsigned long bytes);

namespace gn_emulation {

// Since the local's address escapes, the compiler reports each access to it.
template <class T>
class Watch {
    static constexpr bool IS_UNWRITTEN = __is_trivially_constructible(T) && !std::is_const_v<T>;
    T *local;

  public:
    __attribute__((always_inline)) Watch(T &watched, const char *name)
        : local(__builtin_addressof(watched)) {
        if constexpr (IS_UNWRITTEN) {
            gn_declare_local(local, sizeof(T), name);
        }
    }

    Watch(const Watch &) = delete;
    Watch &operator=(const Watch &) = delete;

    __attribute__((always_inline)) ~Watch() {
        if constexpr (IS_UNWRITTEN) {
            gn_forget_local(local, sizeof(T));
        }
    }

    // Lets it be the condition of a switch, whose scope holds a loop's variable.
    operator int() const { // NOLINT(misc-explicit-constructor)
        return 0;
    }
};

} // namespace gn_emulation
