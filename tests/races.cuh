// Ends an emulated launch of one block at its first data race. The kernel is compiled as for
// ThreadSanitizer, whose calls this answers. Only barriers order accesses: shuffles and votes do
// not. A record may be displaced by another, which can hide a race but never makes one up.
#pragma once

#include "emulation/device.h"

namespace races {

using gn_emulation::running;

constexpr unsigned long RECORDS = 1 << 17;
constexpr unsigned long GRAIN = 4;
constexpr long NEAR_STACK = 1 << 18;

// Since the block's last barrier.
struct Accesses {
    unsigned long barrier;
    unsigned meeting; // of the warp of `thread`
    unsigned short thread;
    bool by_other_lanes; // since that meeting
    bool by_other_warps;
};

struct Record {
    unsigned long address;
    Accesses reads;
    Accesses writes;
};

inline Record records[RECORDS];
inline unsigned long barrier;
inline unsigned meetings[GN_MOST_THREADS];
inline decltype(running.wait) real_wait;

GN_UNWATCHED inline unsigned wait(gn_wait kind, unsigned mask, unsigned long long value,
                                  gn_site site) {
    const unsigned long before = barrier;
    const unsigned answer = real_wait(kind, mask, value, site);
    barrier = kind == GN_BLOCK_BARRIER ? before + 1 : barrier;
    meetings[running.thread.x] =
        kind == GN_BLOCK_BARRIER ? 0 : meetings[running.thread.x] + (kind == GN_WARP_BARRIER);
    return answer;
}

// Whether any of them is unordered with what this thread does now.
GN_UNWATCHED inline bool clash(const Accesses &earlier) {
    const unsigned self = running.thread.x;
    return earlier.barrier == barrier &&
           (earlier.by_other_warps || earlier.thread / GN_WARP_LANES != self / GN_WARP_LANES ||
            (earlier.meeting == meetings[self] &&
             (earlier.by_other_lanes || earlier.thread != self)));
}

GN_UNWATCHED inline void add(Accesses &earlier) {
    const unsigned self = running.thread.x;
    const bool is_current = earlier.barrier == barrier;
    earlier.by_other_warps = is_current && (earlier.by_other_warps ||
                                            earlier.thread / GN_WARP_LANES != self / GN_WARP_LANES);
    earlier.by_other_lanes = clash(earlier);
    earlier.barrier = barrier;
    earlier.meeting = meetings[self];
    earlier.thread = self;
}

GN_UNWATCHED inline void check(const void *start, unsigned long bytes, bool is_write) {
    if (running.wait != wait) { // the scheduler has begun another launch
        real_wait = running.wait;
        running.wait = wait;
        barrier++;
        __builtin_memset(meetings, 0, sizeof meetings);
    }
    const auto first = reinterpret_cast<unsigned long>(start);
    if (first - reinterpret_cast<unsigned long>(__builtin_frame_address(0)) < NEAR_STACK) {
        return;
    }
    for (unsigned long address = first; address < first + bytes; address += GRAIN) {
        Record &record = records[(address / GRAIN + address % GRAIN * (RECORDS / GRAIN)) % RECORDS];
        if (record.address != address) {
            record.address = address;
            record.reads.barrier = record.writes.barrier = 0;
        }
        if (clash(record.writes) || (is_write && clash(record.reads))) {
            running.fail(is_write ? "writes in a race" : "reads in a race", {});
        }
        add(is_write ? record.writes : record.reads);
    }
}

} // namespace races

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-definitions-in-headers)
#define HOOK(name, parameters, body)                                                               \
    extern "C" GN_UNWATCHED void race_##name parameters __asm__("__tsan_" #name);                  \
    extern "C" GN_UNWATCHED __attribute__((visibility("hidden"))) void race_##name parameters {    \
        body;                                                                                      \
    }
#define HOOKS(verb, bytes, is_write)                                                               \
    HOOK(verb##bytes, (const void *address), races::check(address, bytes, is_write))               \
    HOOK(unaligned_##verb##bytes, (const void *address), races::check(address, bytes, is_write))   \
    HOOK(volatile_##verb##bytes, (), )
#define HOOKS_OF(bytes) HOOKS(read, bytes, false) HOOKS(write, bytes, true)

HOOKS_OF(1)
HOOKS_OF(2)
HOOKS_OF(4)
HOOKS_OF(8)
HOOKS_OF(16)
HOOK(read_range, (const void *address, unsigned long bytes), races::check(address, bytes, false))
HOOK(write_range, (const void *address, unsigned long bytes), races::check(address, bytes, true))
HOOK(init, (), )
HOOK(func_entry, (), )
HOOK(func_exit, (), )
HOOK(atomic_thread_fence, (), )
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-definitions-in-headers)
