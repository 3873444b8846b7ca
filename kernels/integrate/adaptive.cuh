// The skeleton for adaptive integrals. A warp takes a crew of them at a time: its first lanes each
// do one's bookkeeping, of portable/integrate.h, and all lanes measure their panels. The crew
// shares one integral's workspace, and one that outgrows its share is done again, alone.
#pragma once

#include "integrate/samples.cuh"
#include "portable/integrate.h"

// csrc/cuda/integrate.c writes these bytes.
template <class Integrand>
struct Adaptive {
    gn_integration how;
    char *workspace; // gn_integral_bytes for each warp that works
    int64_t warps;
    int64_t crew;
    int64_t shared_capacity;
    const volatile int *stop; // set by the host when the call should stop
    int64_t turns_between_looks;
    Integrand integrand;
};

// The stop flag lies across the link, so a warp reads it only now and then.
struct Lookout {
    const volatile int *stop;
    int interval;
    int turns;

    // All lanes call it together, and get one answer.
    GN_INLINE bool must_stop() {
        if (++turns < interval) {
            return false;
        }
        turns = 0;
        return __shfl_sync(~0U, *stop, 0) != 0;
    }
};

struct Crew {
    char *workspace;
    int64_t capacity;
    int64_t bytes; // of each
    int64_t first; // of the batch
    int count;

    GN_INLINE gn_integral *integral(int which) const {
        return reinterpret_cast<gn_integral *>(workspace + which * bytes);
    }
};

struct Turn {
    int which; // of the crew
    int at;    // in its list of fresh panels
};

// Those of a whole crew. All lanes make it together, each from the count of its own integral.
struct FreshPanels {
    int counts[GN_CREW];
    int total = 0;
    bool are_alike = true;

    GN_INLINE explicit FreshPanels(int own) {
#pragma unroll
        for (int i = 0; i < GN_CREW; i++) {
            counts[i] = __shfl_sync(~0U, own, i);
            total += counts[i];
            are_alike &= counts[i] == counts[0];
        }
    }

    GN_INLINE Turn turn(int number) const {
        // Taken in turns, their probes come together, and hold up fewer other lanes.
        if (are_alike) {
            return {number % GN_CREW, number / GN_CREW};
        }
        Turn turn = {0, number};
#pragma unroll
        for (int i = 0; i < GN_CREW; i++) {
            const bool is_past = turn.which == i && turn.at >= counts[i];
            turn.at -= is_past ? counts[i] : 0;
            turn.which += is_past;
        }
        return turn;
    }
};

template <class Output>
GN_INLINE void store_result(const Output &output, int64_t member, const gn_integral *integral,
                            const gn_integration &how) {
    Pack<Output::DTYPE, 1> result;
    result.set(0, gn_integral_result(integral, &how, Output::WHICH));
    output.template store<1>({{0, 0, member}}, result, 0);
}

// Shared memory has room for the samples of one output.
template <int OUTPUTS, class Integrand, class... Arguments>
GN_INLINE void measure_panel(const gn_integration &how, const gn_panels &list, int number,
                             const Integrand &integrand, const Arguments &...arguments) {
    constexpr int STRIDE = OUTPUTS == 1 ? GN_BLOCK : 1;
    __shared__ double shared[GN_SAMPLES * STRIDE];
    double local[GN_SAMPLES * OUTPUTS];
    double *samples = OUTPUTS == 1 ? &shared[threadIdx.x] : local;
    const gn_panel panel = list.panel[number];
#pragma unroll 1
    for (int sample = 0; sample < GN_SAMPLES; sample++) {
        const double x = gn_sample_point(how.single, &panel, sample);
        unpack<OUTPUTS>(integrand(as_point(x), arguments...), &samples[sample * STRIDE],
                        GN_SAMPLES);
    }
    gn_take_samples(&how, &list, number, samples, STRIDE, GN_SAMPLES);
}

// False if the call was stopped.
template <int OUTPUTS, class Integrand, class... Inputs>
GN_INLINE bool integrate_crew(const Crew &crew, const gn_integration &how, Lookout &lookout,
                              const Integrand &integrand, const Inputs &...inputs) {
    const int lane = static_cast<int>(threadIdx.x % WARP);
    for (;;) {
        __syncwarp();
        const int own = lane < crew.count ? crew.integral(lane)->list.fresh_count : 0;
        const FreshPanels fresh(own);
#pragma unroll 1
        for (int first = 0; first < fresh.total; first += WARP) {
            if (lookout.must_stop()) {
                return false;
            }
            if (first + lane < fresh.total) {
                const Turn turn = fresh.turn(first + lane);
                const gn_panels &list = crew.integral(turn.which)->list;
                measure_panel<OUTPUTS>(how, list, list.fresh[turn.at], integrand,
                                       load_one(inputs, crew.first + turn.which)...);
            }
        }
        __syncwarp();
        if (fresh.total == 0) {
            return true;
        }
        if (own > 0) {
            gn_integral_advance(crew.integral(lane), &how);
        }
    }
}

template <int OUTPUTS, class Integrand, class Outputs, class Low, class High, class... Inputs>
GN_INLINE void integrate_batch(const gn_tiling &tiling, const Adaptive<Integrand> &job,
                               const Outputs &outputs, const Low &low, const High &high,
                               const Inputs &...inputs) {
    constexpr int64_t PER_BLOCK = GN_BLOCK / WARP;
    const int64_t warps = gn_min(job.warps, gridDim.x * PER_BLOCK);
    const int64_t warp = blockIdx.x * PER_BLOCK + threadIdx.x / WARP;
    const int lane = static_cast<int>(threadIdx.x % WARP);
    const gn_integration how = job.how;
    const int64_t whole = gn_panel_capacity(&how);
    char *workspace = job.workspace + warp * gn_integral_bytes(&how, whole);
    Lookout lookout = {job.stop, static_cast<int>(job.turns_between_looks), 0};
    int64_t first = warp * job.crew;
    unsigned cramped = 0; // a bit for each of the crew that is yet to be done alone
    while (warp < warps && first < tiling.count[GN_INNER]) {
        const int64_t capacity = cramped || job.crew == 1 ? whole : job.shared_capacity;
        const int64_t count = cramped ? 1 : gn_min(job.crew, tiling.count[GN_INNER] - first);
        const Crew crew = {workspace, capacity, gn_integral_bytes(&how, capacity),
                           first + (cramped ? __ffs(static_cast<int>(cramped)) - 1 : 0),
                           static_cast<int>(count)};
        const int64_t member = crew.first + lane;
        if (lane < count) {
            gn_integral_begin(crew.integral(lane), &how, capacity,
                              gn_double_of(load_one(low, member).get(0)),
                              gn_double_of(load_one(high, member).get(0)));
        }
        if (!integrate_crew<OUTPUTS>(crew, how, lookout, job.integrand, inputs...)) {
            return;
        }
        if (lane < count) {
            outputs([&](const auto &output) {
                store_result(output, member, crew.integral(lane), how);
            });
        }
        const bool is_cramped =
            lane < count && capacity != whole && crew.integral(lane)->list.is_cramped;
        cramped = (cramped & (cramped - 1)) | __ballot_sync(~0U, is_cramped);
        first += cramped ? 0 : warps * job.crew;
    }
}
