// The grid and block of a user's kernel.
#pragma once

#include "cuda/module.h"

enum {
    GN_DIMENSIONS = 3,
    GN_WARP = 32,
    GN_MOST_BLOCK_THREADS = 1024,
};

typedef struct {
    int64_t grid[GN_DIMENSIONS];
    int64_t block[GN_DIMENSIONS];
    int64_t shared; // dynamic bytes
} gn_geometry;

// The sizes from which threads= chooses. They are powers of two, as tree reductions assume, unless
// the kernel allows less than a warp. 0 if the kernel does not allow this one.
int gn_block_size_at(const gn_function *function, int index);

// Sets function->block_size to the size with the best occupancy, given the dynamic shared memory
// that each would take. It remembers its last answer, so only one thread may call it at a time.
gn_status gn_choose_block_size(gn_function *function, const int64_t shared[GN_BLOCK_SIZES]);

// Shapes a block of `size` threads to suit the extents.
void gn_shape_block(int size, const int64_t threads[GN_DIMENSIONS], gn_geometry *geometry);

// Fails with GN_ERROR_VALUE and the limit, if the launch would pass one.
gn_status gn_check_geometry(const gn_function *function, const char *name,
                            const gn_geometry *geometry);

static inline int64_t gn_block_threads(const gn_geometry *geometry) {
    return geometry->block[0] * geometry->block[1] * geometry->block[2];
}
