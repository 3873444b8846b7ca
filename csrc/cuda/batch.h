// Compiles several kernels side by side, in the background.
#pragma once

#include "cuda/compiler.h"

enum {
    GN_MOST_IN_BATCH = 256
};

typedef struct gn_batch gn_batch;

// NULL if memory is short.
gn_batch *gn_batch_new(const gn_gpu_info *gpu);
// Takes over the source, which is from malloc, and begins to compile it if fewer than so many
// threads are at work.
void gn_batch_add(gn_batch *all, char *source, int threads);
// Waits, and gives up the batch. On success the caller frees each image's data. If the token is
// cancelled, this returns at once, and compilations that have begun go on to fill the disk cache.
gn_status gn_batch_finish(gn_batch *all, const gn_cancel_token *token, gn_image *images);
