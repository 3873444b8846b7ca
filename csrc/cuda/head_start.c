// Starts CUDA and a GPU on a thread of its own, while the CPU works.
#include "core/pool.h"
#include "cuda/gpu.h"

static pthread_mutex_t is_starting = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_called_off;
static atomic_bool has_ended;
static int wanted;

static gn_status pin_memory(gn_call *call, const gn_plan *plan, const void *arguments) {
    (void)plan;
    (void)arguments;
    return gn_transfer_streams_prepare(gn_gpu_at(call->device), call->options.cpu_threads,
                                       GN_SLOTS);
}

// A failure is left for the first call that needs the GPU, which can report it.
static void *start(void *threads) {
    pthread_mutex_lock(&is_starting);
    gn_status status = is_called_off ? NULL : gn_cuda_start();
    const bool exists = !status && wanted < gn_cuda_gpu_count() && gn_gpu_at(wanted)->has_pools;
    if (exists && !is_called_off) {
        status = gn_cuda_start_gpu(wanted);
    }
    if (exists && !status && !is_called_off) {
        gn_call call = {.options.cpu_threads = *(int *)threads, .device = wanted};
        status = gn_cuda_run(&call, pin_memory, NULL, NULL);
    }
    gn_status_free(status);
    has_ended = true;
    pthread_mutex_unlock(&is_starting);
    return NULL;
}

void gn_cuda_begin_head_start(int device, int threads) {
    static int streams;
    wanted = device;
    streams = (int)gn_min(threads, GN_MAX_TRANSFER_STREAMS);
    gn_start_thread(start, &streams);
}

bool gn_cuda_has_had_head_start(void) {
    return has_ended;
}

void gn_cuda_end_head_start(void) {
    if (!atomic_exchange(&is_called_off, true)) { // a forked child must not wait for the thread
        pthread_mutex_lock(&is_starting);
        pthread_mutex_unlock(&is_starting);
    }
}
