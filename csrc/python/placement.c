#include "python/placement.h"

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "python/devices.h"

static void raise_conflict(const char *format, const char *job, int device, PyObject *other) {
    PyObject *name = other ? gnpy_device_name(device) : NULL;
    if (name) {
        PyErr_Format(PyExc_ValueError, format, job, name, other);
    }
    Py_XDECREF(name);
    Py_XDECREF(other);
}

static bool join_residence(const gnpy_job *job, const gnpy_array *array, int *device) {
    if (!array || array->device == GN_AUTO || array->device == *device) {
        return true;
    }
    if (*device != GN_AUTO) {
        raise_conflict("%s: the arrays are on both %R and %R; move one with gn.to_device",
                       job->name, *device, gnpy_device_name(array->device));
        return false;
    }
    *device = array->device;
    return true;
}

static bool find_residence(const gnpy_job *job, int *device) {
    bool ok = join_residence(job, job->table, device) && join_residence(job, job->out, device);
    for (int i = 0; ok && i < job->inputs; i++) {
        ok = join_residence(job, job->input[i], device);
    }
    return ok;
}

static bool choose_by_cost(const gnpy_job *job, const gn_cost *cost, gn_cpu_figures cpu,
                           gn_call *call) {
    // A table goes to the GPU whole, and must leave room for staging.
    const int64_t limit = call->options.memory_limit;
    const bool fits = !job->table || !limit || gn_view_bytes(&job->table->view) <= limit / 2;
    call->device = fits && gn_any_gpu_could_win(cost, cpu) ? GN_AUTO : GN_CPU;
    if (!gnpy_resolve_device(&call->device)) {
        return false;
    }
    if (call->device != GN_CPU &&
        !gn_gpu_wins(cost, cpu, gn_cuda_gpu_info(call->device)->figures)) {
        call->device = GN_CPU;
    }
    return true;
}

bool gnpy_place(const gnpy_job *job, const gn_cost *cost, gn_call *call, int *resident_on) {
    const gn_cpu_figures cpu = {call->options.cpu_threads, gn_simd_vector_bytes()};
    int wanted = call->options.device;
    if (!gnpy_parse_device(job->device, &wanted) || !find_residence(job, resident_on)) {
        return false;
    }
    if (*resident_on != GN_AUTO) {
        const bool agrees = job->device == Py_None || wanted == GN_AUTO || wanted == *resident_on ||
                            (wanted == GN_ANY_GPU && *resident_on >= 0);
        if (!agrees) {
            raise_conflict("%s: an array is on %R, but device=%R was asked for; drop device=, or "
                           "move the array with gn.to_device",
                           job->name, *resident_on, Py_NewRef(job->device));
            return false;
        }
        call->device = *resident_on;
    } else if (wanted == GN_AUTO && job->home == GNPY_RESULT_FOLLOWS) {
        if (!choose_by_cost(job, cost, cpu, call)) {
            return false;
        }
    } else {
        call->device = wanted;
        if (!gnpy_resolve_device(&call->device)) {
            return false;
        }
    }
    if (job->home == GNPY_RESULT_RESIDENT) {
        *resident_on = call->device;
    }
    if (call->device == GN_CPU) {
        call->options.cpu_threads = gn_useful_threads(cost, cpu);
    }
    return true;
}
