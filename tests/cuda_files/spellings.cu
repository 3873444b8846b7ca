// What a GPU's compilers take, and the host's would not as it stands.
#include "cases.cuh"

#define REVERSE(s) (s)[T] = T; __syncthreads(); x[T] = (s)[31 - T]
#define DYNAMIC(type, name) extern __shared__ type name[]
#define EXTERNAL extern

extern __shared__ int everywhere[];
extern __shared__ int everywhere[];
extern "C" __shared__ short with_linkage[];
namespace pool {
extern __device__ __shared__ __align__(16) unsigned char bytes[];
}

// The host's C library has these names too.
__device__ float index = 31;
__device__ unsigned random() { return 31; }

template <class Item>
struct Dynamic {
    __device__ operator Item *() {
        extern __shared__ __align__(sizeof(Item)) Item items[];
        return items;
    }
};

template <class Item, int>
struct Box {
    Item item;
};

CORRECT(shared_before_extern, 1, 32, 31) {
    __shared__ extern float a[]; REVERSE(a);
}

CORRECT(the_type_first, 1, 32, 31) {
    unsigned volatile extern __shared__ b
        [ ]; REVERSE(b);
}

CORRECT(by_macros, 1, 32, 31) {
    DYNAMIC(int, c);
    EXTERNAL __shared__ int d[];
    c[T] = T; __syncthreads(); x[T] = d[31 - T];
}

CORRECT(several_at_once, 1, 32, 31) {
    extern __shared__ int e[], rows[][4], *pointers[];
    e[T] = T; __syncthreads(); x[T] = rows[7 - T / 4][3 - T % 4] + ((int *)pointers)[0];
}

CORRECT(with_attributes, 1, 32, 31) {
    alignas(16) extern __shared__ Box<double, 2> f[] __attribute__((aligned(16)));
    REVERSE((double *)f);
}

CORRECT(through_a_typedef, 1, 32, 31) {
    typedef int Numbers[];
    extern __shared__ Numbers g;
    extern __shared__ int (h)[];
    g[T] = T; __syncthreads(); x[T] = h[31 - T];
}

CORRECT(outside_the_function, 1, 32, 31) {
    everywhere[T] = T; __syncthreads();
    x[T] = (pool::bytes[124 - 4 * T] + with_linkage[62 - 2 * T]) / 2;
}

CORRECT(in_a_template, 1, 32, 31) {
    double *i = Dynamic<double>(); REVERSE(i);
}

CORRECT(with_a_size_it_is_static, 1, 32, 31) {
    extern __shared__ int sized[1000];
    REVERSE(sized + 900);
}

CORRECT(static_with_attributes, 1, 32, 31) {
    alignas(8) static __shared__ Box<int, 1> j[32], k[2];
    REVERSE((int *)j);
}

CORRECT(clocks, 1, 32, 1) {
    const clock_t start = clock();
    const long long wide = clock64();
    while (clock64() - wide < 100000) {}
    x[T] = clock() != start;
}

CORRECT(names_of_the_c_library, 1, 1, 62) {
    asm volatile("" ::: "memory");
    *x = index + random();
}
