// The CPU's skeleton for jobs that reduce.
#pragma once

#include "core/jobs.h"
#include "cpu/map.h"

// The dtype in which a map must yield the reduction's elements. It holds them exactly as the
// reducer would see them, and differs only to keep the number of compiled loops down.
gn_dtype gn_cpu_element_dtype(const gn_reduction *reduction);

// With several lanes, a tile's rows must follow each other: a row of lanes spans several of them.
static inline gn_layout gn_reduce_layout(const gn_plan *plan) {
    return plan->lanes > 1 ? GN_DENSE : GN_ROWS;
}

static inline bool gn_outgrows_cache(const gn_plan *plan) {
    return gn_box_size(&plan->whole) > 1 << 18;
}

// Reduces the map's values into the plan's outputs. For fused sums, the map yields the box's terms
// of one sum after those of another, packed, as if the box had more outer indices.
gn_status gn_cpu_run_reduction(const gn_call *call, const gn_cpu_map *map,
                               const gn_reduction *reduction);
