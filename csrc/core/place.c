#include "core/place.h"

// Fitted to a Xeon's threads, a PCIe 5 link and a Hopper multiprocessor, as docs/architecture.md
// says. Rates are per second.
static const double core_bytes = 9e9;
static const double host_bytes = 70e9;
static const double core_vector_operations = 1.8e9;
static const double core_step_seconds = 1.5e-9;
static const double core_staging_bytes = 3.5e9;
static const double link_bytes = 36e9;
static const double in_place_link_bytes = 47e9;
static const double multiprocessor_operations = 150e9;
static const double multiprocessor_bytes = 22e9;
static const double gpu_step_seconds = 5e-9;
static const double gpu_call_seconds = 100e-6;
static const double launch_seconds = 3e-6;

// Waking a thread takes about this long, so a smaller share of work is not worth one.
static const double thread_share_seconds = 60e-6;
// A call this short has too little to gain.
static const double always_cpu_seconds = 5e-3;

static double on_threads(const gn_cost *cost, double most, int vector_bytes) {
    const double elements_per_vector = vector_bytes / (double)gn_dtype_size(cost->dtype);
    const double threads = fmin(most, cost->operations / cost->serial_steps + 1);
    const double memory = cost->bytes / fmin(most * core_bytes, host_bytes);
    const double instructions = cost->operations / elements_per_vector + cost->scalar_operations;
    const double arithmetic = instructions / (threads * core_vector_operations);
    return fmax(memory + arithmetic, cost->serial_steps * core_step_seconds);
}

// Many brief passes cannot each keep all threads busy.
double gn_cpu_seconds(const gn_cost *cost, gn_cpu_figures cpu) {
    const double shares = cost->launches > 0 ? on_threads(cost, 1, cpu.vector_bytes) /
                                                   (cost->launches * thread_share_seconds)
                                             : cpu.threads;
    return on_threads(cost, fmax(fmin(shares, cpu.threads), 1), cpu.vector_bytes) +
           cost->library_seconds;
}

double gn_launch_seconds(const gn_cost *cost) {
    return cost->launches * launch_seconds;
}

double gn_kernel_seconds(const gn_cost *cost, gn_gpu_figures gpu) {
    const double operations =
        cost->operations + cost->float64_operations * (gpu.float64_slowdown - 1);
    const double memory = cost->bytes / (gpu.multiprocessors * multiprocessor_bytes);
    const double arithmetic = operations / (gpu.multiprocessors * multiprocessor_operations);
    return fmax(fmax(memory, arithmetic), cost->serial_steps * gpu_step_seconds);
}

double gn_transfer_seconds(const gn_cost *cost, gn_cpu_figures cpu, gn_gpu_figures gpu) {
    const double link = fmin(cost->read_in_place ? in_place_link_bytes : link_bytes, gpu.link_rate);
    return (cost->bytes - cost->local_bytes) / fmin(cpu.threads * core_staging_bytes, link);
}

double gn_compile_seconds(const gn_cost *cost, gn_cpu_figures cpu) {
    return fmax(cost->compile_seconds / cpu.threads, cost->longest_compile_seconds);
}

int gn_useful_threads(const gn_cost *cost, gn_cpu_figures cpu) {
    const double alone = gn_cpu_seconds(cost, (gn_cpu_figures){1, cpu.vector_bytes});
    return (int)fmax(fmin(alone / thread_share_seconds, cpu.threads), 1);
}

double gn_gpu_saving(const gn_cost *cost, gn_cpu_figures cpu, gn_gpu_figures gpu) {
    const double on_cpu = gn_cpu_seconds(cost, cpu);
    const double on_gpu = gpu_call_seconds + gn_launch_seconds(cost) +
                          fmax(gn_transfer_seconds(cost, cpu, gpu), gn_kernel_seconds(cost, gpu));
    return on_cpu > always_cpu_seconds ? on_cpu - on_gpu : 0;
}

bool gn_any_gpu_could_win(const gn_cost *cost, gn_cpu_figures cpu) {
    const gn_gpu_figures ideal = {
        .multiprocessors = INT32_MAX, .float64_slowdown = 1, .link_rate = INFINITY};
    return gn_gpu_saving(cost, cpu, ideal) > 0;
}
