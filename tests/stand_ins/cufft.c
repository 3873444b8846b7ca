// cuFFT, by the definition of the transform.
#include "stand_in.h"

#include <complex.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    IN_DOUBLE = 0x40,
    FROM_REAL = 0x2a,
    TO_REAL = 0x2c,
    MOST_PLANS = 64,
    ALLOCATION_FAILED = 2,
};

typedef struct {
    bool is_used;
    bool is_single;
    int type; // without its precision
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

static double load(const transform *job, int64_t place) {
    return job->plan.is_single ? ((const float *)job->input)[place]
                               : ((const double *)job->input)[place];
}

static double complex pair(const transform *job, int64_t place) {
    return __builtin_complex(load(job, 2 * place), load(job, 2 * place + 1));
}

static void store(const transform *job, int64_t place, double number) {
    if (job->plan.is_single) {
        ((float *)job->output)[place] = (float)number;
    } else {
        ((double *)job->output)[place] = number;
    }
}

// The element with the opposite frequencies.
static int64_t mirrored(const plan *how, int64_t place) {
    int64_t step = 1;
    for (int axis = how->axes - 1; axis >= 0; step *= how->length[axis--]) {
        const int64_t k = place / step % how->length[axis];
        place += ((how->length[axis] - k) % how->length[axis] - k) * step;
    }
    return place;
}

static double complex element(const transform *job, int64_t place) {
    const int64_t length = job->plan.length[job->plan.axes - 1];
    if (job->plan.type != TO_REAL) {
        return job->plan.type == FROM_REAL ? load(job, place) : pair(job, place);
    }
    if (place % length > length / 2) {
        return conj(element(job, mirrored(&job->plan, place)));
    }
    place = place / length * (length / 2 + 1) + place % length;
    return pair(job, place);
}

static CUresult compute(void *argument) {
    const transform *job = argument;
    const plan *how = &job->plan;
    double complex *halves[2] = {how->work, how->work + how->size};
    for (int64_t i = 0; i < how->size; i++) {
        halves[0][i] = element(job, i);
    }
    int64_t step = 1;
    for (int done = 0; done < how->axes; done++) {
        const int64_t length = how->length[how->axes - 1 - done];
        along(job, length, step, halves[done % 2], halves[1 - done % 2]);
        step *= length;
    }
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): a plan has an axis.
    const int64_t length = how->length[how->axes - 1];
    for (int64_t i = 0, stored = 0; i < how->size; i++) {
        const double complex number = halves[how->axes % 2][i];
        if (how->type == TO_REAL) { // a spectrum that is not that of real numbers gives junk
            store(job, stored++, creal(number) + cimag(number));
        } else if (how->type != FROM_REAL || i % length <= length / 2) {
            store(job, stored++, creal(number));
            store(job, stored++, cimag(number));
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
    *made = (plan){
        .is_used = true, .is_single = !(type & IN_DOUBLE), .type = type & ~IN_DOUBLE, .axes = axes};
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
