#include "cpu/vector_math.h"

#include "cpu/simd.h"

#include <dlfcn.h>
#include <stdio.h>

enum {
    WIDEST = 64 // bytes of a vector
};

// Floats and doubles are passed in the same registers, so one type serves for both.
typedef double vector_256 __attribute__((vector_size(32)));
typedef double vector_512 __attribute__((vector_size(64)));

typedef struct {
    const char *data;
    int64_t stride; // from one vector to the next
} vectors;

GN_TARGET_AVX2 static void call_256(void *function, const vectors *operand, int operands,
                                    char *result, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        vector_256 a;
        vector_256 b;
        memcpy(&a, operand[0].data + i * operand[0].stride, sizeof a);
        memcpy(&b, operand[1].data + i * operand[1].stride, sizeof b);
        a = operands == 1 ? ((vector_256 (*)(vector_256))function)(a)
                          : ((vector_256 (*)(vector_256, vector_256))function)(a, b);
        memcpy(result + i * sizeof a, &a, sizeof a);
    }
}

GN_TARGET_AVX512 static void call_512(void *function, const vectors *operand, int operands,
                                      char *result, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        vector_512 a;
        vector_512 b;
        memcpy(&a, operand[0].data + i * operand[0].stride, sizeof a);
        memcpy(&b, operand[1].data + i * operand[1].stride, sizeof b);
        a = operands == 1 ? ((vector_512 (*)(vector_512))function)(a)
                          : ((vector_512 (*)(vector_512, vector_512))function)(a, b);
        memcpy(result + i * sizeof a, &a, sizeof a);
    }
}

typedef struct {
    void *address;
    int operands;
    int64_t size; // of an element
    int64_t lanes;
} library_function;

static void call(const library_function *f, const vectors *operand, char *result, int64_t count) {
    (f->lanes * f->size == WIDEST ? call_512 : call_256)(f->address, operand, f->operands, result,
                                                         count);
}

// A vector of up to `count` elements, of which the last is repeated to fill it.
static vectors padded(const library_function *f, const char *elements, int64_t count, char *room) {
    for (int64_t lane = 0; lane < f->lanes; lane++) {
        memcpy(room + lane * f->size, elements + gn_min(lane, count - 1) * f->size,
               (size_t)f->size);
    }
    return (vectors){room, 0};
}

// The last few elements go through the same function, so that a value never depends on its place.
static void vector_loop(char **argument, const intptr_t *count, const intptr_t *stride,
                        void *data) {
    const library_function *f = data;
    char room[3][WIDEST] = {{0}};
    const int which[2] = {0, f->operands - 1}; // a function of one operand ignores the second
    vectors operand[2];
    for (int i = 0; i < 2; i++) {
        operand[i] = stride[which[i]] ? (vectors){argument[which[i]], f->lanes * f->size}
                                      : padded(f, argument[which[i]], 1, room[i]);
    }
    const int64_t left = *count % f->lanes;
    const int64_t done = (*count - left) * f->size;
    call(f, operand, argument[f->operands], *count / f->lanes);
    if (left == 0) {
        return;
    }
    for (int i = 0; i < 2; i++) {
        if (stride[which[i]]) {
            operand[i] = padded(f, argument[which[i]] + done, left, room[i]);
        }
    }
    call(f, operand, room[2], 1);
    memcpy(argument[f->operands] + done, room[2], (size_t)(left * f->size));
}

// By the name that x86-64's vector ABI gives it. The processor chooses the width, as it does for
// NumPy's loops, so that GPUNUM_SIMD changes no bit.
static library_function look_up(const char *name, gn_dtype dtype, int operands) {
    static void *library;
    library = library ? library : dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL);
    const gn_simd level = gn_simd_best();
    const int64_t size = gn_dtype_size(dtype);
    library_function f = {NULL, operands, size, (16 << level) / size};
    if (library && level != GN_SIMD_BASELINE) {
        char symbol[32];
        (void)snprintf(symbol, sizeof symbol, "_ZGV%cN%d%s_%s%s",
                       level == GN_SIMD_AVX512 ? 'e' : 'd', (int)f.lanes,
                       operands == 1 ? "v" : "vv", name, dtype == GN_FLOAT32 ? "f" : "");
        f.address = dlsym(library, symbol);
    }
    return f;
}

void gn_use_vector_math(const char *name, gn_tape_entry *entry) {
    static struct {
        const char *ufunc;
        const char *name;
        library_function found[2]; // for float32 and float64
    } table[] = {
        {.ufunc = "exp", .name = "exp"},       {.ufunc = "exp2", .name = "exp2"},
        {.ufunc = "expm1", .name = "expm1"},   {.ufunc = "log", .name = "log"},
        {.ufunc = "log2", .name = "log2"},     {.ufunc = "log10", .name = "log10"},
        {.ufunc = "log1p", .name = "log1p"},   {.ufunc = "cbrt", .name = "cbrt"},
        {.ufunc = "sin", .name = "sin"},       {.ufunc = "cos", .name = "cos"},
        {.ufunc = "tan", .name = "tan"},       {.ufunc = "arcsin", .name = "asin"},
        {.ufunc = "arccos", .name = "acos"},   {.ufunc = "arctan", .name = "atan"},
        {.ufunc = "sinh", .name = "sinh"},     {.ufunc = "cosh", .name = "cosh"},
        {.ufunc = "tanh", .name = "tanh"},     {.ufunc = "arcsinh", .name = "asinh"},
        {.ufunc = "arccosh", .name = "acosh"}, {.ufunc = "arctanh", .name = "atanh"},
        {.ufunc = "erf", .name = "erf"},       {.ufunc = "erfc", .name = "erfc"},
        {.ufunc = "power", .name = "pow"},     {.ufunc = "arctan2", .name = "atan2"},
        {.ufunc = "hypot", .name = "hypot"},
    };
    const gn_dtype dtype = entry->dtype[0];
    for (size_t i = 0; gn_is_float(dtype) && i < sizeof table / sizeof *table; i++) {
        if (strcmp(name, table[i].ufunc) != 0) {
            continue;
        }
        library_function *f = &table[i].found[dtype == GN_FLOAT64];
        if (!f->operands) {
            *f = look_up(table[i].name, dtype, entry->arguments - 1);
        }
        if (f->address) {
            entry->loop = vector_loop;
            entry->data = f;
        }
    }
}
