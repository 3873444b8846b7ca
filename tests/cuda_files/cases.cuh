// What the files of small kernels share. tests/emulated_cases.py joins each file's into one kernel.
//
// Each case gets 1024 zeros in x, and the numbers from 1 to 1024 in `in`. A bug's error must name
// the lines that end in "// here", and no others. A correct case must leave `answer` in x[0].
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

#define BUG(name, blocks, threads) __device__ void name(int *x, const int *in)
#define CORRECT(name, blocks, threads, answer) __device__ void name(int *x, const int *in)
// It is common, and the emulator lets it pass, but CUDA does not promise its answer.
#define ALLOWED CORRECT

#define T threadIdx.x
#define B blockIdx.x
#define I (B * blockDim.x + T)

constexpr unsigned ALL = 0xffffffff;

struct Padded {
    char tag;
    double mass;
};
