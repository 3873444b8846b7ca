#include "core/jobs.h"
#include "cpu/map.h"
#include "cpu/simd.h"

GN_INLINE void fill_typed(gn_dtype dtype, gn_arange given, int64_t begin, int64_t count,
                          char *target) {
    for (int64_t i = 0; i < count; i++) {
        const gn_bits element = gn_arange_element(dtype, given, begin + i);
        gn_store(dtype, target + i * gn_dtype_size(dtype), element);
    }
}

GN_PER_SIMD_LEVEL(fill,
                  (gn_dtype dtype, gn_arange given, int64_t begin, int64_t count, char *target),
                  GN_WITH_CONSTANT_DTYPE(dtype, fill_typed, given, begin, count, target));

static gn_values yield_range(const gn_cpu_map *map, const gn_box *box, gn_layout layout, char *room,
                             gn_scratch *scratch) {
    (void)layout;
    (void)scratch;
    const gn_arange *given = map->arguments;
    fill[gn_simd_level](map->dtype, *given, box->begin[GN_INNER], box->count[GN_INNER], room);
    return gn_packed_values(room, box, map->dtype);
}

gn_status gn_cpu_arange(gn_call *call, const gn_plan *plan, const void *arguments) {
    const gn_cpu_map map = {.yield = yield_range,
                            .plan = plan,
                            .arguments = arguments,
                            .dtype = plan->output[0].dtype,
                            .tile_size = GN_TILE};
    return gn_cpu_run_map(call, &map);
}
