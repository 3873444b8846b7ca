// CUDA's atomic functions. Each returns the old value.
#pragma once

#include "emulation/threads.h"

#ifdef GN_USERS_KERNEL
extern "C" void gn_check_write(const volatile void *address, unsigned long bytes);
#else
inline void gn_check_write(const volatile void * /*address*/, unsigned long /*bytes*/) {
}
#endif

namespace gn_emulation {

template <class T>
struct Identity {
    using Type = T;
};

// The address alone decides the type, and other arguments convert to it.
template <class T>
using Same = typename Identity<T>::Type;

// Really atomic, since the host or another block may come between.
template <class T, class Change>
GN_UNWATCHED T update(T *address, const Change &change) {
    gn_check_write(address, sizeof *address);
    T old;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    T changed = change(old);
    while (!__atomic_compare_exchange(address, &old, &changed, false, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED)) {
        changed = change(old);
    }
    return old;
}

} // namespace gn_emulation

template <class T>
T atomicAdd(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old + value; });
}

template <class T>
T atomicSub(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old - value; });
}

template <class T>
T atomicMin(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) { return value < old ? value : old; });
}

template <class T>
T atomicMax(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) { return value > old ? value : old; });
}

template <class T>
T atomicAnd(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old & value; });
}

template <class T>
T atomicOr(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old | value; });
}

template <class T>
T atomicXor(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old ^ value; });
}

template <class T>
T atomicExch(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T) { return value; });
}

template <class T>
T atomicCAS(T *address, gn_emulation::Same<T> expected, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) { return old == expected ? value : old; });
}

inline unsigned atomicInc(unsigned *address, unsigned limit) {
    return gn_emulation::update(address, [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}

inline unsigned atomicDec(unsigned *address, unsigned limit) {
    return gn_emulation::update(
        address, [=](unsigned old) { return old == 0 || old > limit ? limit : old - 1; });
}
