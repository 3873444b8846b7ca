#include "loops/offload.h"

#include "convert/steps.h"
#include "cuda/backend.h"
#include "loops/costs.h"
#include "loops/laps.h"
#include "python/devices.h"
#include "python/formula.h"
#include "python/hooks.h"
#include "python/options.h"
#include "session/launch.h"
#include "session/placing.h"
#include "session/rounds.h"
#include "python/interrupts.h"

enum {
    // Elements for each operation, from which Python keeps up with a GPU.
    LARGE_STEPS = 1 << 19,
    FEW_THREADS = 4, // that a loop is expected to use, until it has been translated
    BRIEF_RUN = 16,  // rounds
};

static const double least_saving = 5e-3; // seconds
static const double compile_seconds = 0.7;
static const double share_of_memory = 0.25;

// Those of the rounds so far count too, since only then can a first call repay a GPU.
static double past_rounds(const gnlp_entry *entry) {
    const bool is_first = !gnpy_will_come_again(&entry->trace->session.credit);
    return is_first ? (double)(entry->site->rounds + entry->round - entry->site->credited_rounds)
                    : 0;
}

// Whether a GPU could repay so many rounds; or -1. Sets its figures, and the CPU's threads.
static int could_gain(const gnlp_entry *entry, double rounds, gn_gpu_figures *gpu, int *threads) {
    gntr_session *session = &entry->trace->session;
    gn_call call;
    if (!gnpy_call_begin(&call, NULL) ||
        !gnpy_parse_device(session->device, &call.options.device)) {
        return -1;
    }
    *threads = call.options.cpu_threads;
    *gpu = gn_usual_gpu;
    const gnlp_load *load = &entry->site->load;
    const bool is_open = entry->trace->mode == GNTR_CALL && !session->symbols &&
                         !session->has_left_gpu && !session->is_interrupted &&
                         call.options.device != GN_CPU && session->resident_on != GN_CPU;
    // Tests that have every loop compiled say where.
    const bool is_free = gnpy_compiling_cost || session->is_for_gpu;
    const bool is_long =
        gnlp_core_seconds(load, rounds) > fmin(*threads, FEW_THREADS) * least_saving;
    if (!is_open || !is_free || !(gnlp_is_near_gpu(session) || is_long)) {
        return false;
    }
    int device = session->resident_on >= 0 ? session->resident_on : call.options.device;
    if (device == GN_AUTO) {
        const double most = gnlp_core_seconds(load, rounds + past_rounds(entry)) /
                            gnlp_threads_for_steps(entry, *threads);
        const char *name = PyUnicode_AsUTF8(entry->trace->record.name);
        const int could =
            name ? gnpy_could_repay(&session->credit, name, most, compile_seconds) : -1;
        if (could <= 0 || !gnpy_has_resolved_device()) {
            return could > 0 ? gnpy_may_have_gpu() : could;
        }
    }
    if (!(device >= 0 ? gnpy_resolve_device(&device) : gnpy_foresee_device(&device))) {
        return -1;
    }
    *gpu = device >= 0 ? gn_cuda_gpu_info(device)->figures : *gpu;
    return device >= 0;
}

bool gnlp_must_be_weighed(const gnlp_entry *entry, int64_t largest) {
    const gnlp_load *load = &entry->site->load;
    const double growth = gnlp_size_of(entry, largest) / fmax(load->size, 1);
    if (entry->python_rounds || growth <= GNLP_SIZE_MARGIN || entry->length < 0) {
        return false;
    }
    const bool must =
        could_gain(entry, growth * (double)entry->length, &(gn_gpu_figures){0}, &(int){0}) > 0;
    gnpy_ignore_failure();
    return must;
}

typedef enum {
    FAILED = -1,
    STAYS, // on the host
    GOES,
    DOES_NOT_HOLD
} attempt;

static attempt choose_device(gnlp_entry *entry, double saved, double bytes, gn_call *call) {
    gntr_session *session = &entry->trace->session;
    const bool is_worth = saved > (gnlp_is_near_gpu(session) ? 0 : least_saving);
    if (!is_worth && !gnlp_is_forced(session)) {
        return STAYS;
    }
    session->seen.library_seconds += fmax(saved, 0);
    session->seen.serial_steps = 1;
    session->seen.longest_compile_seconds = compile_seconds;
    if (!gntr_choose_device(entry->trace, 0, call)) {
        return FAILED;
    }
    const int64_t limit = call->options.memory_limit ? call->options.memory_limit : INT64_MAX;
    const bool goes =
        call->device != GN_CPU &&
        bytes <= share_of_memory * (double)gn_min(limit, gn_cuda_gpu_info(call->device)->memory);
    session->seen.library_seconds -= goes ? 0 : fmax(saved, 0);
    return goes ? GOES : STAYS;
}

// Under "auto" a long kernel has an account of its own, as a library has. Or -1.
static int repays_length(gnlp_entry *entry, const gnlp_kernel *kernel, double saved) {
    gntr_trace *trace = entry->trace;
    const int is_auto = kernel->extra_seconds > compile_seconds ? gntr_is_auto(trace) : false;
    if (is_auto <= 0) {
        return is_auto ? -1 : true;
    }
    const double gain = fmax(saved / gnlp_entries_to_come(entry) - entry->entered, 0);
    const char *name = PyUnicode_AsUTF8(trace->record.name);
    PyObject *owner = name ? PyUnicode_FromString(kernel->type) : NULL;
    const int is_repaid = owner ? gnpy_repays_library(&trace->session.credit, name, owner, gain,
                                                      kernel->extra_seconds)
                                : -1;
    entry->entered += gain;
    Py_XDECREF(owner);
    return is_repaid;
}

// A kernel whose places have been found, and what is left for it to do.
typedef struct {
    gnlp_entry *entry;
    gnlp_places places;
    gnlp_residents residents;
    gnlp_launching how;
    double rounds;
    gn_gpu_figures gpu; // that it would probably get
} offer;

static attempt weigh(offer *now, int threads) {
    gnlp_entry *entry = now->entry;
    gnlp_variant *variant = now->places.variant;
    gnlp_kernel *kernel = &variant->kernel;
    gnlp_load *load = &entry->site->load;
    if (gnlp_has_aliases(&now->residents) && !kernel->takes_aliases) {
        entry->site->has_met_aliases = true;
        return DOES_NOT_HOLD;
    }
    const bool is_forced = gnlp_is_forced(&entry->trace->session);
    const double size = gnlp_size_of(entry, now->places.largest);
    load->size = entry->python_rounds ? size : load->size;
    // The tracer fuses across statements. Each call starts alike, so that it has the same programs.
    const bool is_tracers =
        kernel->is_uniform && load->has_large_steps && !variant->shapes_change && !is_forced;
    if (is_tracers && entry->python_rounds) {
        gnlp_begin_laps(entry, variant);
    }
    const bool is_alike =
        size <= GNLP_SIZE_MARGIN * load->size && load->size <= GNLP_SIZE_MARGIN * size;
    if ((is_tracers && (!entry->site->variants || entry->laps.variant)) ||
        !(is_alike || is_forced) || kernel->brief_runs >= GNLP_MOST_BRIEF_RUNS) {
        return STAYS;
    }
    kernel->widest = size == kernel->size ? kernel->widest : 0;
    kernel->size = size;
    gnlp_shape_launch(entry, kernel, now->rounds, now->gpu, &now->how);
    const double saved = gnlp_seconds_saved(entry, kernel, now->rounds, &now->how, &now->residents,
                                            threads, now->gpu);
    entry->round_saving = fmax(saved, 0) / now->rounds / gnlp_entries_to_come(entry);
    const double in_all = saved + entry->round_saving * past_rounds(entry);
    const int is_repaid = is_tracers || saved <= 0 ? true : repays_length(entry, kernel, saved);
    if (is_repaid <= 0) {
        return is_repaid ? FAILED : STAYS;
    }
    const attempt made = choose_device(
        entry, in_all, gnlp_weigh_residents(&now->residents, GNTR_GPU).all, &now->how.call);
    if (is_tracers) {
        entry->verdict = made == GOES ? GNLP_BEST_RECORDED : GNLP_NOT_WEIGHED;
        return made == GOES ? STAYS : made;
    }
    entry->verdict = saved < 0 ? GNLP_BEST_ON_HOST : GNLP_NOT_WEIGHED;
    return made;
}

static attempt try_kernel(offer *now, gnlp_variant *variant, gnlp_run *run) {
    gnlp_entry *entry = now->entry;
    gnlp_kernel *kernel = &variant->kernel;
    now->places = gnlp_places_of(entry, variant);
    const int holds = gnlp_find_residents(&now->places, &now->residents);
    const attempt made = holds > 0 ? weigh(now, run->threads) : DOES_NOT_HOLD;
    if (made != GOES || !gncv_before_store(entry->trace, NULL)) {
        gnlp_release_residents(&now->places, &now->residents);
        return PyErr_Occurred() ? FAILED : made;
    }
    if (!gnlp_run_kernels(&now->places, &now->residents, &now->how, run)) {
        return FAILED;
    }
    const int64_t rounds = run->round - entry->round;
    if (run->ending == GN_PAUSED && !rounds) {
        return kernel->brief_runs < GNLP_MOST_BRIEF_RUNS ? DOES_NOT_HOLD : STAYS;
    }
    const bool is_brief = run->ending >= GN_REFUSED && (kernel->is_divided || rounds < BRIEF_RUN);
    kernel->brief_runs =
        is_brief && !gnlp_is_forced(&entry->trace->session) ? kernel->brief_runs + 1 : 0;
    entry->stays_on_host = run->ending >= GN_REFUSED && kernel->is_divided;
    run->burnt = (long)fmin((double)rounds * entry->site->load.round_fuel, 1e18);
    return GOES;
}

static bool has_fixed_large_steps(const gnlp_entry *entry, const gnlp_outlook *seen) {
    return seen->is_large && abs(entry->changes) < GNLP_CHANGES;
}

// Where the tracer would do the work, only Python's own time can be saved.
static bool is_worth_compiling(const gnlp_entry *entry, const gnlp_outlook *seen) {
    const gnlp_site *site = entry->site;
    const double rounds = seen->rounds_left * gnlp_entries_to_come(entry);
    const double work =
        has_fixed_large_steps(entry, seen)
            ? seen->own_work * ((double)site->python_rounds + rounds)
            : fmax(gnlp_work_to_save(entry, seen), seen->round_fuel * rounds / GNLP_FUEL_A_WORK);
    const bool is_known = site->load.round_fuel > 0 || gnlp_is_forced(&entry->trace->session);
    return is_known && entry->asked <= site->has_met_aliases &&
           site->kernels_asked < GNLP_MOST_VARIANTS &&
           (site->variants || work >= (double)gnpy_compiling_cost);
}

static attempt add_kernel(gnlp_entry *entry) {
    gnlp_site *site = entry->site;
    entry->asked++;
    site->kernels_asked++;
    PyObject *variant =
        gnlp_ask(entry, GNPY_COMPILE_KERNEL, PyBool_FromLong(site->has_met_aliases));
    if (variant && Py_IS_TYPE(variant, &gnlp_variant_type) && site->kernels < GNLP_MOST_VARIANTS) {
        site->kernel[site->kernels++] = (gnlp_variant *)variant;
        return GOES;
    }
    site->kernels_asked = variant ? GNLP_MOST_VARIANTS : site->kernels_asked;
    if (variant && PyTuple_Check(variant)) {
        Py_XSETREF(site->no_kernel, Py_NewRef(variant));
    }
    return gnpy_went_well(variant) ? STAYS : FAILED;
}

int gnlp_offload(gnlp_entry *entry, const gnlp_outlook *seen, gnlp_run *run) {
    gnlp_site *site = entry->site;
    if (entry->python_rounds) {
        site->load.round_fuel = seen->round_fuel;
        site->load.step_size = seen->step_size;
        site->load.inner_rounds = seen->inner_rounds;
        site->load.steps = seen->inner_work ? 0 : seen->round_steps;
        site->load.growth = 1;
        site->load.has_large_steps = has_fixed_large_steps(entry, seen);
    }
    const bool is_tracers = has_fixed_large_steps(entry, seen) && seen->step_size > LARGE_STEPS;
    if (entry->trace->session.rounds.is_cut_by_loop || entry->stays_on_host || entry->is_too_long ||
        is_tracers || !(site->kernels || is_worth_compiling(entry, seen))) {
        return false;
    }
    const double rounds = seen->rounds_left * gnlp_entries_to_come(entry);
    offer now = {.entry = entry, .rounds = fmax(seen->rounds_left, 1)};
    const int could = could_gain(entry, rounds, &now.gpu, &run->threads);
    const int raises = could > 0 ? gntr_errstate_raises() : false;
    if (could <= 0 || raises) {
        return could < 0 || raises < 0 ? -1 : false;
    }
    attempt made = DOES_NOT_HOLD;
    for (unsigned i = site->kernels; made == DOES_NOT_HOLD && i > 0; i--) {
        made = try_kernel(&now, site->kernel[i - 1], run);
    }
    while (made == DOES_NOT_HOLD && is_worth_compiling(entry, seen)) {
        made = add_kernel(entry);
        made = made == GOES ? try_kernel(&now, site->kernel[site->kernels - 1], run) : made;
    }
    return made == DOES_NOT_HOLD ? false : made;
}
