// Just enough of what NVRTC predefines for clang-tidy to read the kernels as plain C++.
#pragma once
#pragma clang system_header

#define __CUDACC_RTC__
#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__ inline
#define __constant__
#define __shared__
#define __align__(bytes)

struct uint4 {
    unsigned x, y, z, w;
};
extern const uint4 threadIdx, blockIdx, gridDim;

template <class T>
T __ldg(const T *address);
template <class T>
T __ldcs(const T *address);
template <class T>
void __stcs(T *address, T value);
template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance);
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits);
template <class T>
T __shfl_sync(unsigned mask, T value, int lane);
template <class T>
void __stcg(T *address, T value);
bool __any_sync(unsigned mask, bool value);
unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift);
unsigned __dp4a(unsigned a, unsigned b, unsigned sum);
__SIZE_TYPE__ __cvta_generic_to_shared(const void *pointer);
unsigned __umulhi(unsigned a, unsigned b);
int __clz(int x);
int min(int a, int b);
int max(int a, int b);
void __syncthreads();
void __syncwarp();
unsigned long long __umul64hi(unsigned long long a, unsigned long long b);

template <class T>
bool isinf(T x);
template <class T>
bool isnan(T x);
template <class T>
bool isfinite(T x);

extern "C" {
void *memcpy(void *to, const void *from, __SIZE_TYPE__ bytes);
double fabs(double x);
double sqrt(double x);
double ceil(double x);
double rint(double x);
double fmin(double a, double b);
double fmax(double a, double b);
double ldexp(double x, int exponent);
double fma(double a, double b, double c);
float fmaf(float a, float b, float c);
}
