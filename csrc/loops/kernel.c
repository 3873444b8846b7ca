#include "loops/kernel.h"

#include "cuda/backend.h"
#include "loops/outlook.h"
#include "python/device_array.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/options.h"
#include "python/placement.h"
#include "python/run.h"
#include "session/estimate.h"
#include "python/interrupts.h"

enum {
    LEAST_ARENA = 1 << 20,
    FIRST_ARENA = 1 << 28, // at most
    ARENA_SHARE = 4,       // of the GPU's memory, and of memory_limit
    ARRAYS_IN_ARENA = 8,
    WAVES = 4, // of independent rounds, at least, so that few threads idle at a batch's end
    MOST_GROWTH = 64,
};

// Ctrl-C takes back the batch that is under way.
static const double batch_seconds = 0.1;

static gn_status run_job(gn_call *call, void *job) {
    return gn_cuda_run(call, gn_cuda_loop, NULL, job);
}

static bool launch(const gnlp_places *places, const gn_call *placed, gn_loop_job *job) {
    gntr_trace *trace = places->border.trace;
    gn_call call;
    PyObject *recorder = NULL;
    const char *name = PyUnicode_AsUTF8(trace->record.name);
    if (!name || !gnpy_call_begin(&call, &recorder)) {
        return false;
    }
    call.device = placed->device;
    call.optional_gpu = placed->optional_gpu;
    call.reason = places->variant->kernel.is_divided
                      ? "a compiled loop, with its rounds side by side"
                      : "a compiled loop, with its rounds in turn";
    call.options.progress = false; // the call has one bar
    // As with an adaptive integral, a round can take any time.
    const gnpy_work work = {name,
                            &(gn_cost){.serial_steps = 1},
                            .subdivisions = 1,
                            .is_brief =
                                places->variant->kernel.is_brief && !gn_cuda_is_taken(call.device),
                            .function = run_job,
                            .context = job};
    const double started = gn_clock(&call);
    trace->session.is_handing = true;
    const bool ok =
        gnpy_run(&call, &work) && gnpy_call_record(&call, recorder, "a compiled loop", started, 0);
    trace->session.is_handing = false;
    Py_XDECREF(recorder);
    PyObject *bar = trace->session.bar;
    return ok && (!bar || gnpy_went_well(PyObject_CallMethod(bar, "advance", NULL)));
}

static bool take_arena(gnlp_residents *residents, int64_t bytes) {
    gn_view view = {.dtype = GN_UINT8, .rank = 1, .shape = {bytes}, .stride = {1}};
    Py_CLEAR(residents->arena);
    residents->arena = gnpy_device_array_on_gpu(&view, residents->device);
    return residents->arena != NULL;
}

// It is tried again if it lacked a larger arena, or a thread that watches for Ctrl-C.
static bool run_batch(gnlp_places *places, gnlp_residents *residents, gnlp_launching *how,
                      gn_loop_job *job) {
    gnlp_kernel *kernel = &places->variant->kernel;
    const int64_t limit = how->call.options.memory_limit;
    const int64_t most =
        gn_min(limit ? limit : INT64_MAX, gn_cuda_gpu_info(residents->device)->memory) /
        ARENA_SHARE;
    const int64_t usual =
        places->largest * (long)sizeof(double) * ARRAYS_IN_ARENA * places->variant->has_array_steps;
    int64_t bytes = kernel->arena_bytes ? 2 * kernel->arena_bytes : gn_min(usual, FIRST_ARENA);
    for (;;) {
        bytes = gn_min(gn_max(bytes, LEAST_ARENA), most);
        if (!take_arena(residents, bytes)) {
            return false;
        }
        job->batch.arena = ((gnpy_device_array *)residents->arena)->view.data;
        job->batch.arena_units = bytes / GN_ARENA_UNIT;
        if (!launch(places, &how->call, job)) {
            return false;
        }
        const int64_t wanted = (int64_t)job->outcome->used * GN_ARENA_UNIT;
        const bool was_cut_short = kernel->is_brief && job->outcome->has_polled;
        const bool can_grow = wanted > bytes && bytes < most;
        kernel->is_brief = !job->outcome->has_polled;
        if (job->outcome->ending < GN_REFUSED || !(was_cut_short || can_grow)) {
            kernel->arena_bytes = wanted + 1;
            return true;
        }
        bytes = can_grow ? gn_max(4 * bytes, 2 * wanted) : bytes;
    }
}

static bool count_batch(gnlp_places *places, const gnlp_residents *residents,
                        const gn_loop_job *job, gnlp_run *run) {
    for (int i = 0; i < places->variant->places; i++) {
        const gnlp_place *place = &places->variant->place[i];
        if (place->is_written) {
            memcpy(places->words + place->first_word, job->outcome->words + place->first_word,
                   place->type.words * sizeof(long));
        }
    }
    const gnpy_exception raised = gnpy_set_aside();
    const bool ok = gnlp_note_writes(residents) &&
                    gnlp_append_items(places, job->appended, job->outcome->appended) &&
                    gnlp_write_places(places);
    run->round = job->outcome->round;
    run->result = Py_XNewRef(places->result);
    places->variant->kernel.widest = gn_max(job->outcome->widest, 1);
    return gnpy_take_up(raised) && ok;
}

// Returns the round at which it ended, which `run` gets only if the batch counts.
static int64_t take_batch(gnlp_places *places, gnlp_residents *residents, gnlp_launching *how,
                          gnlp_run *run, int64_t stop) {
    const gnlp_variant *variant = places->variant;
    gn_batch_outcome outcome = {.ending = GN_REFUSED};
    gn_loop_job job = {.type = variant->kernel.type,
                       .definition = variant->kernel.definition,
                       .threads = how->threads,
                       .is_divided = variant->kernel.is_divided,
                       .round_threads = how->round_threads,
                       .batch = {.round = run->round, .stop = stop},
                       .word_count = variant->words,
                       .words = places->words,
                       .written_count = residents->span_count,
                       .written = residents->spans,
                       .outcome = &outcome,
                       .appended =
                           PyMem_Malloc((variant->types ? GN_APPENDED_WORDS : 1) * sizeof(long))};
    if (job.appended ? run_batch(places, residents, how, &job) : PyErr_NoMemory() != NULL) {
        places->border.trace->session.queued_seconds = 0;
    }
    run->ending = outcome.ending;
    if (outcome.ending < GN_REFUSED && !count_batch(places, residents, &job, run)) {
        run->ending = GN_FINISHED; // with an exception, from which there is no way back
    }
    PyMem_Free(job.appended);
    return outcome.round;
}

// No one has watched a brief batch.
static bool hears_no_signal(const gnlp_places *places) {
    gntr_session *session = &places->border.trace->session;
    session->is_handing = true;
    const bool ok = gnpy_hear_signals();
    session->is_handing = false;
    return ok;
}

// A batch that fails has lost nothing, so the host can go on if the GPU is full or NVRTC refuses.
static void retreat_if_possible(gnlp_places *places, gnlp_launching *how, gnlp_run *run) {
    gntr_session *session = &places->border.trace->session;
    if (!PyErr_Occurred() || (run->ending != GN_PAUSED && run->ending < GN_REFUSED)) {
        return;
    }
    if (PyErr_ExceptionMatches(PyExc_MemoryError) ||
        (gnpy_did_not_compile() && !gnlp_is_forced(session))) {
        PyErr_Clear();
        places->variant->kernel.brief_runs = GNLP_MOST_BRIEF_RUNS;
    } else {
        session->has_left_gpu |= gnpy_fall_back(&how->call);
    }
    run->ending = GN_PAUSED;
}

// The size of a batch goes by the clock, since it changes no result. A loop that has refused a
// round will probably do so again after as many.
bool gnlp_run_kernels(gnlp_places *places, gnlp_residents *residents, gnlp_launching *how,
                      gnlp_run *run) {
    gnlp_kernel *kernel = &places->variant->kernel;
    const int64_t lanes = gn_cuda_gpu_info(how->call.device)->figures.multiprocessors * 1024L;
    const double fewest = kernel->is_divided ? 1 + WAVES * (double)lanes / how->round_threads : 1;
    const int64_t first = run->round;
    int64_t refused = INT64_MAX;
    double rounds = batch_seconds / how->round_seconds;
    int holds = true;
    run->ending = GN_PAUSED;
    while (holds > 0 && gnlp_take_residents(places, residents, how->call.device) > 0) {
        const int64_t round = run->round;
        const int64_t expected =
            first + kernel->period > round ? first + kernel->period : INT64_MAX;
        const int64_t stop =
            gn_min(gn_min(refused, expected), round + (int64_t)fmin(fmax(rounds, fewest), 1e15));
        const double started = gn_now();
        const int64_t reached = take_batch(places, residents, how, run, stop);
        gnlp_release_residents(places, residents);
        if (run->ending >= GN_REFUSED) {
            refused = kernel->is_divided ? round : reached;
            kernel->period = refused - first;
        } else if (run->ending == GN_PAUSED && stop != expected) {
            rounds = (double)(run->round - round) *
                     fmin(batch_seconds / (gn_now() - started), MOST_GROWTH);
        }
        if (PyErr_Occurred() || !hears_no_signal(places) ||
            (run->ending != GN_PAUSED && run->ending < GN_REFUSED)) {
            break;
        }
        run->ending = run->round >= refused ? GN_REFUSED : GN_PAUSED;
        holds = run->ending == GN_PAUSED ? gnlp_find_residents(places, residents) : false;
    }
    gnlp_release_residents(places, residents);
    retreat_if_possible(places, how, run);
    return !PyErr_Occurred();
}
