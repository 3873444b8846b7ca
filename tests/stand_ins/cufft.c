// cuFFT, by the definition of the transform.
#include "stand_in.h"

#include <complex.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    SINGLE_COMPLEX = 0x29,
    MOST_PLANS = 64,
    ALLOCATION_FAILED = 2,
};

typedef struct {
    bool is_used;
    bool is_single;
    int axes;
    int64_t length[3];
    int64_t size; // in elements, of all the batch
    CUstream stream;
    double complex *work;
} plan;

typedef struct {
    plan plan;
    const void *input;
    void *output;
    int direction;
} transform;

static plan plans[MOST_PLANS];

static void along(const transform *job, int64_t length, int64_t step, const double complex *from,
                  double complex *to) {
    double complex *roots = malloc((size_t)length * sizeof *roots);
    for (int64_t k = 0; k < length; k++) {
        roots[k] = cexp(job->direction * 2 * M_PI * I * (double)k / (double)length);
    }
    for (int64_t i = 0; i < job->plan.size; i++) {
        const int64_t k = i / step % length;
        to[i] = 0;
        for (int64_t n = 0; n < length; n++) {
            to[i] += from[i + (n - k) * step] * roots[k * n % length];
        }
    }
    free(roots);
}

static CUresult compute(void *argument) {
    const transform *job = argument;
    const plan *how = &job->plan;
    double complex *halves[2] = {how->work, how->work + how->size};
    for (int64_t i = 0; i < how->size; i++) {
        halves[0][i] = how->is_single ? ((const float complex *)job->input)[i]
                                      : ((const double complex *)job->input)[i];
    }
    int64_t step = 1;
    for (int done = 0; done < how->axes; done++) {
        const int64_t length = how->length[how->axes - 1 - done];
        along(job, length, step, halves[done % 2], halves[1 - done % 2]);
        step *= length;
    }
    for (int64_t i = 0; i < how->size; i++) {
        if (how->is_single) {
            ((float complex *)job->output)[i] = (float complex)halves[how->axes % 2][i];
        } else {
            ((double complex *)job->output)[i] = halves[how->axes % 2][i];
        }
    }
    return CUDA_SUCCESS;
}

// NOLINTBEGIN(misc-use-internal-linkage): gpunum looks these up by name
int cufftCreate(int *handle) {
    for (*handle = 0; *handle < MOST_PLANS; ++*handle) {
        if (!plans[*handle].is_used) {
            plans[*handle].is_used = true;
            return 0;
        }
    }
    return ALLOCATION_FAILED;
}

int cufftDestroy(int handle) {
    plans[handle] = (plan){.is_used = false};
    return 0;
}

int cufftSetAutoAllocation(void) {
    return 0;
}

// The arrays are packed, so the six arguments about their layout go unread.
int cufftMakePlanMany64(int handle, int axes, const int64_t *length, const void *in,
                        int64_t in_step, int64_t in_distance, const void *out, int64_t out_step,
                        int64_t out_distance, int type, int64_t batch, size_t *work_bytes) {
    (void)in, (void)in_step, (void)in_distance, (void)out, (void)out_step, (void)out_distance;
    plan *made = &plans[handle];
    *made = (plan){.is_used = true, .is_single = type == SINGLE_COMPLEX, .axes = axes};
    made->size = batch;
    stand_in.fourier_plans++;
    for (int axis = 0; axis < axes; axis++) {
        made->length[axis] = length[axis];
        made->size *= length[axis];
    }
    *work_bytes = 2 * (size_t)made->size * sizeof(double complex);
    return setting("STAND_IN_CUFFT_CODE", 0);
}

int cufftSetStream(int handle, CUstream stream) {
    plans[handle].stream = stream;
    return 0;
}

int cufftSetWorkArea(int handle, void *work) {
    plans[handle].work = work;
    return 0;
}

int cufftXtExec(int handle, const void *input, void *output, int direction) {
    transform *job = malloc(sizeof *job);
    *job = (transform){plans[handle], input, output, direction};
    enqueue(job->plan.stream, compute, job);
    return 0;
}
// NOLINTEND(misc-use-internal-linkage)
