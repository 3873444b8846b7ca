// Modules and launches. An image that is a shared library of the host's holds emulated kernels.
#include "stand_in.h"

#include "emulation/scheduler.h"

#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_PARAMETERS = 256,
    MOST_SHARED_BYTES = 48 << 10, // for a kernel that has not opted in to more
};

static char idle; // every module and function that is not emulated

// dlopen takes only a path. It knows libraries by that, so no two may share one.
static void *open_library(const Elf64_Ehdr *image) {
    static atomic_long opened;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, P_tmpdir "/gpunum-%ld-XXXXXX", ++opened);
    const int file = mkstemp(path);
    if (file < 0) {
        return NULL;
    }
    const size_t bytes = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    const bool written = write(file, image, bytes) == (ssize_t)bytes;
    close(file);
    void *library = written ? dlopen(path, RTLD_NOW) : NULL;
    unlink(path);
    return library;
}

static CUresult load_module(void **module, const Elf64_Ehdr *image) {
    const CUresult code = outcome();
    if (code) {
        return code;
    }
    const bool emulated = memcmp(image, ELFMAG, SELFMAG) == 0 && image->e_machine != EM_CUDA;
    *module = emulated ? open_library(image) : &idle;
    stand_in.modules += *module != NULL;
    return *module ? CUDA_SUCCESS : failure(dlerror());
}

// Queued launches are not waited for, so one that outlives its module crashes.
static CUresult unload_module(void *module) {
    if (module != &idle) {
        dlclose(module);
    }
    stand_in.modules--;
    return outcome();
}

static CUresult get_function(void **function, void *module, const char *name) {
    char symbol[PATH_MAX];
    (void)snprintf(symbol, sizeof symbol, "gn_emulated_%s", name);
    *function = module == &idle ? &idle : dlsym(module, symbol);
    return *function ? outcome() : CUDA_ERROR_NOT_FOUND;
}

static CUresult get_function_attribute(int *value, CUfunction_attribute attribute) {
    *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? GN_MOST_THREADS : 0;
    return outcome();
}

// Every user's kernel takes one pointer.
static CUresult get_parameter(void *function, size_t index, size_t *offset, size_t *size) {
    (void)function;
    *offset = 0;
    *size = sizeof(void *);
    const CUresult code = outcome();
    return code || index == 0 ? code : CUDA_ERROR_INVALID_VALUE;
}

typedef struct {
    gn_emulated_launch launch;
    void *argument[MOST_PARAMETERS];
    uint64_t copies[];
} queued_launch;

static CUresult run_launch(void *argument) {
    char complaint[GN_COMPLAINT_BYTES];
    return gn_emulate(&((queued_launch *)argument)->launch, complaint) ? CUDA_SUCCESS
                                                                       : failure(complaint);
}

// STAND_IN_ORDER is "forward", "reverse" or a seed.
static void choose_order(gn_emulated_launch *launch) {
    const char *order = getenv("STAND_IN_ORDER");
    launch->order = GN_RANDOM;
    launch->seed = (uint64_t)setting("STAND_IN_ORDER", 0);
    if (order && strcmp(order, "forward") == 0) {
        launch->order = GN_FORWARD;
    } else if (order && strcmp(order, "reverse") == 0) {
        launch->order = GN_REVERSE;
    }
}

static size_t words_for(size_t bytes) {
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

static bool is_within_limits(const gn_emulated_launch *launch) {
    const gn_xyz grid = launch->grid_size;
    const gn_xyz block = launch->block_size;
    const uint64_t threads = (uint64_t)block.x * block.y * block.z;
    return grid.x - 1 < INT_MAX && grid.y - 1 < USHRT_MAX && grid.z - 1 < USHRT_MAX &&
           threads - 1 < GN_MOST_THREADS && launch->shared_bytes <= MOST_SHARED_BYTES;
}

static CUresult queue_launch(gn_emulated_launch launch, CUstream stream) {
    const gn_emulated_kernel *kernel = launch.kernel;
    size_t words = 0;
    for (int i = 0; i < kernel->parameters; i++) {
        words += words_for(kernel->parameter_bytes[i]);
    }
    const size_t most_bytes = setting("STAND_IN_ARCHITECTURE", 90) < 70 ? 4096 : 32764;
    if (words * sizeof(uint64_t) > most_bytes || kernel->parameters > MOST_PARAMETERS) {
        return failure("the kernel's parameters are too large for this GPU");
    }
    if (!is_within_limits(&launch)) {
        return failure("the grid, the block or its shared memory is empty or too large");
    }
    queued_launch *queued = malloc(sizeof *queued + words * sizeof(uint64_t));
    uint64_t *next = queued->copies;
    for (int i = 0; i < kernel->parameters; i++) {
        queued->argument[i] = memcpy(next, launch.arguments[i], kernel->parameter_bytes[i]);
        next += words_for(kernel->parameter_bytes[i]);
    }
    queued->launch = launch;
    queued->launch.arguments = queued->argument;
    choose_order(&queued->launch);
    enqueue(stream, run_launch, queued);
    return CUDA_SUCCESS;
}

static CUresult launch_kernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                              unsigned block_x, unsigned block_y, unsigned block_z,
                              unsigned shared_bytes, CUstream stream, void **arguments) {
    const CUresult code = outcome();
    stand_in.launches++;
    if (code) {
        return code;
    }
    if (function == &idle) {
        answer_with_zeros();
        return CUDA_SUCCESS;
    }
    return queue_launch((gn_emulated_launch){.kernel = function,
                                             .arguments = arguments,
                                             .grid_size = {grid_x, grid_y, grid_z},
                                             .block_size = {block_x, block_y, block_z},
                                             .shared_bytes = shared_bytes},
                        stream);
}

// A graph is a chain of launches, with copies of their arguments. It and what is made of it share
// this.
typedef struct node {
    CUDA_KERNEL_NODE_PARAMS launch;
    struct node *next;
    void *argument[MOST_PARAMETERS];
    uint64_t copies[];
} node;

typedef struct {
    int references;
    int loose_nodes; // that no edge leads to
    node *first;
    node *last;
} graph;

static CUresult create_graph(graph **made) {
    const CUresult code = outcome();
    if (!code) {
        *made = calloc(1, sizeof **made);
        (*made)->references = 1;
    }
    return code;
}

static CUresult add_node(node **added, graph *chain, node *const *before, size_t count,
                         const CUDA_KERNEL_NODE_PARAMS *launch) {
    const CUresult code = outcome();
    if (code || before || count) {
        return code ? code : failure("the stand-in takes a graph's edges only one by one");
    }
    const gn_emulated_kernel *kernel = (void *)launch->func;
    const int parameters = (void *)kernel == &idle ? 0 : kernel->parameters;
    size_t words = 0;
    for (int i = 0; i < parameters; i++) {
        words += words_for(kernel->parameter_bytes[i]);
    }
    *added = calloc(1, sizeof(node) + words * sizeof(uint64_t));
    (*added)->launch = *launch;
    uint64_t *next = (*added)->copies;
    for (int i = 0; i < parameters; i++) {
        (*added)->argument[i] = memcpy(next, launch->kernelParams[i], kernel->parameter_bytes[i]);
        next += words_for(kernel->parameter_bytes[i]);
    }
    *(chain->last ? &chain->last->next : &chain->first) = *added;
    chain->last = *added;
    chain->loose_nodes++;
    return CUDA_SUCCESS;
}

static CUresult add_edge(graph *chain, node *const *from, node *const *to,
                         const CUgraphEdgeData *how) {
    stand_in.early_starts += how && how->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    chain->loose_nodes -= (*from)->next == *to;
    return outcome();
}

static CUresult instantiate(graph **made, graph *chain) {
    const CUresult code = outcome();
    chain->references += !code;
    *made = chain;
    return code;
}

static CUresult destroy_graph(graph *chain) {
    if (--chain->references == 0) {
        for (node *each = chain->first; each;) {
            node *next = each->next;
            free(each);
            each = next;
        }
        free(chain);
    }
    return outcome();
}

static CUresult launch_graph(const graph *chain, CUstream stream) {
    CUresult code = chain->loose_nodes == 1 ? outcome() : failure("a graph is not a chain");
    stand_in.graph_launches++;
    for (node *each = chain->first; !code && each; each = each->next) {
        const CUDA_KERNEL_NODE_PARAMS *how = &each->launch;
        code = launch_kernel(how->func, how->gridDimX, 1, 1, how->blockDimX, 1, 1,
                             how->sharedMemBytes, stream, each->argument);
    }
    return code;
}

const entry_point module_functions[] = {
    {"cuGraphCreate", (void *)create_graph},
    {"cuGraphAddKernelNode", (void *)add_node},
    {"cuGraphAddDependencies", (void *)add_edge},
    {"cuGraphInstantiateWithFlags", (void *)instantiate},
    {"cuGraphDestroy", (void *)destroy_graph},
    {"cuGraphExecDestroy", (void *)destroy_graph},
    {"cuGraphLaunch", (void *)launch_graph},
    {"cuModuleLoadData", (void *)load_module},
    {"cuModuleLoadDataEx", (void *)load_module},
    {"cuModuleUnload", (void *)unload_module},
    {"cuModuleGetFunction", (void *)get_function},
    {"cuFuncGetAttribute", (void *)get_function_attribute},
    {"cuFuncGetParamInfo", (void *)get_parameter},
    {"cuLaunchKernel", (void *)launch_kernel},
    {NULL, NULL},
};
