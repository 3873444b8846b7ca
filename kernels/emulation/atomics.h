// CUDA's atomic functions. Each returns the old value.
#pragma once

#include "emulation/threads.h"

#ifdef GN_USERS_KERNEL
// See runner/atomics.c.
extern "C" void gn_begin_atomic(const void *address, unsigned long bytes);
extern "C" bool gn_compare_exchange(void *address, void *old, const void *changed,
                                    unsigned long bytes);
// Always true. As it is const, the compiler drops the call if nothing uses the atomic's result.
extern "C" __attribute__((const)) bool gn_use_result(const void *address);
#else
inline bool gn_use_result(const void * /*address*/) {
    return true;
}

inline void gn_begin_atomic(const void * /*address*/, unsigned long /*bytes*/) {
}

template <class T>
GN_UNWATCHED bool gn_compare_exchange(T *address, T *old, T *changed, unsigned long /*bytes*/) {
    return __atomic_compare_exchange(address, old, changed, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED);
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
GN_UNWATCHED T exchange(T *address, const Change &change) {
    for (T old = {};;) { // a guess, which an exchange that fails corrects
        T changed = change(old);
        if (gn_compare_exchange(address, &old, &changed, sizeof old)) {
            return old;
        }
    }
}

template <class T, class Change>
GN_AT_CALLER T update(T *address, const Change &change) {
    gn_begin_atomic(address, sizeof *address);
    const T old = exchange(address, change);
    return gn_use_result(address) ? old : T{};
}

} // namespace gn_emulation

template <class T>
GN_AT_CALLER T atomicAdd(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old + value; });
}

template <class T>
GN_AT_CALLER T atomicSub(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old - value; });
}

template <class T>
GN_AT_CALLER T atomicMin(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) { return value < old ? value : old; });
}

template <class T>
GN_AT_CALLER T atomicMax(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) { return value > old ? value : old; });
}

template <class T>
GN_AT_CALLER T atomicAnd(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old & value; });
}

template <class T>
GN_AT_CALLER T atomicOr(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old | value; });
}

template <class T>
GN_AT_CALLER T atomicXor(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) -> T { return old ^ value; });
}

template <class T>
GN_AT_CALLER T atomicExch(T *address, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T) { return value; });
}

template <class T>
GN_AT_CALLER T atomicCAS(T *address, gn_emulation::Same<T> expected, gn_emulation::Same<T> value) {
    return gn_emulation::update(address, [=](T old) { return old == expected ? value : old; });
}

GN_AT_CALLER unsigned atomicInc(unsigned *address, unsigned limit) {
    return gn_emulation::update(address, [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}

GN_AT_CALLER unsigned atomicDec(unsigned *address, unsigned limit) {
    return gn_emulation::update(
        address, [=](unsigned old) { return old == 0 || old > limit ? limit : old - 1; });
}
