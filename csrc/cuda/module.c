#include "cuda/module.h"

#include "cuda/gpu.h"

#include <stdlib.h>

enum {
    LOG_BYTES = 8192
};

static gn_status explain_load(CUresult code, const gn_gpu_info *gpu, const char *title,
                              const char *architectures, const char *log) {
    gn_status failure = gn_check(code, "loading a module");
    const int architecture = 10 * gpu->major + gpu->minor;
    gn_status clearer = NULL;
    if (code == CUDA_ERROR_NO_BINARY_FOR_GPU) {
        clearer = gn_fail(GN_ERROR_CUDA,
                          "%s was built for the architecture %s, and %s is sm_%d. Build it with "
                          "-arch=sm_%d, or load its source.",
                          title, architectures, gpu->name, architecture, architecture);
    } else if (code == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
        clearer = gn_fail(GN_ERROR_CUDA,
                          "%s is PTX from a newer toolkit than this driver knows. Build it with "
                          "`nvcc -cubin -arch=sm_%d`, or load its source.",
                          title, architecture);
    } else if (code == CUDA_ERROR_INVALID_PTX) {
        clearer = gn_fail(GN_ERROR_COMPILE,
                          "%s, which is PTX for the architecture %s, did not compile for sm_%d\n%s",
                          title, architectures, architecture, log);
    } else if (failure && failure->kind == GN_ERROR_CUDA) {
        clearer = gn_fail(GN_ERROR_CUDA,
                          "the driver refused %s (%s). It may be damaged, or need linking: build "
                          "it again with `nvcc -cubin -arch=sm_%d`.\n%s",
                          title, failure->name, architecture, log);
    } else {
        return failure;
    }
    if (clearer->kind == GN_ERROR_COMPILE) {
        clearer->log = strdup(log);
    } else if (clearer->kind == GN_ERROR_CUDA) {
        clearer->code = failure->code;
        clearer->name = failure->name;
    }
    gn_status_free(failure);
    return clearer;
}

gn_status gn_module_load(gn_module *module, const char *image, const char *title,
                         const char *architectures) {
    gn_gpu *gpu = gn_gpu_at(module->device);
    gn_status status = gn_gpu_enter(gpu);
    if (status) {
        return status;
    }
    char log[LOG_BYTES] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes every option as a pointer
    void *values[] = {log, (void *)(sizeof log - 1)};
    const CUresult code =
        gn_driver.cuModuleLoadDataEx((CUmodule *)&module->handle, image, 2, options, values);
    gn_gpu_leave();
    return explain_load(code, &gpu->info, title, architectures, log);
}

// Failure means that the context is gone, and the module with it.
void gn_module_unload(const gn_module *module) {
    gn_status status = gn_gpu_enter(gn_gpu_at(module->device));
    if (!status) {
        gn_driver.cuModuleUnload(module->handle);
        gn_gpu_leave();
    }
    gn_status_free(status);
}

gn_status gn_module_list(const gn_module *module, void (*on_name)(void *context, const char *name),
                         void *context) {
    gn_status status = gn_gpu_enter(gn_gpu_at(module->device));
    if (status) {
        return status;
    }
    unsigned count = 0;
    CUresult code = gn_driver.cuModuleGetFunctionCount(&count, module->handle);
    CUfunction *functions = (CUfunction *)calloc(count + 1, sizeof(CUfunction));
    if (!code && functions && count > 0) {
        code = gn_driver.cuModuleEnumerateFunctions(functions, count, module->handle);
    }
    for (unsigned i = 0; !code && functions && i < count; i++) {
        const char *name = NULL;
        code = gn_driver.cuFuncGetName(&name, functions[i]);
        if (!code) {
            on_name(context, name);
        }
    }
    status = functions ? gn_check(code, "listing a module's kernels") : gn_out_of_host_memory();
    free((void *)functions);
    gn_gpu_leave();
    return status;
}

gn_status gn_module_variable(const gn_module *module, const char *name, char **address,
                             int64_t *bytes) {
    gn_status status = gn_gpu_enter(gn_gpu_at(module->device));
    if (status) {
        return status;
    }
    *address = NULL;
    const CUresult code =
        gn_driver.cuModuleGetGlobal((CUdeviceptr *)address, (size_t *)bytes, module->handle, name);
    gn_gpu_leave();
    return code == CUDA_ERROR_NOT_FOUND ? NULL : gn_check(code, "finding a variable");
}

static CUresult read_attributes(gn_function *function) {
    const struct {
        CUfunction_attribute attribute;
        int *value;
    } wanted[] = {
        {CU_FUNC_ATTRIBUTE_NUM_REGS, &function->registers},
        {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, &function->shared_bytes},
        {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, &function->local_bytes},
        {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &function->most_threads},
    };
    CUresult code = CUDA_SUCCESS;
    for (size_t i = 0; !code && i < sizeof wanted / sizeof *wanted; i++) {
        code = gn_driver.cuFuncGetAttribute(wanted[i].value, wanted[i].attribute, function->handle);
    }
    return code;
}

// The driver gives no count: it refuses the first index that is too high.
static gn_status read_parameters(gn_function *function) {
    for (;;) {
        size_t offset = 0;
        size_t bytes = 0;
        const size_t index = (size_t)function->parameters;
        const CUresult code =
            gn_driver.cuFuncGetParamInfo(function->handle, index, &offset, &bytes);
        if (code) {
            return code == CUDA_ERROR_INVALID_VALUE ? NULL : gn_check(code, "reading parameters");
        }
        int *grown = reallocarray(function->parameter_bytes, index + 1, sizeof *grown);
        if (!grown) {
            return gn_out_of_host_memory();
        }
        function->parameter_bytes = grown;
        function->parameter_bytes[function->parameters++] = (int)bytes;
    }
}

gn_status gn_function_find(const gn_module *module, const char *name, gn_function *function) {
    *function = (gn_function){.device = module->device};
    gn_gpu *gpu = gn_gpu_at(module->device);
    gn_status status = gn_gpu_enter(gpu);
    if (status) {
        return status;
    }
    CUresult code =
        gn_driver.cuModuleGetFunction((CUfunction *)&function->handle, module->handle, name);
    code = code ? code : read_attributes(function);
    // Opting in to all the shared memory there is costs nothing to a launch that takes less.
    if (!code) {
        code = gn_driver.cuFuncSetAttribute(function->handle,
                                            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                            gpu->info.shared_per_block - function->shared_bytes);
    }
    status = code ? gn_check(code, "loading a kernel") : read_parameters(function);
    gn_gpu_leave();
    return status;
}
