// Ordering our work with that of other libraries, which share the primary context.
#include "cuda/gpu.h"

typedef enum {
    GIVEN_STREAM,
    OWN_STREAM,
    ALL_STREAMS
} streams;

static gn_status wait_for(int device, streams which, CUstream given) {
    gn_gpu *gpu = gn_gpu_at(device);
    gn_status status = gn_gpu_enter(gpu);
    if (status) {
        return status;
    }
    CUstream stream = which == OWN_STREAM ? gpu->stream : given;
    const CUresult code =
        which == ALL_STREAMS ? gn_driver.cuCtxSynchronize() : gn_driver.cuStreamSynchronize(stream);
    gn_gpu_leave();
    return gn_check(code, "waiting for queued work");
}

gn_status gn_cuda_wait_for_stream(int device, void *stream) {
    return wait_for(device, GIVEN_STREAM, stream);
}

gn_status gn_cuda_wait_for_allocations(int device) {
    return wait_for(device, OWN_STREAM, NULL);
}

gn_status gn_cuda_wait_for_all(int device) {
    return wait_for(device, ALL_STREAMS, NULL);
}

gn_status gn_cuda_push_context(int device) {
    return gn_gpu_enter(gn_gpu_at(device));
}

void gn_cuda_pop_context(void) {
    gn_gpu_leave();
}

void *gn_cuda_stream(int device) {
    return gn_gpu_at(device)->stream;
}

void gn_cuda_note_queued_work(int device) {
    gn_gpu *gpu = gn_gpu_at(device);
    pthread_mutex_lock(&gpu->lock);
    gpu->stream_busy = true;
    pthread_mutex_unlock(&gpu->lock);
}

gn_status gn_cuda_locate(const void *address, int *device) {
    const CUresult code = gn_driver.cuPointerGetAttribute(
        device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, (CUdeviceptr)address);
    if (code == CUDA_ERROR_INVALID_VALUE) {
        return gn_fail(GN_ERROR_VALUE, "the address in __cuda_array_interface__ is not one that "
                                       "CUDA knows; its memory may have been freed");
    }
    return gn_check(code, "finding an array's GPU");
}
