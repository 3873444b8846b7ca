#include "loops/offload.h"

#include "convert/steps.h"
#include "cuda/backend.h"
#include "loops/kernel.h"
#include "loops/laps.h"
#include "portable/launch.h"
#include "python/devices.h"
#include "python/formula.h"
#include "python/hooks.h"
#include "python/options.h"
#include "session/launch.h"
#include "session/rounds.h"

enum {
    // Elements for each operation, from which Python keeps up with a GPU.
    LARGE_STEPS = 1 << 19,
    OPERATIONS_A_STEP = 3,
    OUTER_LOOP_FIRST = 4, // entries
    BRIEF_RUN = 16,       // rounds
    WARP = 32,
    LANES = 512,        // that keep a multiprocessor busy
    SHORT_ROUND = 2048, // fuel, which a thread can take by itself
};

static const double core_fuel_seconds = 0.5e-9;
static const double thread_fuel_seconds = 4e-9;
static const double multiprocessor_fuel = 20e9; // a second
static const double barrier_seconds = 1.5e-6;
static const double batch_seconds = 80e-6;
static const double link_bytes = 10e9;
static const double gpu_bytes = 1e12;
static const double least_saving = 5e-3; // before CUDA is started for it
static const double share_of_memory = 0.25;

static bool is_near_gpu(const gntr_session *session) {
    return session->last_device >= 0 || session->is_for_gpu;
}

// A GPU, if one could repay so many seconds on one core; else GN_CPU. GN_AUTO after a failure.
static int likely_gpu(const gnlp_entry *entry, double seconds, int *threads) {
    const gntr_session *session = &entry->trace->session;
    gn_call call;
    if (!gnpy_call_begin(&call, NULL) ||
        !gnpy_parse_device(session->device, &call.options.device)) {
        return GN_AUTO;
    }
    *threads = call.options.cpu_threads;
    const bool is_open = entry->trace->mode == GNTR_CALL && !session->symbols &&
                         !session->has_left_gpu && !session->is_interrupted &&
                         call.options.device != GN_CPU && session->resident_on != GN_CPU;
    int device = GN_CPU;
    if (is_open && (is_near_gpu(session) || seconds / *threads > least_saving)) {
        device = session->resident_on >= 0 ? session->resident_on : call.options.device;
        device = device >= 0 ? device : GN_AUTO;
        const bool ok = device >= 0 ? gnpy_resolve_device(&device) : gnpy_foresee_device(&device);
        device = ok ? device : GN_AUTO;
    }
    return device;
}

bool gnlp_must_be_weighed(const gnlp_entry *entry, int64_t largest) {
    const gnlp_load *load = &entry->site->load;
    const double growth = gnlp_size_of(entry, largest) / fmax(load->size, 1);
    if (entry->python_rounds || growth <= GNLP_SIZE_MARGIN || entry->length < 0) {
        return false;
    }
    int threads = 1;
    const double seconds = load->round_fuel * growth * (double)entry->length * core_fuel_seconds;
    const bool must = likely_gpu(entry, seconds, &threads) >= 0;
    PyErr_Clear();
    return must;
}

// The loop around it has the first claim.
static double entries_to_come(const gnlp_entry *entry) {
    return entry->site->entries < OUTER_LOOP_FIRST ? 1 : fmax(entry->repeats + 1, 1);
}

static void shape_launch(const gnlp_kernel *kernel, const gnlp_load *load, double rounds,
                         gn_gpu_figures gpu, gnlp_launching *how) {
    const double lanes = (double)LANES * gpu.multiprocessors;
    const bool is_short = load->round_fuel < SHORT_ROUND;
    const int team = is_short && 4 * rounds >= lanes          ? 1
                     : is_short || rounds * WARP >= 4 * lanes ? WARP
                                                              : GN_BLOCK;
    const bool are_few =
        team == GN_BLOCK && rounds < gpu.multiprocessors / 2 && load->step_size > rounds * GN_BLOCK;
    how->round_threads = !kernel->round_height ? 1 : are_few ? GN_GRID : team;
    const bool is_spread = kernel->is_divided && how->round_threads < GN_GRID;
    const bool has_steps = load->step_size >= 2;
    double threads = has_steps ? OPERATIONS_A_STEP * load->step_size *
                                     (kernel->has_inner_loops ? 1 : load->growth)
                               : load->round_fuel / WARP;
    threads = kernel->widest && !kernel->is_divided ? (double)kernel->widest : threads;
    threads = is_spread ? rounds * how->round_threads : kernel->divisions ? threads : 1;
    how->threads = kernel->is_divided || kernel->divisions ? (int64_t)fmin(threads, 1e15) + 1 : 1;

    double barriers = is_spread ? 0 : kernel->divisions;
    if (kernel->is_divided ? !is_spread : kernel->has_inner_loops && kernel->divisions) {
        const double step = kernel->are_inner_loops_divided ? fmax(load->step_size, 1) : 1;
        barriers = load->round_fuel / (OPERATIONS_A_STEP * step);
    }
    const double fuel_seconds =
        fmax(thread_fuel_seconds / fmin(fmax(threads, 1), lanes),
             gpu.float64_slowdown / (2 * multiprocessor_fuel * gpu.multiprocessors));
    how->round_seconds = barriers * barrier_seconds + load->round_fuel * fuel_seconds + 1e-15;
}

// Each entry has another team, and the grid has several blocks.
static void shape_for_test(const gnlp_entry *entry, const gnlp_kernel *kernel,
                           gnlp_launching *how) {
    const int teams[] = {WARP, GN_BLOCK, 1, GN_GRID};
    how->round_threads =
        kernel->round_height ? teams[entry->site->entries % Py_ARRAY_LENGTH(teams)] : 1;
    how->threads = how->threads > 1 ? 3L * GN_BLOCK : 1;
}

// Copies count once for all entries, unless the host has been seen to take arrays back.
static double saving(const gnlp_entry *entry, const gnlp_kernel *kernel, double rounds,
                     const gnlp_launching *how, gnlp_bytes bytes, int threads) {
    const gnlp_load *load = &entry->site->load;
    const bool is_shared =
        load->has_large_steps || kernel->is_divided || (kernel->divisions && load->step_size < 2);
    const double entries = entries_to_come(entry);
    const double copies = entry->trace->session.fetched ? entries : 1;
    const double on_cpu = rounds * load->round_fuel * core_fuel_seconds / (is_shared ? threads : 1);
    const double on_gpu = batch_seconds + rounds * how->round_seconds + bytes.written / gpu_bytes;
    const double going_back = entry->trace->session.resident_on >= 0
                                  ? bytes.written
                                  : bytes.written_on_gpu - bytes.written_on_host;
    const double spared = bytes.on_gpu - bytes.on_host + going_back;
    return entries * (on_cpu - on_gpu) + copies * spared / link_bytes;
}

// Whether one holds, as far as can be told without moving anything; or -1.
static int find_kernel(gnlp_entry *entry, unsigned number, gnlp_places *places,
                       gnlp_residents *residents) {
    *places = gnlp_places_of(entry, entry->site->kernel[number]);
    *residents = (gnlp_residents){.values = NULL};
    const int holds = gnlp_find_places(places);
    return holds > 0 ? gnlp_find_residents(places, residents) : holds;
}

typedef enum {
    FAILED = -1,
    STAYS, // on the host
    RAN,
    DOES_NOT_HOLD
} attempt;

static attempt choose_device(gnlp_entry *entry, double saved, double bytes, gn_call *call) {
    gntr_session *session = &entry->trace->session;
    const bool is_worth = saved > (is_near_gpu(session) ? 0 : least_saving);
    if (!is_worth && !gnlp_is_forced(session)) {
        return STAYS;
    }
    session->seen.library_seconds += fmax(saved, 0);
    session->seen.serial_steps = 1;
    if (!gntr_choose_device(entry->trace, 0, call)) {
        return FAILED;
    }
    const int64_t limit = call->options.memory_limit ? call->options.memory_limit : INT64_MAX;
    const bool goes =
        call->device != GN_CPU &&
        bytes <= share_of_memory * (double)gn_min(limit, gn_cuda_gpu_info(call->device)->memory);
    session->seen.library_seconds -= goes ? 0 : fmax(saved, 0);
    return goes ? RAN : STAYS;
}

static attempt try_kernel(gnlp_entry *entry, const gnlp_outlook *seen, unsigned number, int device,
                          gnlp_run *run) {
    gntr_session *session = &entry->trace->session;
    gnlp_load *load = &entry->site->load;
    gnlp_kernel *kernel = &entry->site->kernel[number]->kernel;
    gnlp_places places;
    gnlp_residents residents;
    const int holds = find_kernel(entry, number, &places, &residents);
    const bool is_aliased = holds > 0 && gnlp_has_aliases(&residents) && !kernel->takes_aliases;
    const bool is_tracers =
        kernel->is_uniform && !gnlp_is_forced(session) && load->has_large_steps && !entry->site->kernel[number]->shapes_change;
    entry->site->has_met_aliases |= is_aliased;
    const double size = gnlp_size_of(entry, places.largest);
    load->size = entry->python_rounds && holds > 0 ? size : load->size;
    const bool is_alike =
        size <= GNLP_SIZE_MARGIN * load->size && load->size <= GNLP_SIZE_MARGIN * size;
    attempt made = holds < 0 ? FAILED : holds && !is_aliased ? STAYS : DOES_NOT_HOLD;
    gnlp_launching how;
    if (made == STAYS && is_tracers && is_alike) {
        gnlp_begin_laps(entry, entry->site->kernel[number]);
    }
    if (made == STAYS && !is_tracers && (is_alike || gnlp_is_forced(session)) &&
        kernel->brief_runs < GNLP_MOST_BRIEF_RUNS) {
        kernel->widest = size == kernel->size ? kernel->widest : 0;
        kernel->size = size;
        const double rounds = fmax(seen->rounds_left, 1);
        shape_launch(kernel, load, rounds, gn_cuda_gpu_info(device)->figures, &how);
        if (gnlp_is_forced(session)) {
            shape_for_test(entry, kernel, &how);
        }
        const gnlp_bytes bytes =
            gnlp_weigh_residents(&residents, is_near_gpu(session) ? GNTR_GPU : GNTR_HOST);
        const double saved = saving(entry, kernel, rounds, &how, bytes, run->threads);
        made = choose_device(entry, saved, bytes.all, &how.call);
    }
    if (made != RAN || !gncv_before_store(entry->trace, NULL)) {
        gnlp_release_places(&places);
        gnlp_release_residents(&residents);
        return PyErr_Occurred() ? FAILED : made;
    }
    if (!gnlp_run_kernels(&places, &residents, &how, run)) {
        return FAILED;
    }
    const int64_t rounds = run->round - entry->round;
    if (run->ending == GN_PAUSED && !rounds) {
        return DOES_NOT_HOLD;
    }
    const bool is_brief = run->ending >= GN_REFUSED && (kernel->is_divided || rounds < BRIEF_RUN);
    kernel->brief_runs = is_brief && !gnlp_is_forced(session) ? kernel->brief_runs + 1 : 0;
    entry->stays_on_host = run->ending >= GN_REFUSED && kernel->is_divided;
    run->burnt = (long)fmin((double)rounds * load->round_fuel, 1e18);
    return RAN;
}

static bool has_fixed_large_steps(const gnlp_entry *entry, const gnlp_outlook *seen) {
    return seen->is_large && abs(entry->changes) < GNLP_CHANGES;
}

// Where the tracer would do the work, only Python's own time can be saved.
static bool is_worth_compiling(const gnlp_entry *entry, const gnlp_outlook *seen) {
    const gnlp_site *site = entry->site;
    const double rounds = seen->rounds_left * entries_to_come(entry);
    const double work =
        has_fixed_large_steps(entry, seen)
            ? seen->own_work * ((double)site->python_rounds + rounds)
            : fmax(gnlp_work_to_save(entry, seen), seen->round_fuel * rounds / GNLP_FUEL_A_WORK);
    const bool is_known = entry->python_rounds || site->load.growth > GNLP_SIZE_MARGIN ||
                          gnlp_is_forced(&entry->trace->session);
    return is_known && entry->asked <= site->has_met_aliases &&
           site->kernels_asked < GNLP_MOST_VARIANTS &&
           (site->variants || work >= (double)gnpy_compiling_cost);
}

static attempt add_kernel(gnlp_entry *entry) {
    gnlp_site *site = entry->site;
    entry->asked++;
    site->kernels_asked++;
    PyObject *variant = gnlp_ask(entry, GNPY_COMPILE_KERNEL, site->has_met_aliases);
    if (variant && Py_IS_TYPE(variant, &gnlp_variant_type) && site->kernels < GNLP_MOST_VARIANTS) {
        site->kernel[site->kernels++] = (gnlp_variant *)variant;
        return RAN;
    }
    site->kernels_asked = variant ? GNLP_MOST_VARIANTS : site->kernels_asked;
    return gnpy_went_well(variant) ? STAYS : FAILED;
}

int gnlp_offload(gnlp_entry *entry, const gnlp_outlook *seen, gnlp_run *run) {
    gnlp_site *site = entry->site;
    if (entry->python_rounds) {
        site->load.round_fuel = seen->round_fuel;
        site->load.step_size = seen->step_size;
        site->load.steps = seen->inner_work ? 0 : seen->round_steps;
        site->load.growth = 1;
        site->load.has_large_steps = has_fixed_large_steps(entry, seen);
    }
    const bool is_tracers = has_fixed_large_steps(entry, seen) && seen->step_size > LARGE_STEPS;
    if (entry->trace->session.rounds.is_cut_by_loop || entry->stays_on_host || entry->is_too_long ||
        is_tracers || !(site->kernels || is_worth_compiling(entry, seen))) {
        return false;
    }
    const double fuel = site->load.round_fuel * seen->rounds_left * entries_to_come(entry);
    const int device = likely_gpu(entry, fuel * core_fuel_seconds, &run->threads);
    const int raises = device >= 0 ? gntr_errstate_raises() : false;
    if (device < 0 || raises) {
        return device == GN_AUTO || raises < 0 ? -1 : false;
    }
    attempt made = DOES_NOT_HOLD;
    for (unsigned i = site->kernels; made == DOES_NOT_HOLD && i > 0; i--) {
        made = try_kernel(entry, seen, i - 1, device, run);
    }
    while (made == DOES_NOT_HOLD && is_worth_compiling(entry, seen)) {
        made = add_kernel(entry);
        made = made == RAN ? try_kernel(entry, seen, site->kernels - 1, device, run) : made;
    }
    return made == DOES_NOT_HOLD ? false : made;
}
