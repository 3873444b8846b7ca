// The CUDA driver, opened at run time so that one build imports on any machine.
#pragma once

#include "core/status.h"

#include <cuda.h>
#include <stdbool.h>

// The oldest driver that works. Symbols are requested at this version, which fixes their ABI.
enum {
    GN_CUDA_VERSION = 12040
};

#define GN_DRIVER_FUNCTIONS(X)                                                                     \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxSynchronize)                                                                            \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetPCIBusId)                                                                         \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDeviceTotalMem)                                                                            \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventElapsedTime)                                                                          \
    X(cuEventRecord)                                                                               \
    X(cuEventSynchronize)                                                                          \
    X(cuFuncGetAttribute)                                                                          \
    X(cuFuncGetName)                                                                               \
    X(cuFuncGetParamInfo)                                                                          \
    X(cuFuncSetAttribute)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuGetErrorString)                                                                            \
    X(cuGraphAddKernelNode)                                                                        \
    X(cuGraphCreate)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphLaunch)                                                                               \
    X(cuInit)                                                                                      \
    X(cuLaunchCooperativeKernel)                                                                   \
    X(cuLaunchKernel)                                                                              \
    X(cuMemAllocFromPoolAsync)                                                                     \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemFreeHost)                                                                               \
    X(cuMemGetInfo)                                                                                \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemPoolCreate)                                                                             \
    X(cuMemPoolSetAttribute)                                                                       \
    X(cuMemPoolTrimTo)                                                                             \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuMemcpyDtoHAsync)                                                                           \
    X(cuMemsetD8Async)                                                                             \
    X(cuMemcpyHtoDAsync)                                                                           \
    X(cuModuleEnumerateFunctions)                                                                  \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleGetFunctionCount)                                                                    \
    X(cuModuleGetGlobal)                                                                           \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleLoadDataEx)                                                                          \
    X(cuModuleUnload)                                                                              \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                                                 \
    X(cuPointerGetAttribute)                                                                       \
    X(cuStreamCreate)                                                                              \
    X(cuStreamSynchronize)

typedef struct {
#define GN_DECLARE_FUNCTION(name) __typeof__(name) *(name);
    GN_DRIVER_FUNCTIONS(GN_DECLARE_FUNCTION)
#undef GN_DECLARE_FUNCTION
    // CUDA 12's header gives the plain name to an older function than the driver then does.
    __typeof__(&cuGraphAddDependencies_v2) add_dependencies;
} gn_driver_functions;

extern gn_driver_functions gn_driver;

// Loads and initialises the driver. Call it once. `version` is set even if that fails later.
gn_status gn_driver_open(int *version);
// NULL if there is none. This does not start it.
void *gn_driver_library(void);

// Success, or an error that says what the back end was `doing`.
gn_status gn_check(CUresult code, const char *doing);

// The same for a user's kernel. After a fault that sticks, every later error names it too.
gn_status gn_check_kernel(CUresult code, const char *name);

// Another library has reset a context that we use, and so freed our memory and kernels.
void gn_driver_note_reset(void);

// Fails once no driver call can work: after a fault that sticks or a reset, or in a forked child.
gn_status gn_driver_check_alive(void);
bool gn_driver_is_alive(void);
