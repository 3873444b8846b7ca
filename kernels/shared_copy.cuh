// Copies from device memory to a block's shared memory, in whole aligned chunks, that run while the
// block's threads go on.
#pragma once

#include "operand.cuh"

GN_INLINE unsigned shared_address(const void *pointer) {
    return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Any thread may copy one chunk.
GN_INLINE void start_copy(char *to, const char *from) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
                 : "memory");
#else
    *reinterpret_cast<uint4 *>(to) = *reinterpret_cast<const uint4 *>(from);
#endif
}

// From Hopper on, the first warp may hand many chunks to a copy engine, with one instruction.
#if __CUDA_ARCH__ >= 900
constexpr bool HAS_BULK_COPIES = true;
#else
constexpr bool HAS_BULK_COPIES = false;
#endif

// It counts the bytes that the engine still owes.
GN_INLINE unsigned bulk_barrier() {
    __shared__ uint64_t barrier;
    return shared_address(&barrier);
}

// Once, by all threads, before any copy.
GN_INLINE void prepare_copies() {
    if constexpr (HAS_BULK_COPIES) {
        if (threadIdx.x == 0) {
            asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(bulk_barrier()) : "memory");
        }
        __syncwarp();
    }
}

GN_INLINE void start_bulk_copy(unsigned to, const char *from, int bytes) {
    if constexpr (HAS_BULK_COPIES) {
        // The fence orders the engine after the threads that last used this memory.
        asm volatile("fence.proxy.async.shared::cta;"
                     "mbarrier.expect_tx.relaxed.cta.shared.b64 [%3], %2;"
                     "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
                     "[%1], %2, [%3];" ::"r"(to),
                     "l"(from), "r"(bytes), "r"(bulk_barrier())
                     : "memory");
    }
}

// By all threads. Then every one of them sees all that was copied.
GN_INLINE void finish_copies() {
    if constexpr (HAS_BULK_COPIES) {
        __syncwarp();
        if (threadIdx.x == 0) {
            asm volatile("{ .reg .b64 phase; .reg .pred ended;\n"
                         "mbarrier.arrive.shared.b64 phase, [%0];\n"
                         "again: mbarrier.try_wait.shared.b64 ended, [%0], phase;\n"
                         "@!ended bra again; }" ::"r"(bulk_barrier())
                         : "memory");
        }
    }
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}
