// kernels/map/sparse.cuh has the other half.
#include "cuda/backend.h"
#include "cuda/tiles.h"

#include <stdio.h>

static gn_status add_rows(gn_call *call, const void *arguments, char *output) {
    const gn_sparse_job *job = arguments;
    gn_sparse matrix = job->matrix;
    matrix.sums = output;
    gn_cuda_map map = {
        .header = "map/sparse.cuh", .parameters = &matrix, .parameter_bytes = sizeof matrix};
    (void)snprintf(map.type, sizeof map.type, "Sparse%s<%s, %s, %s>",
                   matrix.width == 1 ? "Vector" : "Matrix", gn_dtype_symbol(job->kind.index),
                   gn_dtype_symbol(job->kind.element), job->kind.has_values ? "true" : "false");
    const int64_t sums = matrix.rows * matrix.width;
    return gn_cuda_run_tiles(call, &map, gn_ceil_div(sums, GN_BLOCK), sums);
}

gn_status gn_cuda_sparse(gn_call *call, const gn_plan *plan, const void *arguments) {
    return gn_cuda_fill_output(call, plan, arguments, add_rows);
}
