#include "cuda/memory.h"

#include "cuda/fourier.h"
#include "portable/launch.h"

#include <inttypes.h>

enum {
    SMALLEST_RATION = 128 << 10,
    SCRATCH_BYTES = 2 << 20,
    SCRATCH_ALIGNMENT = 256,
    LARGEST_SCRATCH_TEMPORARY = SCRATCH_BYTES / 8, // the rest is left to partial states
    LARGEST_SPARE = 2 << 20,
    MAILBOX_WORDS = 512,
};

static const double mebibyte = 1 << 20;

static char rehearsed; // stands for all workspace in a rehearsal

static gn_status out_of_memory(gn_status status) {
    if (status->kind == GN_ERROR_DEVICE_MEMORY) {
        status->code = CUDA_ERROR_OUT_OF_MEMORY;
        status->name = "CUDA_ERROR_OUT_OF_MEMORY";
    }
    return status;
}

// Takes the spare block with that number out of the list.
static gn_workspace remove_spare(gn_gpu *gpu, int number) {
    const gn_workspace removed = gpu->spare[number];
    gpu->spares--;
    memmove(&gpu->spare[number], &gpu->spare[number + 1],
            (size_t)(gpu->spares - number) * sizeof removed);
    return removed;
}

// Frees are queued on the stream, and the pool can give back only those that have run.
static CUresult trim_pool(gn_gpu *gpu) {
    pthread_mutex_lock(&gpu->spare_lock);
    while (gpu->spares > 0) {
        gn_driver.cuMemFreeAsync((CUdeviceptr)remove_spare(gpu, 0).address, gpu->stream);
    }
    pthread_mutex_unlock(&gpu->spare_lock);
    const CUresult code = gn_driver.cuStreamSynchronize(gpu->stream);
    return code ? code : gn_driver.cuMemPoolTrimTo(gpu->pool, 0);
}

static gn_status allocate(gn_gpu *gpu, int64_t bytes, char **address) {
    CUdeviceptr *pointer = (CUdeviceptr *)address;
    const size_t size = (size_t)(gn_max(bytes, 1) - 1) / GN_CHUNK * GN_CHUNK +
                        GN_CHUNK; // kernels read whole chunks
    CUresult code = CUDA_ERROR_OUT_OF_MEMORY;
    // The pool would take all that is free, slowly, before it refused a hopeless request.
    for (int attempt = 0; attempt < 2 && bytes <= gpu->info.memory; attempt++) {
        code = gn_driver.cuMemAllocFromPoolAsync(pointer, size, gpu->pool, gpu->stream);
        if (code != CUDA_ERROR_OUT_OF_MEMORY || trim_pool(gpu) != CUDA_SUCCESS) {
            break;
        }
    }
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (code != CUDA_ERROR_OUT_OF_MEMORY || gn_driver.cuMemGetInfo(&free_bytes, &total_bytes)) {
        return gn_check(code, "allocating device memory");
    }
    return out_of_memory(
        gn_fail(GN_ERROR_DEVICE_MEMORY,
                "cannot allocate %.1f MiB (%" PRId64
                " bytes) on %s: %.1f of its %.1f MiB are free. Delete device arrays that "
                "you no longer need, or pass NumPy arrays, which are streamed.",
                (double)bytes / mebibyte, bytes, gpu->info.name, (double)free_bytes / mebibyte,
                (double)total_bytes / mebibyte));
}

gn_status gn_cuda_allocate(int device, int64_t bytes, char **address) {
    gn_gpu *gpu = gn_gpu_at(device);
    gn_status status = gn_gpu_enter(gpu);
    if (!status) {
        status = allocate(gpu, bytes, address);
        gn_gpu_leave();
    }
    return status;
}

char *gn_cuda_allocate_at_once(int device, int64_t bytes) {
    gn_gpu *gpu = gn_gpu_at(device);
    if (bytes > LARGEST_SPARE || !gn_driver_is_alive()) {
        return NULL;
    }
    // The lowest that fits, so that a loop's rounds soon get the same addresses, and share a graph.
    int best = -1;
    pthread_mutex_lock(&gpu->spare_lock);
    for (int i = 0; i < gpu->spares; i++) {
        const gn_workspace *spare = &gpu->spare[i];
        const bool is_lower =
            best < 0 || (uintptr_t)spare->address < (uintptr_t)gpu->spare[best].address;
        best = spare->bytes == bytes && is_lower ? i : best;
    }
    char *address = best < 0 ? NULL : remove_spare(gpu, best).address;
    pthread_mutex_unlock(&gpu->spare_lock);
    return address;
}

// Returns what must be freed instead: the block itself, an older one, or NULL.
static char *keep_as_spare(gn_gpu *gpu, gn_workspace block) {
    if (block.bytes > LARGEST_SPARE) {
        return block.address;
    }
    pthread_mutex_lock(&gpu->spare_lock);
    char *oldest = gpu->spares == GN_SPARE_BLOCKS ? remove_spare(gpu, 0).address : NULL;
    gpu->spare[gpu->spares++] = block;
    pthread_mutex_unlock(&gpu->spare_lock);
    return oldest;
}

// A GPU that is lost, or a parent process's, has nothing that we could free.
void gn_cuda_free(int device, char *address, int64_t bytes) {
    gn_gpu *gpu = gn_gpu_at(device);
    char *unwanted =
        gn_driver_is_alive() ? keep_as_spare(gpu, (gn_workspace){address, bytes}) : NULL;
    gn_status status = unwanted ? gn_gpu_check_alive(gpu) : NULL;
    if (unwanted && !status) {
        const CUresult pushed = gn_driver.cuCtxPushCurrent(gpu->context);
        gn_driver.cuMemFreeAsync((CUdeviceptr)unwanted, gpu->stream);
        if (pushed == CUDA_SUCCESS) {
            gn_gpu_leave();
        }
    }
    gn_status_free(status);
}

static int64_t allowed_bytes(const gn_gpu *gpu) {
    const int64_t limit = gpu->call->options.memory_limit;
    return limit ? limit : INT64_MAX;
}

int64_t gn_workspace_left(const gn_gpu *gpu) {
    return gn_max(gn_min(allowed_bytes(gpu), gpu->workspace_ration) - gpu->workspace_bytes, 0);
}

bool gn_workspace_ration(gn_gpu *gpu, gn_status failure) {
    const int64_t ration = gn_min(gn_workspace_left(gpu) / 2, gpu->refused_bytes);
    gpu->refused_bytes = 0;
    if (!failure || failure->kind != GN_ERROR_DEVICE_MEMORY || ration < SMALLEST_RATION) {
        return false;
    }
    gpu->workspace_ration = gpu->workspace_bytes + ration;
    gn_status_free(failure);
    return true;
}

// The pool's microseconds would show in a brief call. Workspaces nest, so the scratch is a stack.
static bool take_scratch(gn_gpu *gpu, int64_t bytes, char **address) {
    if (gpu->call->options.memory_limit || bytes >= SCRATCH_BYTES - gpu->scratch_used) {
        return false;
    }
    if (!gpu->scratch && gn_driver.cuMemAllocFromPoolAsync((CUdeviceptr *)&gpu->scratch,
                                                           SCRATCH_BYTES, gpu->pool, gpu->stream)) {
        gpu->scratch = NULL;
        return false;
    }
    *address = gpu->scratch + gpu->scratch_used;
    gpu->scratch_used += gn_round_up(bytes, SCRATCH_ALIGNMENT);
    return true;
}

gn_status gn_workspace_take(gn_gpu *gpu, int64_t bytes, gn_workspace *workspace) {
    if (bytes > allowed_bytes(gpu) - gpu->workspace_bytes) {
        return out_of_memory(gn_fail(GN_ERROR_DEVICE_MEMORY,
                                     "this call needs at least %" PRId64 " bytes of device "
                                     "workspace, and memory_limit is %" PRId64 ". Raise the limit.",
                                     gpu->workspace_bytes + bytes,
                                     gpu->call->options.memory_limit));
    }
    const double since = gn_clock(gpu->call);
    gn_status status = NULL;
    if (gpu->rehearses) {
        workspace->address = &rehearsed;
    } else if (!take_scratch(gpu, bytes, &workspace->address)) {
        gpu->recording = NULL; // the next run may get another address
        gpu->building = NULL;
        status = allocate(gpu, bytes, &workspace->address);
    }
    gn_charge(gpu->call, GN_STAGE_ALLOCATE, since);
    if (status) {
        gpu->refused_bytes = bytes;
        workspace->address = NULL;
        return status;
    }
    workspace->bytes = bytes;
    gpu->workspace_bytes += bytes;
    return NULL;
}

void gn_workspace_release(gn_gpu *gpu, gn_workspace *workspace) {
    if (!workspace->address) {
        return;
    }
    const uintptr_t offset = (uintptr_t)workspace->address - (uintptr_t)gpu->scratch;
    if (gpu->scratch && offset < SCRATCH_BYTES) {
        gpu->scratch_used = (int64_t)offset;
    } else if (workspace->address != &rehearsed) {
        gn_driver.cuMemFreeAsync((CUdeviceptr)workspace->address, gpu->stream);
    }
    gpu->workspace_bytes -= workspace->bytes;
    workspace->address = NULL;
}

gn_status gn_cuda_take_temporary(gn_call *call, int64_t bytes, bool required, char **address) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    const bool is_small =
        bytes <= LARGEST_SCRATCH_TEMPORARY && gpu->scratch_used < SCRATCH_BYTES / 2;
    gn_status status =
        is_small && take_scratch(gpu, bytes, address) ? NULL : allocate(gpu, bytes, address);
    *address = status ? NULL : *address;
    gpu->workspace_bytes += status ? 0 : bytes;
    if (status && !required && status->kind == GN_ERROR_DEVICE_MEMORY) {
        gn_status_free(status);
        return NULL;
    }
    return status;
}

int64_t gn_cuda_spare_bytes(const gn_call *call) {
    const gn_gpu *gpu = gn_gpu_at(call->device);
    const int64_t limit = call->options.memory_limit ? call->options.memory_limit : INT64_MAX;
    return gn_min(limit, gpu->info.memory) / 2 - gpu->workspace_bytes;
}

void gn_cuda_release_temporary(gn_call *call, int64_t bytes, char *address) {
    gn_workspace_release(gn_gpu_at(call->device), &(gn_workspace){address, bytes});
}

char *gn_cuda_mailbox(gn_call *call, int number) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    if (!gpu->mailbox &&
        gn_driver.cuMemHostAlloc((void **)&gpu->mailbox, MAILBOX_WORDS * sizeof(gn_bits),
                                 CU_MEMHOSTALLOC_DEVICEMAP)) {
        gpu->mailbox = NULL;
    }
    return gpu->mailbox && number < MAILBOX_WORDS ? (char *)&gpu->mailbox[number] : NULL;
}

static gn_status release_caches_of(gn_gpu *gpu) {
    gn_status status = gn_gpu_enter(gpu);
    if (status) {
        gn_status_free(status); // a lost or inherited context has nothing that we could free
        return NULL;
    }
    pthread_mutex_lock(&gpu->lock);
    gn_transfer_streams_release(gpu);
    if (gpu->scratch) {
        gn_driver.cuMemFreeAsync((CUdeviceptr)gpu->scratch, gpu->stream);
        gpu->scratch = NULL;
    }
    if (gpu->mailbox) {
        gn_driver.cuMemFreeHost(gpu->mailbox);
        gpu->mailbox = NULL;
    }
    gpu->epoch++;
    status = gn_check(trim_pool(gpu), "releasing device memory");
    gn_release_fourier_plans(gpu);
    pthread_mutex_unlock(&gpu->lock);
    gn_gpu_leave();
    return status;
}

gn_status gn_cuda_release_caches(void) {
    gn_status status = NULL;
    for (int device = 0; !status && device < gn_cuda_gpu_count(); device++) {
        if (gn_gpu_at(device)->ready) {
            status = release_caches_of(gn_gpu_at(device));
        }
    }
    return status;
}
