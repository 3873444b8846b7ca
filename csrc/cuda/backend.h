// The GPU back end, as the bindings see it. Any thread may call any of these.
#pragma once

#include "core/call.h"
#include "core/formula.h"
#include "core/place.h"

typedef struct {
    char name[256];
    int major;
    int minor;
    int64_t memory;
    double memory_rate;   // bytes a second, from the memory's clock and width
    int shared_per_block; // the most bytes, for a kernel that opts in
    gn_gpu_figures figures;
} gn_gpu_info;

// Opens the driver, once. Fails with GN_ERROR_NO_DEVICE unless there is a GPU.
gn_status gn_cuda_start(void);
// As 1000 * major + 10 * minor, or 0 if there is no driver. Valid after gn_cuda_start.
int gn_cuda_driver_version(void);
// Valid after gn_cuda_start succeeded.
int gn_cuda_gpu_count(void);
const gn_gpu_info *gn_cuda_gpu_info(int device);

// What compiling needs, as the Python layer found it. The strings must outlive the process's calls.
typedef struct {
    const char *nvrtc_path;      // NULL if it was not found
    const char *cache_directory; // NULL if it cannot be used
    int header_count;
    const char *const *header_names;
    const char *const *header_texts;
    char *const *server_command; // that starts a compile server, ending in NULL; or NULL
} gn_toolkit;

// Call it once, before gn_cuda_check_usable.
void gn_cuda_use_toolkit(const gn_toolkit *given);
// In the driver's format, or 0 if NVRTC is not loaded.
int gn_cuda_nvrtc_version(void);
// Says what keeps this GPU from running kernels, and how to fix that.
gn_status gn_cuda_check_usable(int device);
// A usable GPU may still refuse this process, which only making its context shows. That is slow.
gn_status gn_cuda_start_gpu(int device);
bool gn_cuda_is_started(int device);
// The same without keeping the context, which would lock others out of an exclusive GPU.
gn_status gn_cuda_probe_gpu(int device);

// Whether there is a driver, which is quick to find out.
bool gn_cuda_has_driver(void);
// Starts CUDA and that GPU in the background. Call it once.
void gn_cuda_begin_head_start(int device, int threads);
bool gn_cuda_has_had_head_start(void);
// Waits for the step that is under way, and lets no other begin. A fork or the exit must not come
// in the middle of one.
void gn_cuda_end_head_start(void);

gn_status gn_cuda_allocate(int device, int64_t bytes, char **address);
// The same without calling the driver, so it never waits. NULL unless a block of that size was
// freed a moment ago.
char *gn_cuda_allocate_at_once(int device, int64_t bytes);
void gn_cuda_free(int device, char *address, int64_t bytes);
// Hands cached device and pinned memory back. It does not start CUDA.
gn_status gn_cuda_release_caches(void);

// These wait: for another library's stream, for our own allocations, or for all work on the GPU.
gn_status gn_cuda_wait_for_stream(int device, void *stream);
gn_status gn_cuda_wait_for_allocations(int device);
gn_status gn_cuda_wait_for_all(int device);
// Finds the GPU that holds an address.
gn_status gn_cuda_locate(const void *address, int *device);

// The GPU's figures with the link's rate, which is slow to find out the first time.
gn_gpu_figures gn_cuda_figures_with_link(int device);
// Measures the bytes a second that the link carries from and to pinned memory.
gn_status gn_cuda_measure_link(int device, double *up, double *down);

// For another library's work, which is ordered with ours if it goes on this stream. Afterwards it
// must be noted, so that transfers wait for it.
void *gn_cuda_stream(int device);
void gn_cuda_note_queued_work(int device);
// Makes the GPU current on this thread, for a library, and then what was current before.
gn_status gn_cuda_push_context(int device);
void gn_cuda_pop_context(void);

// Runs one of the runners below on call->device, and waits for it unless call->leaves_running. A
// GPU runs one call at a time.
gn_status gn_cuda_run(gn_call *call, gn_runner runner, const gn_plan *plan, const void *arguments);

// Those that take a call, from here on, are for use within gn_cuda_run.

// Unless it is `required`, a temporary that does not fit gets NULL and no failure. Release the
// newest first.
gn_status gn_cuda_take_temporary(gn_call *call, int64_t bytes, bool required, char **address);
void gn_cuda_release_temporary(gn_call *call, int64_t bytes, char *address);
// What more temporaries may take, so that the commands are left enough.
int64_t gn_cuda_spare_bytes(const gn_call *call);
// One of a few words of pinned memory, which kernels can write and the host can read; or NULL.
char *gn_cuda_mailbox(gn_call *call, int number);
// Every byte of such a word is this until a kernel writes it, if the host is to watch for that.
enum {
    GN_UNWRITTEN = 0xa5
};
// Waits for the kernels so far, and fails if one of them searched a slice that was all NaN.
gn_status gn_cuda_finish_work(gn_call *call);
// A plain copy, which needs no workspace. It is done when this returns.
gn_status gn_cuda_move_bytes(gn_call *call, char *to, const char *from, int64_t bytes,
                             bool is_upload);
// Rehearses the call, and begins to compile the kernels that it lacks. Returns how many have been
// begun and not yet loaded.
int gn_cuda_foresee(gn_call *call);
// Does what the runner would: from `*kept` if that still holds, and else by recording it anew.
// `scalars` are the parameters of the runner's map, which may change from run to run.
struct gn_replay;
gn_status gn_cuda_replay(gn_call *call, struct gn_replay **kept, gn_runner runner,
                         const gn_plan *plan, const void *arguments, const gn_bits *scalars);
void gn_cuda_free_replay(struct gn_replay *replay);

// Work that is nothing but launches, which are the same whenever the key is.
typedef struct {
    const int64_t *key;
    int key_words;
    gn_status (*launch_all)(void *context);
    void *context;
} gn_graph_job;

// Does the work, from one of `*graphs` if it can.
struct gn_graphs;
gn_status gn_cuda_run_graph(gn_call *call, struct gn_graphs **graphs, const gn_graph_job *job);
void gn_cuda_free_graphs(struct gn_graphs *all);

// Whether a call would have to wait for a long one.
bool gn_cuda_is_taken(int device);
// For the process's exit: waits for calls and compilations to end, and lets no more begin. The
// driver and NVRTC would otherwise be torn down under them.
void gn_cuda_quiesce(void);

gn_status gn_cuda_reduce(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_matvec(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_polyval(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_arange(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_formula(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_scan(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_scatter(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_sparse(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_draw(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_cubature(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_integrate(gn_call *call, const gn_plan *plan, const void *arguments);
gn_status gn_cuda_copy(gn_call *call, const gn_plan *plan, const void *arguments);
// All operands must be on the GPU.
gn_status gn_cuda_boxes(gn_call *call, const gn_boxes_job *job);
