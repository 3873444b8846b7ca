#include "cuda/gpu.h"

#include "cuda/compiler.h"
#include "cuda/kernel.h"
#include "cuda/timeline.h"

static const double stop_check_seconds = 0.02;
static const double most_seconds_ahead = 0.03; // so that an interrupted call ends soon
static const double exit_wait_seconds = 2;     // a user's kernel may never end

static pthread_once_t started = PTHREAD_ONCE_INIT;
static gn_status start_failure;
static int driver_version;
static int gpu_count;
static gn_gpu gpus[GN_MAX_GPUS];

static CUresult describe_gpu(gn_gpu *gpu, int index) {
    gn_gpu_info *info = &gpu->info;
    int has_pools = 0;
    int can_cooperate = 0;
    int integrated = 0;
    int coherent = 0;
    int kilohertz = 0;
    int bus_bits = 0;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &info->major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &info->minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &info->figures.multiprocessors},
        {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO,
         &info->figures.float64_slowdown},
        {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, &has_pools},
        {CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, &can_cooperate},
        {CU_DEVICE_ATTRIBUTE_INTEGRATED, &integrated},
        {CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, &coherent},
        {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, &kilohertz},
        {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, &bus_bits},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &info->shared_per_block},
    };
    size_t memory = 0;
    CUresult code = gn_driver.cuDeviceGet(&gpu->handle, index);
    code = code ? code : gn_driver.cuDeviceGetName(info->name, sizeof info->name, gpu->handle);
    code = code ? code : gn_driver.cuDeviceTotalMem(&memory, gpu->handle);
    for (size_t i = 0; !code && i < sizeof wanted / sizeof *wanted; i++) {
        code = gn_driver.cuDeviceGetAttribute(wanted[i].value, wanted[i].attribute, gpu->handle);
    }
    info->memory = (int64_t)memory;
    info->memory_rate = 2e3 * kilohertz * bus_bits / 8; // two transfers a cycle
    info->figures.link_rate = INFINITY;
    gpu->has_pools = has_pools;
    gpu->can_cooperate = can_cooperate;
    gpu->shares_host_memory = integrated || coherent;
    pthread_mutex_init(&gpu->lock, NULL);
    pthread_mutex_init(&gpu->spare_lock, NULL);
    return code;
}

static void start_once(void) {
    start_failure = gn_driver_open(&driver_version);
    if (start_failure) {
        return;
    }
    int count = 0;
    CUresult code = gn_driver.cuDeviceGetCount(&count);
    count = (int)gn_min(count, GN_MAX_GPUS);
    for (int i = 0; !code && i < count; i++) {
        code = describe_gpu(&gpus[i], i);
    }
    start_failure = gn_check(code, "listing the GPUs");
    gpu_count = start_failure ? 0 : count;
}

gn_status gn_cuda_start(void) {
    pthread_once(&started, start_once);
    if (start_failure) {
        return gn_fail(GN_ERROR_NO_DEVICE, "%s", start_failure->message);
    }
    return gn_driver_check_alive();
}

bool gn_cuda_has_driver(void) {
    return gn_driver_library() != NULL;
}

int gn_cuda_driver_version(void) {
    return driver_version;
}

int gn_cuda_gpu_count(void) {
    return gpu_count;
}

const gn_gpu_info *gn_cuda_gpu_info(int device) {
    return &gpus[device].info;
}

gn_gpu *gn_gpu_at(int device) {
    return &gpus[device];
}

gn_status gn_cuda_check_usable(int device) {
    if (device >= gpu_count) {
        return gn_fail(GN_ERROR_NO_DEVICE,
                       "there is no GPU cuda:%d; the driver sees %d. `python -m gpunum info` lists "
                       "them, and CUDA_VISIBLE_DEVICES can hide some.",
                       device, gpu_count);
    }
    if (!gpus[device].has_pools) {
        return gn_fail(GN_ERROR_NO_DEVICE,
                       "the GPU cuda:%d (%s) has no memory pools, which gpunum needs. On a virtual "
                       "GPU, enable unified memory; otherwise use device=\"cpu\".",
                       device, gpus[device].info.name);
    }
    return gn_compiler_check(&gpus[device].info, driver_version);
}

// Each step is skipped if an earlier, failed attempt got past it.
static CUresult create_resources(gn_gpu *gpu) {
    CUresult code = CUDA_SUCCESS;
    if (!gpu->pool) {
        const CUmemPoolProps properties = {
            .allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
            .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->handle},
        };
        code = gn_driver.cuMemPoolCreate(&gpu->pool, &properties);
    }
    // By default a pool returns its memory at every synchronisation, and allocating it again is
    // slow.
    cuuint64_t keep_all = UINT64_MAX;
    if (!code) {
        code = gn_driver.cuMemPoolSetAttribute(gpu->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                                               &keep_all);
    }
    if (!code && !gpu->stream) {
        code = gn_driver.cuStreamCreate(&gpu->stream, CU_STREAM_NON_BLOCKING);
        gpu->transfer[0].stream = gpu->stream;
    }
    if (!code) {
        code = gn_driver.cuMemHostAlloc((void **)&gpu->flags, sizeof *gpu->flags,
                                        CU_MEMHOSTALLOC_DEVICEMAP);
    }
    return code;
}

// A reset leaves the context's handle as it was, but not its id.
gn_status gn_gpu_check_alive(const gn_gpu *gpu) {
    gn_status status = gn_driver_check_alive();
    if (status || !gpu->ready) {
        return status;
    }
    unsigned long long id = 0;
    const CUresult code = gn_driver.cuCtxGetId(gpu->context, &id);
    if (code == CUDA_ERROR_CONTEXT_IS_DESTROYED || code == CUDA_ERROR_INVALID_CONTEXT ||
        (!code && id != gpu->context_id)) {
        gn_driver_note_reset();
        return gn_driver_check_alive();
    }
    return gn_check(code, "selecting the GPU");
}

static gn_status start_gpu(gn_gpu *gpu) {
    CUresult code = CUDA_SUCCESS;
    pthread_mutex_lock(&gpu->lock);
    if (!gpu->context) {
        code = gn_driver.cuDevicePrimaryCtxRetain(&gpu->context, gpu->handle);
        gpu->context = code ? NULL : gpu->context;
    }
    if (!code && !gpu->ready) {
        code = gn_driver.cuCtxGetId(gpu->context, &gpu->context_id);
        code = code ? code : gn_driver.cuCtxPushCurrent(gpu->context);
        if (!code) {
            code = create_resources(gpu);
            gn_gpu_leave();
        }
        gpu->ready = !code;
    }
    pthread_mutex_unlock(&gpu->lock);
    return gn_check(code, "starting the GPU");
}

bool gn_cuda_is_started(int device) {
    return gpus[device].ready;
}

gn_status gn_cuda_start_gpu(int device) {
    return start_gpu(&gpus[device]);
}

gn_status gn_cuda_probe_gpu(int device) {
    const gn_gpu *gpu = &gpus[device];
    if (gpu->ready) {
        return gn_gpu_check_alive(gpu);
    }
    CUcontext context = NULL;
    CUresult code = gn_driver.cuDevicePrimaryCtxRetain(&context, gpu->handle);
    code = code ? code : gn_driver.cuDevicePrimaryCtxRelease(gpu->handle);
    return gn_check(code, "starting the GPU");
}

gn_status gn_gpu_enter(gn_gpu *gpu) {
    gn_status status = gn_gpu_check_alive(gpu);
    if (!status && !gpu->ready) {
        status = start_gpu(gpu);
    }
    return status ? status
                  : gn_check(gn_driver.cuCtxPushCurrent(gpu->context), "selecting the GPU");
}

void gn_gpu_leave(void) {
    CUcontext popped = NULL;
    gn_driver.cuCtxPopCurrent(&popped);
}

gn_status gn_gpu_drain(gn_gpu *gpu) {
    if (!gpu->stream_busy) {
        return NULL;
    }
    gpu->stream_busy = false;
    gpu->queued_seconds = 0;
    return gn_check(gn_driver.cuStreamSynchronize(gpu->stream), "running a kernel");
}

gn_status gn_cuda_finish_work(gn_call *call) {
    gn_gpu *gpu = &gpus[call->device];
    gn_status status = gn_gpu_drain(gpu);
    status = status ? status : gn_check_cancelled(call->token); // stopped kernels leave no result
    return !status && gpu->flags->found_only_nan ? gn_only_nan_failure() : status;
}

gn_status gn_cuda_move_bytes(gn_call *call, char *to, const char *from, int64_t bytes,
                             bool is_upload) {
    gn_gpu *gpu = &gpus[call->device];
    gpu->stream_busy = true;
    const CUresult code =
        is_upload ? gn_driver.cuMemcpyHtoDAsync((CUdeviceptr)to, from, bytes, gpu->stream)
                  : gn_driver.cuMemcpyDtoHAsync(to, (CUdeviceptr)from, bytes, gpu->stream);
    return gn_first_failure(gn_check(code, "copying an array"), gn_gpu_drain(gpu));
}

// Waits for the call's turn on the GPU, unless it is stopped first.
static gn_status take_turn(gn_gpu *gpu, const gn_cancel_token *token) {
    if (!token) {
        pthread_mutex_lock(&gpu->lock);
        return NULL;
    }
    while (!gn_is_cancelled(token)) {
        const struct timespec deadline = gn_deadline(stop_check_seconds);
        if (pthread_mutex_timedlock(&gpu->lock, &deadline) == 0) {
            return NULL;
        }
    }
    return gn_check_cancelled(token);
}

static gn_status run_alone(gn_gpu *gpu, gn_call *call, gn_runner runner, const gn_plan *plan,
                           const void *arguments) {
    gpu->call = call;
    gpu->flags->stop = 0;
    gpu->flags->found_only_nan = 0;
    gpu->workspace_ration = INT64_MAX;
    gpu->refused_bytes = 0;
    gpu->maps_run = 0;
    gn_mirror_cancel(call->token, &gpu->flags->stop);
    gn_status status = gn_driver_check_alive(); // the call before may have faulted
    status = status ? status : gn_timeline_begin(gpu);
    if (!status && gpu->queued_seconds > most_seconds_ahead) {
        status = gn_gpu_drain(gpu);
    }
    status = status ? status : runner(call, plan, arguments);
    gpu->queued_seconds += call->leaves_running ? call->expected_seconds : 0;
    if (status || !call->leaves_running || gn_has_too_many_kernels(gpu)) {
        status = gn_first_failure(status, gn_gpu_drain(gpu));
    }
    status = gn_first_failure(status, gn_timeline_end(gpu));
    gn_mirror_cancel(call->token, NULL);
    gn_kernels_trim(gpu);
    gpu->call = NULL;
    return status ? status : gn_check_cancelled(call->token); // kernels that stop leave no result
}

gn_status gn_cuda_run(gn_call *call, gn_runner runner, const gn_plan *plan, const void *arguments) {
    gn_gpu *gpu = &gpus[call->device];
    gn_status status = gn_gpu_enter(gpu);
    if (status) {
        return status;
    }
    gpu->long_calls += call->token != NULL;
    status = take_turn(gpu, call->token);
    if (!status) {
        status = run_alone(gpu, call, runner, plan, arguments);
        pthread_mutex_unlock(&gpu->lock);
    }
    gpu->long_calls -= call->token != NULL;
    gn_gpu_leave();
    return status;
}

bool gn_cuda_is_taken(int device) {
    return gpus[device].long_calls > 0;
}

void gn_cuda_quiesce(void) {
    gn_cuda_end_head_start();
    for (int i = 0; i < gpu_count; i++) {
        gn_status status = gn_gpu_check_alive(&gpus[i]);
        if (!status && gpus[i].ready) {
            gpus[i].flags->stop = 1;
            const struct timespec deadline = gn_deadline(exit_wait_seconds);
            pthread_mutex_timedlock(&gpus[i].lock, &deadline);
        }
        gn_status_free(status);
    }
    gn_compiler_quiesce();
}
