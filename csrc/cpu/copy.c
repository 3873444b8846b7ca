#include "cpu/backend.h"
#include "cpu/map.h"

gn_status gn_cpu_copy(gn_call *call, const gn_plan *plan, const void *arguments) {
    (void)arguments;
    const gn_cpu_map map = gn_cpu_load_map(plan, plan->output[0].dtype);
    return gn_cpu_run_map(call, &map);
}
