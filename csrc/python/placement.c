#include "python/placement.h"

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/devices.h"
#include "python/errors.h"

static const char no_gpu[] = "there is no usable GPU";
static const char finishes_first[] = "it is estimated to finish first, transfers included";

static void raise_conflict(const char *format, const char *job, int device, PyObject *other) {
    PyObject *name = other ? gnpy_device_name(device) : NULL;
    if (name) {
        PyErr_Format(PyExc_ValueError, format, job, name, other);
    }
    Py_XDECREF(name);
    Py_XDECREF(other);
}

bool gnpy_place_operand(gnpy_placement *placement, int device) {
    if (device == GN_AUTO || device == placement->resident_on) {
        return true;
    }
    if (placement->resident_on != GN_AUTO) {
        raise_conflict("%s: the arrays are on both %R and %R; move one with gn.to_device",
                       placement->name, placement->resident_on, gnpy_device_name(device));
        return false;
    }
    placement->resident_on = device;
    return true;
}

static bool gpu_wins(const gn_cost *cost, gn_cpu_figures cpu, int device) {
    return device != GN_CPU && gn_gpu_saving(cost, cpu, gn_cuda_figures_with_link(device)) > 0;
}

static bool choose_by_cost(const gnpy_placement *placement, const gn_cost *cost, gn_call *call) {
    const gn_cpu_figures cpu = {call->options.cpu_threads, gn_simd_vector_bytes()};
    call->device = GN_CPU;
    if (!gn_any_gpu_could_win(cost, cpu)) {
        call->reason = "the work is too little, for the bytes it moves, to repay any GPU";
        return true;
    }
    const int64_t limit = call->options.memory_limit;
    if (limit && placement->whole_bytes > limit / 2) {
        call->reason = "what must be on a GPU at once would take over half of memory_limit";
        return true;
    }
    const double saving = gn_gpu_saving(cost, cpu, gn_usual_gpu);
    const int is_repaid = saving > 0 ? gnpy_repays_gpu(placement->credit, placement->name, saving,
                                                       gn_compile_seconds(cost, cpu))
                                     : false;
    if (is_repaid <= 0) {
        call->reason = saving > 0 ? "the work so far would not repay starting a GPU and compiling"
                                  : finishes_first;
        return is_repaid == 0;
    }
    int gpu = GN_AUTO;
    bool ok = gnpy_foresee_device(&gpu);
    if (ok && gpu_wins(cost, cpu, gpu)) { // only then is it worth starting
        gpu = GN_AUTO;
        ok = gnpy_resolve_device(&gpu);
    }
    if (!ok || gpu == GN_CPU) {
        call->reason = no_gpu;
        return ok;
    }
    if (placement->whole_bytes > gn_cuda_gpu_info(gpu)->memory) {
        call->reason = "what must be on the GPU at once is more than its memory";
        return true;
    }
    call->device = gpu_wins(cost, cpu, gpu) ? gpu : GN_CPU;
    call->optional_gpu = call->device != GN_CPU;
    call->reason = finishes_first;
    return true;
}

bool gnpy_place(const gnpy_placement *placement, const gn_cost *cost, gn_call *call) {
    int wanted = call->options.device;
    if (!gnpy_parse_device(placement->device, &wanted)) {
        return false;
    }
    const int resident_on = placement->resident_on;
    if (resident_on != GN_AUTO) {
        call->device = resident_on;
        call->reason = "a DeviceArray is there";
        const bool agrees = placement->device == Py_None || wanted == GN_AUTO ||
                            wanted == resident_on || (wanted == GN_ANY_GPU && resident_on >= 0);
        if (!agrees) {
            raise_conflict("%s: an array is on %R, but device=%R was asked for; drop device=, or "
                           "move the array with gn.to_device",
                           placement->name, resident_on, Py_NewRef(placement->device));
        }
        return agrees;
    }
    if (wanted == GN_AUTO && placement->needs_gpu) {
        wanted = GN_ANY_GPU;
    }
    if (wanted == GN_AUTO && !placement->takes_any_gpu) {
        return choose_by_cost(placement, cost, call);
    }
    call->device = wanted;
    if (!gnpy_resolve_device(&call->device)) {
        return false;
    }
    call->reason = "it was asked for";
    if (wanted == GN_AUTO) {
        call->reason = call->device == GN_CPU ? no_gpu : "it is the first usable GPU";
    }
    return true;
}

bool gnpy_fall_back(gn_call *call) {
    if (!call->optional_gpu || !gnpy_gpu_was_full_or_lost()) {
        return false;
    }
    call->device = GN_CPU;
    call->optional_gpu = false;
    call->reason = "the GPU was full or lost";
    return gnpy_warn_of_outage();
}
