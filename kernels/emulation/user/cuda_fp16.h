// The toolkit's header has half's arithmetic for the host. This adds what it has only for a GPU.
#pragma once

#include_next <cuda_fp16.h>

#define GN_OF_HALF(name, wide)                                                                     \
    inline __half name(__half x) {                                                                 \
        return __double2half(wide(static_cast<double>(__half2float(x))));                          \
    }

GN_OF_HALF(hsqrt, sqrt)
GN_OF_HALF(hrsqrt, rsqrt)
GN_OF_HALF(hrcp, 1 /)
GN_OF_HALF(hexp, exp)
GN_OF_HALF(hlog, log)
GN_OF_HALF(hsin, sin)
GN_OF_HALF(hcos, cos)
GN_OF_HALF(hfloor, floor)
GN_OF_HALF(hceil, ceil)

#undef GN_OF_HALF

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these names are CUDA's
inline __half __hfma(__half a, __half b, __half c) {
    return __double2half(static_cast<double>(__half2float(a)) * __half2float(b) + __half2float(c));
}

inline __half2 __hfma2(__half2 a, __half2 b, __half2 c) {
    return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
