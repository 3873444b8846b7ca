// Data races, and correct kernels that look like them.
#include "cases.cuh"

__device__ int counter;
__device__ unsigned tickets;

// Lost updates

BUG(histogram, 1, 64) {
    x[in[T] % 8]++; // here
}

BUG(histogram_of_blocks, 9, 1) {
    x[in[B] % 8]++; // here
}

BUG(shared_sum, 1, 64) {
    __shared__ int sum;
    if (T == 0) sum = 0;
    __syncthreads();
    sum += 1; // here
    __syncthreads();
    if (T == 0) *x = sum;
}

BUG(device_variable, 4, 1) {
    counter += in[B]; // here
}

BUG(volatile_is_not_atomic, 1, 64) {
    if (T % 32 == 0) *(volatile int *)x += 1; // here
}

BUG(minimum_whose_first_is_least, 1, 64) {
    if (-1000 + in[T] < *x) *x = -1000 + in[T]; // here
}

BUG(test_then_set, 2, 32) {
    if (!x[1]) { x[1] = 1; atomicAdd(x, 1); } // here
}

BUG(position_read_before_the_atomic, 2, 32) {
    const int at = *x; // here
    atomicAdd(x, 1); // here
    x[1 + at] = 1;
}

BUG(different_values, 1, 2) {
    *x = T; // here
}

BUG(different_values_in_the_last_block, 200, 4) {
    x[I == 799 ? 0 : I] = I; // here
}

BUG(bits_of_one_word, 1, 32) {
    *x |= 1 << T % 31; // here
}

CORRECT(atomic_histogram, 8, 64, 64) {
    atomicAdd(&x[in[I] % 8], 1);
}

CORRECT(changed_flag, 8, 64, 1) {
    if (in[I] % 3 == 0) *x = 1;
}

CORRECT(flag_that_is_tested_first, 8, 64, 1) {
    __shared__ int flag;
    if (T == 0) flag = 0;
    __syncthreads();
    if (T > 40 && !flag) flag = 1;
    __syncthreads();
    if (B % 2 && !*x) *x = flag;
    if (B == 6 && !*x) *x = 1;
}

CORRECT(all_write_one_value_and_read_it, 2, 64, 128) {
    __shared__ int one;
    one = in[0];
    if (T == 99) one = 7;
    atomicAdd(x, one);
}

CORRECT(loop_around_compare_and_swap, 4, 64, 256 * 257 / 2) {
    int old = *x, assumed;
    do {
        assumed = old;
        old = atomicCAS(x, assumed, assumed + in[I]);
    } while (old != assumed);
}

CORRECT(look_before_an_atomic_maximum, 4, 64, 100) {
    if (in[I] % 101 > *x) atomicMax(x, in[I] % 101);
}

CORRECT(a_level_of_a_search, 2, 32, 2) {
    if (in[I] % 8 == 1 || x[I] == 1) {
        for (int next = 0; next < 64; next += 5) {
            if (x[next] == 0) x[next] = 2;
        }
    }
}

CORRECT(a_level_of_a_search_with_atomics, 2, 32, 1) {
    if (I % 8 == 1 || x[I] == 7) atomicCAS(x + (I + 3) % 64, 0, 1);
    if (I % 8 == 2 || x[64 + I] == 7) atomicMin(x + 64 + (I + 3) % 64, -1);
    if (I == 0) *x = 1;
}

CORRECT(sieve, 1, 30, 168) {
    const int p = T + 2;
    for (int m = x[p] ? 1000 : p * p; m < 1000; m += p) x[m] = 1;
    __syncthreads();
    for (int m = x[p] ? 1000 : 2 * p; m < 1000; m += p) x[m] = 1; // which changes nothing
    __syncthreads();
    for (int m = 2; T == 0 && m < 1000; m++) *x += !x[m];
}

CORRECT(shortest_paths, 1, 64, 14) {
    __shared__ int d[8][8];
    const int i = T / 8, j = T % 8;
    int own = d[i][j] = x[1 + T] = 2 * (i - j) * (i - j);
    for (int k = 0; k < 8; k++) {
        __syncthreads();
        x[1 + T] = min(x[1 + T], x[1 + 8 * i + k] + x[1 + 8 * k + j]);
        d[i][j] = own = min(own, d[i][k] + d[k][j]);
    }
    if (T == 7) *x = (own + x[1 + T]) / 2;
}

BUG(flag_cleared_by_a_thread_that_sets_it, 4, 64) {
    if (I == 0) *x = 0; // here
    if (in[I] % 200 == 1) *x = 1; // here
}

BUG(value_that_its_own_thread_replaces, 1, 64) {
    if (T == 0) *x = 5; // here
    if (T == 0) x[in[0] - 1] = 1;
    if (T == 40) *x = 1; // here
}

BUG(marks_that_are_counted_too_early, 1, 64) {
    x[1 + T] = 1; // here
    if (T == 0) *x = x[64]; // here
}

BUG(maximum_read_after_an_atomic_that_changes_nothing, 1, 64) {
    atomicMax(x + 1, 100 - in[T]); // here
    if (T == 63) *x = x[1]; // here
}

CORRECT(slots_from_an_atomic, 8, 64, 512) {
    x[1 + atomicAdd(x, 1)] = I;
}

// Barriers

BUG(read_after_write, 1, 64) {
    __shared__ int s[64];
    s[T] = T; // here
    if (T >= 32) x[T] = s[T - 32]; // here
}

BUG(read_before_write, 1, 64) {
    __shared__ int s[64];
    s[T] = T; // here
    x[T] = s[63 - T]; // here
}

BUG(tile_overwritten_with_the_same_numbers, 1, 64) {
    __shared__ int s[64];
    for (int round = 0; round < in[1]; round++) {
        s[T] = 1; // here
        __syncthreads();
        x[T] += s[63 - T]; // here
    }
}

BUG(write_after_several_reads, 1, 96) {
    __shared__ int s;
    if (T == 0) s = 1;
    __syncthreads();
    x[T] = s; // here
    __syncwarp();
    if (T == 95) s = 2; // here
}

BUG(scan_in_place, 1, 64) {
    __shared__ int s[64];
    s[T] = 1;
    for (int step = 1; step < 64; step *= 2) {
        __syncthreads();
        if (T >= step) s[T] += s[T - step]; // here
    }
    x[T] = s[T];
}

BUG(maximum_by_a_tree, 1, 128) {
    extern __shared__ int s[];
    s[T] = in[127 - T];
    __syncthreads();
    for (int step = 64; step > 0; step /= 2) {
        if (T < step) s[T] = max(s[T], s[T + step]); // here
    }
    if (T == 0) *x = s[0];
}

BUG(read_before_one_threads_update, 1, 64) {
    x[1 + T] = *x; // here
    __syncwarp();
    if (T == 63) *x += 5; // here
}

BUG(shift_in_place, 1, 64) {
    x[T] = x[T + 1]; // here
}

BUG(barrier_between_blocks, 2, 32) {
    x[I] = I + 1; // here
    __syncthreads();
    x[64 + I] = x[63 - I]; // here
}

BUG(cleared_by_the_first_block, 4, 32) {
    if (I == 0) *x = 0; // here
    __syncthreads();
    atomicAdd(x, 1); // here
}

BUG(atomics_read_too_early, 1, 64) {
    __shared__ int sum;
    if (T == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, 1); // here
    if (T == 63) *x = sum; // here
}

BUG(write_after_many_blocks_have_read, 64, 4) {
    x[1 + I] = *x; // here
    __syncthreads();
    if (I == 255) *x = 1; // here
}

BUG(volatile_across_warps, 1, 128) {
    __shared__ volatile int s[128];
    s[T] = in[T];
    __syncthreads();
    for (int step = 64; step > 0; step /= 2) {
        if (T < step) s[T] += s[T + step]; // here
    }
    if (T == 0) *x = s[0];
}

BUG(volatile_stands_for_no_barrier, 1, 64) {
    __shared__ volatile int s[64];
    s[T] = in[T]; // here
    if (T < 32) x[T] = s[63 - T]; // here
}

CORRECT(global_memory_across_a_barrier, 4, 64, 64) {
    x[I] = in[I];
    __syncthreads();
    const int other = x[I ^ 63];
    __syncthreads();
    x[I] = other;
}

CORRECT(read_in_one_branch_of_a_loop, 1, 64, 10) {
    __shared__ int s;
    if (T == 0) s = 1;
    int sum = 0;
    for (int i = 0; i < in[9]; i++) {
        if (in[T + i] == i + 1) sum += s;
    }
    x[T] = sum;
}

// Neighbours

BUG(a_byte_within_a_word, 1, 2) {
    if (T == 0) *x = 0x01010101; // here
    if (T == 1) ((char *)x)[2] = 5; // here
}

BUG(a_field_of_a_copied_struct, 1, 2) {
    __shared__ int3 s;
    if (T == 0) s = ((const int3 *)in)[1]; // here
    if (T == 1) *x = s.z; // here
}

BUG(copies_that_overlap, 2, 1) {
    memcpy(x + 99 * B, in, 4 * in[99]); // here
}

BUG(small_copies_that_overlap, 1, 2) {
    memcpy(x + 5 * T, in + 6 * T, 24); // here
}

BUG(small_memset_with_no_barrier, 1, 64) {
    __shared__ int s[16];
    if (T == 0) memset(s, 0, sizeof s); // here
    atomicAdd(s + T % 16, 1); // here
}

BUG(one_place_for_all_sines, 1, 2) {
    __sincosf(in[T], (float *)x, (float *)x + 1 + T); // here
}

BUG(one_place_for_all_whole_parts, 1, 2) {
    x[2 + T] = modf(1.5 * in[T], (double *)x); // here
}

BUG(one_place_for_all_exponents, 1, 2) {
    x[1 + T] = frexp(1.0f * in[T], x); // here
}

BUG(one_place_for_all_quotients, 1, 2) {
    x[1 + T] = remquof(in[T], 1, x); // here
}

__device__ int3 added(int3 a, int3 b) {
    return make_int3(a.x + b.x, a.y + b.y, a.z + b.z);
}

BUG(structs_through_a_function, 1, 64) {
    int3 *p = (int3 *)x;
    p[T % 2] = added(p[T % 2], added(((const int3 *)in)[T], ((const int3 *)in)[T + 1])); // here
}

CORRECT(bytes_side_by_side, 4, 3, 0x03020100) {
    __shared__ char s[3];
    s[T] = I;
    __syncthreads();
    ((char *)x)[I] = s[2 - T] - 2 + 2 * T;
}

CORRECT(fields_side_by_side, 1, 64, 3) {
    __shared__ Padded s[32];
    if (T < 32) s[T].tag = 1;
    if (T >= 32) s[T - 32].mass = 2;
    __syncthreads();
    const Padded own = s[T / 2];
    x[T] = own.tag + own.mass;
}

CORRECT(vectors_and_copies_side_by_side, 3, 32, 1) {
    if (B == 0) ((int4 *)x)[T] = ((const int4 *)in)[T];
    if (B > 0) memcpy((char *)(x + 128) + 3 * I, in, in[2]);
}

// Warps

BUG(lanes_with_no_barrier, 1, 32) {
    __shared__ int s[32];
    s[T] = T; // here
    x[T] = s[T ^ 1]; // here
}

BUG(warp_barrier_between_warps, 1, 64) {
    __shared__ int s[64];
    s[T] = T; // here
    __syncwarp();
    x[T] = s[T ^ 32]; // here
}

BUG(lane_outside_the_mask, 1, 32) {
    __shared__ int s[32];
    s[T] = T; // here
    __syncwarp(T < 16 ? 0xffff : 0xffff0000);
    x[T] = s[T ^ 16]; // here
}

BUG(active_mask_orders_nothing, 1, 32) {
    __shared__ int s[32];
    s[T] = T; // here
    const unsigned mask = __activemask();
    x[T] = s[T ^ 1] + (mask & 1); // here
}

BUG(another_tiles_reads, 1, 32) {
    const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    x[1 + T] = *x; // here
    tile.sync();
    if (T == 30) *x = 1; // here
}

BUG(one_warp_barrier_for_each_step, 1, 32) {
    __shared__ int s[64];
    s[T] = s[T + 32] = in[T];
    for (int step = 16; step > 0; step /= 2) {
        __syncwarp();
        s[T] += s[T + step]; // here
    }
    x[T] = s[T];
}

ALLOWED(warp_barriers_shuffles_and_votes, 2, 48, 7) {
    __shared__ int s[3][64];
    const unsigned mask = T < 32 ? ALL : 0xffff;
    s[0][T] = T;
    __syncwarp(mask);
    s[1][T] = s[0][T ^ 1];
    __shfl_sync(mask, 0, 0);
    s[2][T] = s[1][T ^ 2];
    __any_sync(mask, true);
    x[I] = s[2][T ^ 4];
}

CORRECT(masks_that_form_a_chain, 1, 32, 5) {
    __shared__ int s;
    if (T == 2) s = 5;
    if (T == 1 || T == 2) __syncwarp(6);
    if (T == 0 || T == 1) __syncwarp(3);
    if (T == 0) *x = s;
}

CORRECT(tiles, 2, 64, 7) {
    __shared__ int s[64];
    const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    s[T] = T;
    tile.sync();
    const int other = s[T ^ 7];
    tile.sync();
    x[I] = s[T] = other;
}

ALLOWED(volatile_steps_of_one_warp, 1, 32, 32 * 33 / 2) {
    __shared__ int s[64];
    volatile int *v = s;
    v[T] = in[T];
    for (int step = 16; step > 0; step /= 2) {
        if (T < step) v[T] += v[T + step];
    }
    if (T == 0) *x = s[0];
}

ALLOWED(volatile_maximum_with_branches, 1, 32, 63) {
    __shared__ volatile int s[64];
    s[T] = T * 37 % 64;
    s[T + 32] = (T + 32) * 37 % 64;
    if (s[T + 32] > s[T]) s[T] = s[T + 32];
    if (s[T ^ 16] > s[T]) s[T] = s[T ^ 16];
    if (s[T ^ 8] > s[T]) s[T] = s[T ^ 8];
    if (s[T ^ 4] > s[T]) s[T] = s[T ^ 4];
    if (s[T ^ 2] > s[T]) s[T] = s[T ^ 2];
    if (s[T ^ 1] > s[T]) s[T] = s[T ^ 1];
    atomicOr(x, s[T] == 63 ? 63 : 64);
}

ALLOWED(lanes_rejoin_after_a_branch, 1, 32, 32 * 14) {
    __shared__ int s;
    volatile int &v = s;
    v = 0;
    if (T == 31) v = 7;
    const int plain = s;
    atomicAdd(x, plain + v);
}

__device__ void add_neighbour(volatile int *v, int step);

ALLOWED(lanes_rejoin_in_each_round_and_after_a_call, 2, 32, 2 * 32 * 32 * (1 + 2 + 3)) {
    __shared__ volatile int s[32];
    int row = 0;
    while (true) {
        s[T] = ++row;
        for (int step = 16; step > 0; step /= 2) add_neighbour(s, step);
        atomicAdd(x, s[0]);
        if (row == in[2]) break;
        if (T < 31) continue;
        s[0] = -1;
    }
}

__device__ void add_neighbour(volatile int *v, int step) {
    if (T >= step) return;
    v[T] += v[T + step];
}

__host__ __device__ constexpr int doubled(int n) {
    for (int i = 0; i < 1; i++) n *= 2;
    return n;
}

ALLOWED(lanes_keep_step_through_any_statement, 1, 32, 32 * 33 / 2) {
    constexpr auto lanes = [] { return doubled(16); };
    __shared__ volatile int s[lanes()];
    struct Scan {
        __device__ static void by(volatile int *v, int step) {
            v[T] += T >= step ? v[T - step] : 0;
        }
    };
    const auto by = [&](int step) {
        if (T >= step) s[T] += s[T - step];
    };
    s[T] = 1;
    Scan::by(s, 1);
    switch (T / 2) {
    case 0: break;
    default: by(2);
    }
    if (T < 4) goto skipped;
    by(4);
skipped:
#pragma unroll
    for (int step; (step = 8) > in[0];) {
        do by(step); while ((step *= 2) < 32);
        break;
    }
    atomicAdd(x, s[31 - T]);
}

ALLOWED(histogram_with_tags, 1, 32, 8) {
    volatile int *bin = x + 1 + in[T] % 4;
    int tagged;
    do {
        tagged = T << 8 | (*bin & 255) + 1;
        *bin = tagged;
    } while (*bin != tagged);
    if (T == 0) *x = *bin & 255;
}

BUG(volatile_histogram_of_one_warp, 1, 32) {
    ((volatile int *)x)[in[T] % 4]++; // here
}

BUG(plain_race_beside_volatile_steps, 1, 32) {
    __shared__ volatile int s[32];
    s[T] = T;
    const int one = s[T ^ 1] / 32 + 1;
    const int count = *x;
    *x = count + one; // here
}

ALLOWED(flag_from_a_later_lane, 1, 32, 5) {
    volatile int *flag = x + 1;
    if (T == 0) while (!*flag) {}
    else if (T == 31) *flag = 5;
    if (T == 0) *x = *flag;
}

// Fences

__device__ bool is_last() {
    __shared__ bool last;
    if (T == 0) last = atomicInc(&tickets, gridDim.x - 1) == gridDim.x - 1;
    __syncthreads();
    return last;
}

BUG(last_block_with_no_fence, 8, 32) {
    x[1 + I] = 1; // here
    __syncthreads();
    if (is_last()) atomicAdd(x, x[1 + T]); // here
}

BUG(volatile_last_block_with_no_fence, 8, 1) {
    volatile int *parts = x + 1;
    parts[B] = 1; // here
    for (int i = is_last() ? 0 : 8; i < 8; i++) *x += parts[i]; // here
}

BUG(fence_for_the_block_only, 8, 1) {
    x[1 + B] = 1; // here
    __threadfence_block();
    if (is_last()) *x = x[1]; // here
}

BUG(fence_before_the_write, 8, 1) {
    __threadfence();
    x[1 + B] = 1; // here
    if (is_last()) *x = x[1]; // here
}

BUG(fence_by_one_thread_with_no_barrier, 8, 64) {
    x[1 + I] = 1; // here
    if (T == 0) __threadfence();
    if (is_last()) atomicAdd(x, x[1 + T]); // here
}

BUG(fence_with_no_flag, 2, 1) {
    if (B == 0) x[1] = 1; // here
    __threadfence();
    if (B == 1) *x = x[1]; // here
}

BUG(lock_with_no_fence, 4, 1) {
    while (atomicCAS(x + 1, 0, 1)) {}
    *x += 1; // here
    atomicExch(x + 1, 0);
}

BUG(two_locks_for_one_number, 4, 1) {
    while (atomicCAS(x + 1 + B % 2, 0, 1)) {}
    *x += 1; // here
    __threadfence();
    atomicExch(x + 1 + B % 2, 0);
}

BUG(flag_with_no_fence, 2, 1) {
    volatile int *flag = x + 1;
    if (B == 1) { x[2] = 5; *flag = 1; } // here
    if (B == 0) { while (!*flag) {} *x = x[2]; } // here
}

BUG(flag_that_is_not_volatile, 1, 64) {
    if (T == 63) x[1] = 1; // here
    while (T == 0 && !x[1]) clock(); // here
}

ALLOWED(last_block_after_each_threads_fence, 8, 64, 512) {
    x[1 + I] = 1;
    __threadfence();
    __syncthreads();
    for (int i = is_last() ? T : 512; i < 512; i += 64) atomicAdd(x, x[1 + i]);
}

CORRECT(last_block_after_one_threads_fence, 8, 64, 512) {
    x[2 + I] = 1;
    __syncthreads();
    if (T != 0) return;
    __threadfence();
    if (atomicAdd(x + 1, 1) != 7) return;
    __threadfence();
    for (int i = 0; i < 512; i++) *x += x[2 + i];
    x[1] = 0;
}

CORRECT(total_read_by_the_last_block, 8, 32, 256) {
    atomicAdd(x + 1, 1);
    __threadfence();
    __syncthreads();
    if (is_last() && T == 5) *x = x[1];
}

CORRECT(lock, 4, 64, 256) {
    while (atomicCAS(x + 1, 0, 1)) {}
    __threadfence();
    *x += 1;
    __threadfence();
    atomicExch(x + 1, 0);
}

CORRECT(lock_around_volatile_data, 2, 40, 80) {
    while (atomicExch(x + 1, 1)) {}
    __threadfence();
    *(volatile int *)x += 1;
    __threadfence();
    x[1] = 0;
}

CORRECT(lock_in_shared_memory, 1, 64, 64) {
    __shared__ int held, sum;
    if (T == 0) held = sum = 0;
    __syncthreads();
    while (atomicCAS(&held, 0, 1)) {}
    __threadfence_block();
    sum += 1;
    __threadfence_block();
    atomicExch(&held, 0);
    __syncthreads();
    if (T == 0) *x = sum;
}

CORRECT(flag_from_a_later_warp, 1, 64, 5) {
    volatile int *flag = x + 1;
    if (T == 63) { x[2] = 5; __threadfence_block(); *flag = 1; }
    if (T == 0) { while (!*flag) {} __threadfence_block(); *x = x[2]; }
}

CORRECT(turns_from_the_last_block_down, 6, 1, 543210) {
    volatile int *turn = x + 1;
    while (*turn != 5 - B) {}
    __threadfence();
    *x = 10 * *x + B;
    __threadfence();
    *turn += 1;
}

CORRECT(barrier_for_the_grid, 8, 32, 256) {
    __shared__ int own[32];
    own[T] = in[I];
    __syncthreads();
    x[256 + I] = own[T];
    __syncthreads();
    if (T == 0) {
        __threadfence();
        atomicAdd(x + 1000, 1);
        while (atomicAdd(x + 1000, 0) < 8) {}
        __threadfence();
    }
    __syncthreads();
    x[I] = x[511 - I] + own[T] - in[I];
}

CORRECT(search_that_stops_early, 4, 64, 1) {
    volatile int *found = x;
    for (int i; !*found && (i = atomicAdd(x + 1, 1)) < 1024;) {
        if (in[i] % 300 == 0) *found = 1;
    }
}
