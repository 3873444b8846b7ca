// Uses of memory that nothing wrote, and correct kernels that look like them.
#include "cases.cuh"

// Shared memory

BUG(never_written, 1, 32) {
    __shared__ int s[32];
    x[T] = s[T]; // here
}

BUG(partly_written, 1, 64) {
    extern __shared__ int s[];
    if (T < 63) s[T] = 1;
    __syncthreads();
    x[T] = s[63 - T]; // here
}

BUG(written_by_an_earlier_block, 2, 32) {
    __shared__ int s[32];
    if (B == 0) s[T] = T;
    __syncthreads();
    x[I] = s[31 - T]; // here
}

BUG(histogram_that_is_not_cleared, 1, 64) {
    __shared__ int bins[8];
    atomicAdd(&bins[in[T] % 8], 1); // here
    __syncthreads();
    if (T < 8) x[T] = bins[T];
}

BUG(flag_that_is_not_cleared, 1, 32) {
    __shared__ int found;
    if (in[T] < 0) found = 1;
    __syncthreads();
    if (found) x[T] = 1; // here
}

BUG(maximum_over_too_many, 1, 32) {
    __shared__ float s[32];
    if (T < 20) s[T] = in[T];
    __syncthreads();
    float most = 0;
    for (int i = 0; i < in[31]; i++) most = fmaxf(most, s[i]); // here
    x[T] = __float_as_int(most);
}

BUG(zero_times_junk, 1, 32) {
    __shared__ float s[32];
    if (T < 20) s[T] = in[T];
    __syncthreads();
    x[T] = s[31 - T] * (T < 12 ? in[0] - 1 : 1) >= -1; // here
}

BUG(used_after_a_harmless_read, 1, 32) {
    __shared__ int s[64];
    s[T] = 1;
    __syncthreads();
    const int unused = s[T + 32];
    __syncthreads();
    x[T] = (in[T] < 0 ? unused : 0) + s[T + 1]; // here
}

BUG(field_of_a_copied_struct, 1, 2) {
    __shared__ int3 s[2];
    s[T].x = s[T].y = 1;
    __syncthreads();
    memcpy(x + 3 * T, &s[1 - T], in[11]); // here
}

BUG(junk_as_an_index, 1, 1) {
    __shared__ int at;
    x[at] = 1; // here
}

CORRECT(tile_copied_whole, 2, 64, 20) {
    __shared__ int a[64], b[64];
    if (T < 20) a[T] = in[T];
    __syncthreads();
    b[63 - T] = a[T];
    __syncthreads();
    if (T < 20) x[I] = b[44 + T];
}

CORRECT(idle_threads_compute_with_junk, 2, 32, 3) {
    __shared__ float s[33];
    if (T < 20) s[T] = in[T];
    __syncthreads();
    const int sum = s[T] + s[T + 1];
    const int first = __shfl_sync(ALL, sum, 0);
    if (T < 19) x[I] = first;
}

CORRECT(idle_threads_shift_by_junk, 2, 32, 2) {
    __shared__ int s[32];
    if (T < 20) s[T] = in[T];
    __syncthreads();
    const int bit = 1 << s[T], half = 1 << (s[T] - 1);
    if (T < 20) x[I] = bit / half;
}

ALLOWED(volatile_steps_past_the_end, 1, 32, 32 * 33 / 2) {
    __shared__ volatile int s[64];
    s[T] = in[T];
    for (int step = 16; step > 0; step /= 2) s[T] += s[T + step];
    if (T == 0) *x = s[0];
}

CORRECT(the_junks_own_value, 1, 32, 0xa7) {
    __shared__ unsigned char s[32];
    s[T] = 0xa6 + in[0];
    __syncthreads();
    x[T] = s[31 - T];
}

CORRECT(written_by_the_c_library, 1, 1, 4) {
    __shared__ int exponent;
    int own;
    frexpf(in[1], &exponent);
    frexp(1.0 * in[1], &own);
    *x = exponent + own;
}

// Locals

BUG(sum, 1, 1) {
    int total;
    for (int i = 0; i < 8; i++) total += in[i]; // here
    *x = total;
}

BUG(set_in_one_branch, 1, 32) {
    int sign;
    if (in[T] < 32) sign = 1;
    x[T] = sign; // here
}

BUG(second_of_a_declaration, 1, 32) {
    float a = in[T], b, c = 2;
    x[T] = a * c < b; // here
}

BUG(element_of_an_array, 1, 1) {
    int sums[2][4];
    for (int i = 0; i < in[6]; i++) sums[i / 4][i % 4] = i;
    *x = sums[1][in[2]]; // here
}

BUG(field_of_a_struct, 1, 1) {
    int2 pair;
    pair.x = in[0];
    *x = pair.x + pair.y; // here
}

BUG(counter_of_a_loop, 1, 1) {
    for (unsigned i; i < 8; i++) x[i] = 1; // here
}

BUG(pointer, 1, 1) {
    int *to;
    if (in[0] < 0) to = x;
    *to = 1; // here
}

BUG(left_from_the_last_round, 1, 1) {
    for (int i = 0; i < in[1]; i++) {
        bool is_first;
        if (i == 0) is_first = true;
        x[i] = is_first ? 5 : 6; // here
    }
}

__device__ void find(const int *in, int key, int &at) {
    if (in[0] == key) at = 0;
}

BUG(result_that_a_function_leaves_out, 1, 1) {
    int at;
    find(in, 5, at);
    *x = at; // here
}

CORRECT(set_and_used_under_one_condition, 2, 32, 1) {
    int value;
    if (in[T] < 20) value = in[T];
    __syncthreads();
    if (in[T] <= 19) x[I] = value;
}

CORRECT(broadcast_from_one_lane, 2, 32, 1) {
    int value;
    if (T == 0) value = in[B];
    x[I] = __shfl_sync(ALL, value, 0);
}

CORRECT(set_by_a_function, 1, 1, 1) {
    int at, found = (find(in, 1, at), 1);
    float sine, cosine;
    sincosf(in[0] - 1, &sine, &cosine);
    *x = at + found * cosine;
}

#define KEPT __shared__

struct Seven {
    int value = 7;
};

CORRECT(what_only_looks_like_a_plain_local, 1, 1, 20) {
    struct Own {
        int a, b;
    };
    Seven seven;
    KEPT int kept[2];
    int a = 1, b = 2, c;
    const Own own = {a < b, b > a};
    kept[in[0]] = c = 8, a;
    switch (in[0]) {
        int early;
    case 1:
        early = 2;
        int late;
        late = early;
    default:
        c += 1;
    }
    *x = seven.value + kept[1] + own.a + own.b + c - 8 + b;
}

CORRECT(a_case_past_a_local, 1, 1, 1) {
    switch (in[0]) {
    case 0: {
        int skipped;
        x[1] = skipped;
        {
        case 1:
            *x = 1;
        }
    }
    }
}

CORRECT(a_jump_past_a_local, 1, 1, 1) {
    if (in[0] == 1) goto done;
    int skipped;
    x[1] = skipped;
done:
    *x = 1;
}
