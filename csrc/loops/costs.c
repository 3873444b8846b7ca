#include "loops/costs.h"

#include "portable/launch.h"

enum {
    OPERATIONS_A_STEP = 3,
    OUTER_LOOP_FIRST = 4, // entries
    WARP = 32,
    LANES = 512,             // that keep a multiprocessor busy
    SHORT_ROUND = 2048,      // fuel, which a thread can take by itself
    STEP_A_THREAD = 1 << 14, // elements for each operation, that keep one of the CPU's busy
    TESTED_BLOCKS = 3,
};

static const double core_fuel_seconds = 0.5e-9;
static const double thread_efficiency = 0.5;
static const double sharing_seconds = 50e-6; // to hand out one run of a loop
static const double thread_fuel_seconds = 4e-9;
static const double multiprocessor_fuel = 40e9; // a second, if float64 were as fast as float32
static const double barrier_seconds = 1.5e-6;
static const double sweep_step_seconds = 0.6e-6;
static const double addition_seconds = 8e-9;
static const double batch_seconds = 80e-6;
static const double crossing_seconds = 100e-6;
static const double gpu_bytes = 1e12;

double gnlp_entries_to_come(const gnlp_entry *entry) {
    return entry->site->entries < OUTER_LOOP_FIRST ? 1 : fmax(entry->repeats + 1, 1);
}

double gnlp_core_seconds(const gnlp_load *load, double rounds) {
    return rounds * load->round_fuel * core_fuel_seconds;
}

// Only some large steps of a compiled loop use threads, which a first call is given credit for.
double gnlp_threads_for_steps(const gnlp_entry *entry, int threads) {
    const gnlp_load *load = &entry->site->load;
    const bool may_share =
        load->has_large_steps || !gnpy_will_come_again(&entry->trace->session.credit);
    return may_share ? fmin(fmax(load->step_size / STEP_A_THREAD, 1), threads) : 1;
}

static bool has_array_steps(const gnlp_load *load) {
    return load->step_size >= 2;
}

// The smallest that keeps the GPU busy.
static int team_for_round(const gnlp_load *load, double rounds, double multiprocessors) {
    const double lanes = LANES * multiprocessors;
    if (load->round_fuel < SHORT_ROUND) {
        return 4 * rounds >= lanes ? 1 : WARP;
    }
    if (rounds * WARP >= 4 * lanes) {
        return WARP;
    }
    return 2 * rounds < multiprocessors && load->step_size > rounds * GN_BLOCK ? GN_GRID : GN_BLOCK;
}

// If the grid takes the rounds in turn.
static double threads_at_work(const gnlp_kernel *kernel, const gnlp_load *load) {
    if (!kernel->divisions) {
        return 1;
    }
    if (kernel->widest && !kernel->is_divided) {
        return (double)kernel->widest;
    }
    const double growth = kernel->has_inner_loops ? 1 : load->growth;
    return has_array_steps(load) ? OPERATIONS_A_STEP * load->step_size * growth
                                 : load->round_fuel / WARP;
}

static double steps_in_round(const gnlp_kernel *kernel, const gnlp_load *load) {
    if (!kernel->divisions || !(kernel->is_divided || kernel->has_inner_loops)) {
        return kernel->divisions;
    }
    if (kernel->is_divided || !kernel->inner_divisions) {
        const double step =
            kernel->has_inner_loops && !kernel->inner_divisions ? 1 : load->step_size;
        return load->round_fuel / (OPERATIONS_A_STEP * fmax(step, 1));
    }
    // Each is too high: a step may have several operations, and some inner loops may be divided.
    return fmin(load->round_fuel / (OPERATIONS_A_STEP * fmax(load->step_size, 1)),
                kernel->divisions + load->inner_rounds * load->growth * kernel->inner_divisions);
}

void gnlp_shape_launch(const gnlp_entry *entry, const gnlp_kernel *kernel, double rounds,
                       gn_gpu_figures gpu, gnlp_launching *how) {
    // In the tests each entry has another team, and the grid has several blocks.
    static const int teams[] = {WARP, GN_BLOCK, 1, GN_GRID};
    const bool is_forced = gnlp_is_forced(&entry->trace->session);
    const gnlp_load *load = &entry->site->load;
    const int team = is_forced ? teams[entry->site->entries % Py_ARRAY_LENGTH(teams)]
                               : team_for_round(load, rounds, gpu.multiprocessors);
    how->round_threads = kernel->round_height ? team : 1;
    const bool is_spread = kernel->is_divided && how->round_threads < GN_GRID;
    const double threads = is_spread ? rounds * how->round_threads : threads_at_work(kernel, load);
    how->threads = is_forced ? (int64_t)TESTED_BLOCKS * GN_BLOCK : (int64_t)fmin(threads, 1e15) + 1;
    how->threads = kernel->is_divided || kernel->divisions ? how->threads : 1;

    const double busy = fmin(fmax(threads, 1), (double)LANES * gpu.multiprocessors);
    const double fuel_seconds =
        fmax(thread_fuel_seconds / busy,
             gpu.float64_slowdown / (multiprocessor_fuel * gpu.multiprocessors));
    const double step_seconds = kernel->only_sweeps ? sweep_step_seconds : barrier_seconds;
    how->round_seconds = (is_spread ? 0 : steps_in_round(kernel, load)) * step_seconds +
                         (load->round_fuel + 1) * fuel_seconds + kernel->addends * addition_seconds;
}

// Copies count once for all entries, unless the host has been seen to take arrays back.
double gnlp_seconds_saved(const gnlp_entry *entry, const gnlp_kernel *kernel, double rounds,
                          const gnlp_launching *how, const gnlp_residents *residents, int threads,
                          gn_gpu_figures gpu) {
    const gntr_session *session = &entry->trace->session;
    const gnlp_load *load = &entry->site->load;
    const bool is_near = gnlp_is_near_gpu(session);
    const gnlp_bytes bytes = gnlp_weigh_residents(residents, is_near ? GNTR_GPU : GNTR_HOST);
    // A variant's inner loops are not shared.
    const bool shares_inner = kernel->divisions && !has_array_steps(load) && !entry->site->variants;
    const double for_steps = is_near ? 1 : gnlp_threads_for_steps(entry, threads);
    const double busy =
        kernel->is_divided || shares_inner ? fmax(threads * thread_efficiency, 1) : for_steps;
    const double entries = gnlp_entries_to_come(entry);
    const double on_cpu = gnlp_core_seconds(load, rounds) / busy +
                          (shares_inner && !kernel->is_divided ? rounds * sharing_seconds : 0);
    const double on_gpu = batch_seconds + rounds * how->round_seconds + bytes.written / gpu_bytes;
    const double going_back =
        session->resident_on >= 0 ? bytes.written : bytes.written_on_gpu - bytes.written_on_host;
    const double spared = bytes.on_gpu - bytes.on_host + going_back;
    const double crossing = gn_transfer_seconds(&(gn_cost){.bytes = spared},
                                                (gn_cpu_figures){.threads = threads}, gpu) +
                            ((spared > 0) - (spared < 0)) * crossing_seconds;
    return entries * (on_cpu - on_gpu) + (session->fetched ? entries : 1) * crossing;
}
