// The skeleton for one round of adaptive cubature. A warp takes a tile, and each lane a region.
#pragma once

#include "integrate/samples.cuh"
#include "portable/cubature.h"

// csrc/cuda/cubature.c writes these bytes.
template <class Integrand>
struct Cubature {
    gn_rule rule;
    const gn_tile_order *orders;
    gn_tile_tally *tallies;
    const double *source;
    double *target;
    Integrand integrand;
};

template <int COUNT, class Integrand, class... Rest>
GN_INLINE auto at_point(const Integrand &integrand, const double *x, const Rest &...rest) {
    if constexpr (COUNT == 0) {
        return integrand(rest...);
    } else {
        return at_point<COUNT - 1>(integrand, x, as_point(x[COUNT - 1]), rest...);
    }
}

template <int DIMENSIONS, int PARTS, class Integrand, class... Arguments>
GN_INLINE void measure_region(double *region, const gn_rule &rule, const Integrand &integrand,
                              const Arguments &...arguments) {
    constexpr int COLUMNS = GN_AXIS_COLUMNS + 2 * DIMENSIONS;
    double box[2 * DIMENSIONS];
#pragma unroll
    for (int i = 0; i < 2 * DIMENSIONS; i++) {
        box[i] = region[i];
    }
    double sums[PARTS][COLUMNS] = {};
    double magnitude[PARTS] = {};
    const double *row = gn_rule_weights(&rule);
#pragma unroll 1
    for (int node = 0; node < rule.nodes; node++, row += gn_rule_columns(DIMENSIONS)) {
        double x[DIMENSIONS];
#pragma unroll
        for (int axis = 0; axis < DIMENSIONS; axis++) {
            x[axis] = fma(box[DIMENSIONS + axis], __ldg(rule.table + axis * rule.nodes + node),
                          box[axis]);
        }
        double f[PARTS];
        unpack<PARTS>(at_point<DIMENSIONS>(integrand, x, arguments...), f, 1);
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            const double value = gn_node_value(&rule, node, f[part]);
#pragma unroll
            for (int column = 0; column < COLUMNS; column++) {
                sums[part][column] = fma(__ldg(row + column), value, sums[part][column]);
            }
            magnitude[part] = fma(fabs(__ldg(row)), fabs(value), magnitude[part]);
        }
    }
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
        reinterpret_cast<gn_share *>(region + 2 * DIMENSIONS)[part] =
            gn_judge_region(region, DIMENSIONS, sums[part], magnitude[part]);
    }
}

// Copies the regions and halves some. Returns how many, and lists their lower halves.
template <int DIMENSIONS, int PARTS>
GN_INLINE int copy_tile(const gn_tile_order &order, const double *source, double *target,
                        uint8_t *halved) {
    const int lane = static_cast<int>(threadIdx.x % WARP);
    const int length = static_cast<int>(gn_region_length(DIMENSIONS, PARTS));
    for (int i = lane; i < order.count * length; i += WARP) {
        target[i] = source[order.source * length + i];
    }
    __syncwarp();
    int count = 0;
    for (int i = lane; i - lane < order.count; i += WARP) {
        double *region = target + i * length;
        const int axis =
            i < order.count ? gn_axis_to_halve(region, DIMENSIONS, PARTS, order.threshold) : -1;
        const unsigned lanes = __ballot_sync(~0U, axis >= 0);
        const int rank = count + __popc(lanes & ((1U << lane) - 1));
        if (axis >= 0) {
            gn_halve_region(region, target + (order.count + rank) * length, DIMENSIONS, axis);
            halved[rank] = static_cast<uint8_t>(i);
        }
        count += __popc(lanes);
    }
    return count;
}

template <int DIMENSIONS, int PARTS, class Integrand, class NoOutputs, class... Inputs>
GN_INLINE void refine_tiles(const gn_tiling &tiling, const Cubature<Integrand> &job,
                            const NoOutputs & /*none*/, const Inputs &...inputs) {
    constexpr int PER_BLOCK = GN_BLOCK / WARP;
    __shared__ uint8_t all_halved[PER_BLOCK][GN_LARGEST_TILE];
    uint8_t *halved = all_halved[threadIdx.x / WARP];
    const int lane = static_cast<int>(threadIdx.x % WARP);
    const int length = static_cast<int>(gn_region_length(DIMENSIONS, PARTS));
    for (int64_t next = tiling.first_tile + blockIdx.x; next < tiling.tiles; next += gridDim.x) {
        // Neighbouring tiles have like work, and so go to different multiprocessors.
        const int64_t tile = threadIdx.x / WARP * tiling.count[GN_OUTER] + next;
        if (tile >= tiling.count[GN_INNER]) {
            continue;
        }
        const gn_tile_order &order = job.orders[tile];
        double *target = job.target + order.target * length;
        const bool is_first = order.source < 0;
        const int halvings =
            is_first ? 0 : copy_tile<DIMENSIONS, PARTS>(order, job.source, target, halved);
        __syncwarp();
#pragma unroll 1
        for (int i = lane; i < (is_first ? order.count : 2 * halvings); i += WARP) {
            double *region = target + i * length;
            if (is_first) {
                gn_first_region(&job.rule, i - 1 - order.source, region);
            } else {
                region = target + (i % 2 ? order.count + i / 2 : halved[i / 2]) * length;
            }
            measure_region<DIMENSIONS, PARTS>(region, job.rule, job.integrand,
                                              load_one(inputs, order.member)...);
        }
        __syncwarp();
        if (lane < PARTS) {
            job.tallies[tile * PARTS + lane] =
                gn_tally_regions(target, order.count + halvings, DIMENSIONS, PARTS, lane);
        }
    }
}
