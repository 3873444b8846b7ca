#include "core/gather.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

int64_t gn_packed_strides(const gn_operand *operand, const int64_t count[GN_GROUPS], bool once,
                          int64_t stride[GN_GROUPS]) {
    int64_t bytes = gn_dtype_size(operand->dtype);
    for (int group = GN_GROUPS - 1; group >= 0; group--) {
        const bool repeats = once && operand->walk[group].rank == 0;
        stride[group] = repeats ? 0 : bytes;
        bytes *= repeats ? gn_min(count[group], 1) : count[group];
    }
    return bytes;
}

bool gn_lies_at(const gn_operand *operand, const gn_box *box, const int64_t stride[GN_GROUPS]) {
    for (int group = 0; group < GN_GROUPS; group++) {
        const gn_walk *walk = &operand->walk[group];
        if (box->count[group] > 1 && (gn_walk_step(walk) != stride[group] ||
                                      gn_walk_run(walk, box->begin[group]) < box->count[group])) {
            return false;
        }
    }
    return !operand->swapped;
}

// One axis of a copy between two strided layouts.
typedef struct {
    int64_t count;
    int64_t to;
    int64_t from;
} copy_axis;

typedef struct {
    const gn_operand *operand;
    const gn_box *box;
    const int64_t *buffer_stride;
    bool gathering;
    bool cached; // the copy is read while it may still be in the cache
    int64_t size;
} transfer;

GN_INLINE void copy_elements(int64_t size, bool swap, char *restrict to, const char *restrict from,
                             copy_axis axis) {
    for (int64_t i = 0; i < axis.count; i++) {
        gn_bits bits = 0;
        memcpy(&bits, from + i * axis.from, (size_t)size);
        if (swap) {
            bits = __builtin_bswap64(bits) >> (64 - 8 * size);
        }
        memcpy(to + i * axis.to, &bits, (size_t)size);
    }
}

// Stores that bypass the cache spare memory the reading of a long run's target.
static void copy_run(char *to, const char *from, int64_t bytes) {
    int64_t done = 0;
#ifdef __SSE2__
    enum {
        LONG_RUN = 512 << 10,
        LINE = 64,
        AHEAD = 4096
    };
    if (bytes >= LONG_RUN) {
        done = -(intptr_t)to & (LINE - 1);
        memcpy(to, from, (size_t)done);
        for (; done + LINE <= bytes; done += LINE) {
            __builtin_prefetch(from + done + AHEAD, 0, 2);
            for (int64_t i = done; i < done + LINE; i += sizeof(__m128i)) {
                _mm_stream_si128((__m128i *)(to + i), _mm_loadu_si128((const __m128i *)(from + i)));
            }
        }
        _mm_sfence();
    }
#endif
    memcpy(to + done, from + done, (size_t)(bytes - done));
}

GN_INLINE void copy_sized(int64_t size, bool swap, bool cached, char *to, const char *from,
                          copy_axis axis) {
    if (swap) {
        copy_elements(size, true, to, from, axis);
    } else if (axis.to == size && axis.from == size && cached) {
        memcpy(to, from, (size_t)(axis.count * size));
    } else if (axis.to == size && axis.from == size) {
        copy_run(to, from, axis.count * size);
    } else if (axis.to == size && axis.from == 0) {
        copy_elements(size, false, to, from, (copy_axis){axis.count, size, 0}); // vectorises
    } else if (axis.to == size && axis.from == 2 * size) { // a part of complex numbers
        copy_elements(size, false, to, from, (copy_axis){axis.count, size, 2 * size});
    } else {
        copy_elements(size, false, to, from, axis);
    }
}

static void copy_nested(const transfer *job, char *to, const char *from, const copy_axis *axes,
                        int rank) {
    const bool swap = job->operand->swapped;
    if (rank > 1) {
        for (int64_t i = 0; i < axes->count; i++) {
            copy_nested(job, to + i * axes->to, from + i * axes->from, axes + 1, rank - 1);
        }
    } else if (job->size == 1) {
        copy_sized(1, false, job->cached, to, from, *axes);
    } else if (job->size == 2) {
        copy_sized(2, swap, job->cached, to, from, *axes);
    } else if (job->size == 4) {
        copy_sized(4, swap, job->cached, to, from, *axes);
    } else {
        copy_sized(8, swap, job->cached, to, from, *axes);
    }
}

enum {
    MAX_AXES = GN_MAX_RANK + GN_GROUPS,
    SHORT_RUN = 8
};

static void copy_block(const transfer *job, char *to, const char *from, const copy_axis *given,
                       int given_rank) {
    copy_axis axes[MAX_AXES];
    axes[0] = (copy_axis){1, 0, 0};
    int rank = 0;
    for (int i = 0; i < given_rank; i++) {
        const copy_axis axis = given[i];
        if (rank > 0 && axes[rank - 1].to == axis.count * axis.to &&
            axes[rank - 1].from == axis.count * axis.from) {
            axes[rank - 1] = (copy_axis){axes[rank - 1].count * axis.count, axis.to, axis.from};
        } else if (axis.count != 1) {
            axes[rank++] = axis;
        }
    }
    // A few long strided runs beat a great many short ones.
    if (rank > 1 && axes[rank - 1].count < SHORT_RUN && axes[rank - 2].count >= SHORT_RUN) {
        const copy_axis shorter = axes[rank - 1];
        axes[rank - 1] = axes[rank - 2];
        axes[rank - 2] = shorter;
    }
    copy_nested(job, to, from, axes, rank);
}

static copy_axis oriented(const transfer *job, int64_t count, int64_t in_array, int64_t in_buffer) {
    return job->gathering ? (copy_axis){count, in_buffer, in_array}
                          : (copy_axis){count, in_array, in_buffer};
}

// Writes the axes of the largest rectangular block that starts at `index` and has at most `limit`
// elements. Returns its size.
static int64_t largest_block(const transfer *job, int group, int64_t index, int64_t limit,
                             copy_axis *axes, int *rank) {
    const gn_walk *walk = &job->operand->walk[group];
    const int64_t step = job->buffer_stride[group];
    if (walk->rank <= 1) {
        axes[(*rank)++] = oriented(job, limit, gn_walk_step(walk), step);
        return limit;
    }
    int slowest = walk->rank - 1;
    int64_t below = 1; // elements in one step along `slowest`
    while (slowest > 0 && index % (below * walk->extent[slowest]) == 0 &&
           below * walk->extent[slowest] <= limit) {
        below *= walk->extent[slowest];
        slowest--;
    }
    const int64_t left_on_axis = walk->extent[slowest] - index / below % walk->extent[slowest];
    const int64_t steps = gn_min(left_on_axis, limit / below);
    const int64_t size = steps * below;
    axes[(*rank)++] = oriented(job, steps, walk->stride[slowest], step * below);
    for (int axis = slowest + 1; axis < walk->rank; axis++) {
        below /= walk->extent[axis];
        axes[(*rank)++] = oriented(job, walk->extent[axis], walk->stride[axis], step * below);
    }
    return size;
}

// A range of a flat index is a few rectangular blocks. This copies every combination of them.
static void copy_groups(const transfer *job, int group, char *array, char *buffer, copy_axis *axes,
                        int rank) {
    if (group == GN_GROUPS) {
        copy_block(job, job->gathering ? buffer : array, job->gathering ? array : buffer, axes,
                   rank);
        return;
    }
    const int64_t step = job->buffer_stride[group];
    const int64_t count = step == 0 ? 1 : job->box->count[group];
    for (int64_t done = 0; done < count;) {
        const int64_t index = job->box->begin[group] + done;
        int block_rank = rank;
        const int64_t size = largest_block(job, group, index, count - done, axes, &block_rank);
        copy_groups(job, group + 1, array + gn_walk_offset(&job->operand->walk[group], index),
                    buffer + done * step, axes, block_rank);
        done += size;
    }
}

static void run_transfer(const gn_operand *operand, const gn_box *box, char *buffer,
                         const int64_t stride[GN_GROUPS], bool gathering, bool cached) {
    if (gn_box_size(box) > 0) {
        const transfer job = {operand,   box,    stride,
                              gathering, cached, gn_dtype_size(operand->dtype)};
        copy_axis axes[MAX_AXES];
        copy_groups(&job, 0, operand->data, buffer, axes, 0);
    }
}

void gn_gather(const gn_operand *from, const gn_box *box, char *buffer,
               const int64_t stride[GN_GROUPS]) {
    run_transfer(from, box, buffer, stride, true, true);
}

void gn_gather_past_cache(const gn_operand *from, const gn_box *box, char *buffer,
                          const int64_t stride[GN_GROUPS]) {
    run_transfer(from, box, buffer, stride, true, false);
}

void gn_scatter(const gn_operand *to, const gn_box *box, const char *buffer,
                const int64_t stride[GN_GROUPS]) {
    run_transfer(to, box, (char *)buffer, stride, false, false);
}
