#include "cuda/graph.h"

#include <stdlib.h>

enum {
    KEPT = 6, // buffers that swap give a loop a few sets of addresses
    REMEMBERED = 12,
    FEWEST_LAUNCHES = 3,
    // Building a graph costs as much as some tens of launches of it save.
    LAUNCHES_PER_BUILD = 32,
};

typedef struct {
    CUgraphExec launchable;
    int64_t *key;
    int64_t epoch;
    int64_t max_blocks;
} kept_graph;

typedef struct gn_graphs {
    uint64_t seen[REMEMBERED]; // hashes of the latest keys
    kept_graph graph[KEPT];
    int64_t runs;
    int64_t builds;
    int64_t launches;
} gn_graphs;

typedef struct gn_graph_builder {
    CUgraph graph;
    CUgraphNode last;
    int nodes;
} gn_graph_builder;

// A kernel that waits for the one before it by itself may start early, which hides its start-up.
static CUresult add_node(gn_graph_builder *builder, const CUDA_KERNEL_NODE_PARAMS *node,
                         bool waits_itself) {
    static const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                          .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    CUgraphNode before = builder->last;
    const CUresult code =
        gn_driver.cuGraphAddKernelNode(&builder->last, builder->graph, NULL, 0, node);
    return code || builder->nodes++ == 0
               ? code
               : gn_driver.add_dependencies(builder->graph, &before, &builder->last,
                                            waits_itself ? &early : NULL, 1);
}

CUresult gn_start_kernel(gn_gpu *gpu, const gn_kernel *kernel, unsigned blocks, int shared_bytes,
                         CUstream stream, const void **parameters) {
    gn_graph_builder *builder = gpu->building;
    if (builder) {
        const CUDA_KERNEL_NODE_PARAMS node = {.func = kernel->function,
                                              .gridDimX = blocks,
                                              .gridDimY = 1,
                                              .gridDimZ = 1,
                                              .blockDimX = GN_BLOCK,
                                              .blockDimY = 1,
                                              .blockDimZ = 1,
                                              .sharedMemBytes = (unsigned)shared_bytes,
                                              .kernelParams = (void **)parameters};
        gpu->building = add_node(builder, &node, kernel->spec.starts_early) ? NULL : builder;
    }
    gpu->call->launches++;
    return gn_driver.cuLaunchKernel(kernel->function, blocks, 1, 1, GN_BLOCK, 1, 1, shared_bytes,
                                    stream, (void **)parameters, NULL);
}

// The driver lets a graph that is running finish first.
static void forget(kept_graph *kept) {
    if (kept->launchable && gn_driver_is_alive()) {
        gn_driver.cuGraphExecDestroy(kept->launchable);
    }
    free(kept->key);
    *kept = (kept_graph){.key = NULL};
}

void gn_cuda_free_graphs(gn_graphs *all) {
    for (int i = 0; all && i < KEPT; i++) {
        forget(&all->graph[i]);
    }
    free(all);
}

static bool was_seen(gn_graphs *all, const gn_graph_job *job) {
    uint64_t hash = 1;
    for (int i = 0; i < job->key_words; i++) {
        hash = (hash ^ (uint64_t)job->key[i] ^ hash >> 29) * 0x9E3779B97F4A7C15;
    }
    bool found = false;
    for (int i = 0; i < REMEMBERED; i++) {
        found |= all->seen[i] == hash;
    }
    all->seen[all->runs++ % REMEMBERED] = hash;
    return found;
}

// The kernels are launched as well, so a graph that cannot be built is merely not kept.
static gn_status run_and_build(gn_gpu *gpu, kept_graph *kept, const gn_graph_job *job) {
    const size_t bytes = (size_t)job->key_words * sizeof *job->key;
    forget(kept);
    gn_graph_builder builder = {NULL, NULL, 0};
    const bool began = gn_driver.cuGraphCreate(&builder.graph, 0) == CUDA_SUCCESS;
    gpu->building = began ? &builder : NULL;
    gn_status status = job->launch_all(job->context);
    kept->key = !status && gpu->building && builder.nodes >= FEWEST_LAUNCHES ? malloc(bytes) : NULL;
    gpu->building = NULL;
    if (kept->key) {
        memcpy(kept->key, job->key, bytes);
        kept->epoch = gpu->epoch;
        kept->max_blocks = gpu->call->options.max_blocks;
        if (gn_driver.cuGraphInstantiateWithFlags(&kept->launchable, builder.graph, 0)) {
            kept->launchable = NULL;
        }
    }
    if (began) {
        gn_driver.cuGraphDestroy(builder.graph);
    }
    return status;
}

gn_status gn_cuda_run_graph(gn_call *call, gn_graphs **graphs, const gn_graph_job *job) {
    gn_gpu *gpu = gn_gpu_at(call->device);
    gn_graphs *all = *graphs = *graphs ? *graphs : calloc(1, sizeof *all);
    if (!all || call->token || call->profiling || call->options.memory_limit) {
        return job->launch_all(job->context);
    }
    for (const kept_graph *kept = all->graph; kept < all->graph + KEPT; kept++) {
        if (kept->launchable && kept->epoch == gpu->epoch &&
            kept->max_blocks == call->options.max_blocks &&
            memcmp(kept->key, job->key, (size_t)job->key_words * sizeof *job->key) == 0) {
            all->launches++;
            gpu->stream_busy = true;
            return gn_check(gn_driver.cuGraphLaunch(kept->launchable, gpu->stream),
                            "launching a graph");
        }
    }
    const bool pays = all->builds < KEPT + (all->launches + all->runs / KEPT) / LAUNCHES_PER_BUILD;
    return was_seen(all, job) && pays ? run_and_build(gpu, &all->graph[all->builds++ % KEPT], job)
                                      : job->launch_all(job->context);
}
