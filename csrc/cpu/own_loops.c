// The last argument of a loop is its result, and overlaps no other. Arguments have no gaps, except
// where a loop says that one is uniform.
#include "cpu/own_loops.h"

#include "cpu/cast.h"
#include "cpu/simd.h"
#include "portable/formula.h"
#include "portable/polyval.h"
#include "portable/random.h"

#include <ctype.h>

typedef struct {
    gn_dtype from;
    gn_dtype to;
} dtype_pair;

#define LOOP_PARAMETERS                                                                            \
    (char **argument, const intptr_t *count, __attribute__((unused)) const intptr_t *stride,       \
     __attribute__((unused)) void *data)

static gn_dtype result_of(const void *data) {
    return ((const dtype_pair *)data)->to;
}

static void cast LOOP_PARAMETERS {
    const dtype_pair *pair = data;
    gn_cast_run(pair->from, pair->to, argument[0], argument[1], *count);
}

static void reinterpret LOOP_PARAMETERS {
    memcpy(argument[1], argument[0], *count * sizeof(gn_bits));
}

// Repeats a uniform value.
GN_INLINE void spread_typed(gn_dtype dtype, const char *value, char *restrict result,
                            int64_t count) {
    const gn_bits bits = gn_load(dtype, value);
    for (int64_t i = 0; i < count; i++) {
        gn_store(dtype, result + i * gn_dtype_size(dtype), bits);
    }
}

GN_INLINE void where_typed(gn_dtype dtype, char **argument, char *restrict result, int64_t count) {
    const char *condition = argument[0];
    const char *if_true = argument[1];
    const char *if_false = argument[2];
    const int64_t size = gn_dtype_size(dtype);
    for (int64_t i = 0; i < count; i++) {
        const gn_bits a = gn_load(dtype, if_true + i * size);
        const gn_bits b = gn_load(dtype, if_false + i * size);
        const gn_bits mask = condition[i] ? ~(gn_bits)0 : 0;
        gn_store(dtype, result + i * size, (a & mask) | (b & ~mask));
    }
}

// Only the size matters, and a selection among integers vectorises best.
GN_INLINE void where_sized(int64_t size, char **argument, int64_t count) {
    if (size == 8) {
        where_typed(GN_UINT64, argument, argument[3], count);
    } else if (size == 4) {
        where_typed(GN_UINT32, argument, argument[3], count);
    } else if (size == 2) {
        where_typed(GN_UINT16, argument, argument[3], count);
    } else {
        where_typed(GN_UINT8, argument, argument[3], count);
    }
}

GN_INLINE void multiply_add_typed(gn_dtype dtype, char **argument, char *restrict result,
                                  int64_t count) {
    const char *a = argument[0];
    const char *b = argument[1];
    const char *c = argument[2];
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = i * gn_dtype_size(dtype);
        gn_store(dtype, result + at,
                 gn_multiply_add(dtype, gn_load(dtype, a + at), gn_load(dtype, b + at),
                                 gn_load(dtype, c + at)));
    }
}

// NumPy's loop raises from inside, which needs the GIL.
static void integer_power LOOP_PARAMETERS {
    const gn_dtype dtype = result_of(data);
    for (int64_t i = 0; i < *count; i++) {
        const int64_t at = i * gn_dtype_size(dtype);
        gn_store(
            dtype, argument[2] + at,
            gn_integer_power(gn_load(dtype, argument[0] + at), gn_load(dtype, argument[1] + at)));
    }
}

static const char *table_at(const char *address) {
    const char *table = NULL;
    memcpy((void *)&table, address, sizeof table);
    return table;
}

// The points come first. The two tables' addresses and their length are uniform.
static void interp LOOP_PARAMETERS {
    const double *xp = (const double *)table_at(argument[1]);
    const double *fp = (const double *)table_at(argument[2]);
    const int64_t length = (int64_t)gn_load(GN_INT64, argument[3]);
    for (int64_t i = 0; i < *count; i++) {
        const double x = gn_double_of(gn_load(GN_FLOAT64, argument[0] + i * 8));
        gn_store(GN_FLOAT64, argument[4] + i * 8,
                 gn_double_bits(gn_interpolate(x, xp, fp, length)));
    }
}

// The positions; then the table, its length, and the value for a position outside it.
GN_INLINE void gather_typed(gn_dtype dtype, char **argument, char *restrict result, int64_t count) {
    const char *positions = argument[0];
    const char *table = table_at(argument[1]);
    const gn_bits length = gn_load(GN_INT64, argument[2]);
    const gn_bits outside = gn_load(dtype, argument[3]);
    const int64_t size = gn_dtype_size(dtype);
    for (int64_t i = 0; i < count; i++) {
        const gn_bits at = gn_load(GN_INT64, positions + i * 8);
        const gn_bits found = gn_load(dtype, table + (at < length ? at : 0) * size);
        gn_store(dtype, result + i * size, at < length ? found : outside);
    }
}

static void gather LOOP_PARAMETERS {
    GN_WITH_CONSTANT_DTYPE(result_of(data), gather_typed, argument, argument[4], *count);
}

// The values; then the table, its length, and whether to go past equal elements. All take each
// step together, so that their loads overlap.
GN_INLINE void search_typed(gn_dtype dtype, char **argument, int64_t *restrict found,
                            int64_t count) {
    const char *values = argument[0];
    const char *table = table_at(argument[1]);
    const bool is_right = *argument[3];
    const int64_t size = gn_dtype_size(dtype);
    memset(found, 0, (size_t)count * sizeof *found);
    for (int64_t span = (int64_t)gn_load(GN_INT64, argument[2]) + 1; span > 1; span -= span / 2) {
        for (int64_t i = 0; i < count; i++) {
            const gn_bits element = gn_load(dtype, table + (found[i] + span / 2 - 1) * size);
            const gn_bits value = gn_load(dtype, values + i * size);
            found[i] += span / 2 & -(int64_t)gn_goes_after(dtype, value, element, is_right);
        }
    }
}

static void search LOOP_PARAMETERS {
    const dtype_pair *pair = data;
    GN_WITH_CONSTANT_DTYPE(pair->from, search_typed, argument, (int64_t *)argument[4], *count);
}

// For these four: the positions, and then the two halves of the key.
static gn_uint128 key_in(char **argument) {
    return (gn_uint128){gn_load(GN_UINT64, argument[1]), gn_load(GN_UINT64, argument[2])};
}

// Neighbouring positions share a block.
static void random_bits LOOP_PARAMETERS {
    const gn_uint128 key = key_in(argument);
    const uint64_t *positions = (const uint64_t *)argument[0];
    gn_block block = gn_philox_block(positions[0] / 4, key);
    for (int64_t i = 0; i < *count; i++) {
        if (i > 0 && positions[i] / 4 != positions[i - 1] / 4) {
            block = gn_philox_block(positions[i] / 4, key);
        }
        gn_store(GN_UINT64, argument[3] + i * 8, gn_word_of(block, positions[i] % 4));
    }
}

static void random_below LOOP_PARAMETERS {
    const gn_uint128 key = key_in(argument);
    for (int64_t i = 0; i < *count; i++) {
        gn_store(GN_UINT64, argument[4] + i * 8,
                 gn_random_below(gn_load(GN_UINT64, argument[0] + i * 8), key,
                                 gn_load(GN_UINT64, argument[3] + i * stride[3])));
    }
}

GN_INLINE void draw(bool is_normal, const uint64_t *positions, gn_uint128 key,
                    double *restrict result, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        result[i] = is_normal
                        ? gn_coordinate(gn_random_point(positions[i] / 2, key), positions[i] % 2)
                        : gn_random_exponential(positions[i], key);
    }
}

// Neighbouring positions share a point, which is most of the work.
GN_INLINE void draw_normal(const uint64_t *positions, gn_uint128 key, double *restrict result,
                           int64_t count) {
    uint64_t strays = positions[0] % 2;
    for (int64_t i = 0; i < count; i++) {
        strays |= positions[i] - positions[0] - (uint64_t)i;
    }
    const int64_t pairs = strays ? 0 : count / 2;
    for (int64_t i = 0; i < pairs; i++) {
        const gn_polar point = gn_random_point(positions[0] / 2 + (uint64_t)i, key);
        result[2 * i] = gn_coordinate(point, false);
        result[2 * i + 1] = gn_coordinate(point, true);
    }
    draw(true, positions + 2 * pairs, key, result + 2 * pairs, count - 2 * pairs);
}

GN_PER_SIMD_LEVEL(random_normal, LOOP_PARAMETERS,
                  draw_normal((uint64_t *)argument[0], key_in(argument), (double *)argument[3],
                              *count));
GN_PER_SIMD_LEVEL(random_exponential, LOOP_PARAMETERS,
                  draw(false, (uint64_t *)argument[0], key_in(argument), (double *)argument[3],
                       *count));
GN_PER_SIMD_LEVEL(spread, LOOP_PARAMETERS,
                  GN_WITH_CONSTANT_DTYPE(result_of(data), spread_typed, argument[0], argument[1],
                                         *count));
GN_PER_SIMD_LEVEL(where, LOOP_PARAMETERS,
                  where_sized(gn_dtype_size(result_of(data)), argument, *count));
GN_PER_SIMD_LEVEL(multiply_add, LOOP_PARAMETERS,
                  GN_WITH_CONSTANT_DTYPE(result_of(data), multiply_add_typed, argument, argument[3],
                                         *count));

static dtype_pair pairs[GN_DTYPES][GN_DTYPES];

__attribute__((constructor)) static void list_pairs(void) {
    for (int from = 0; from < GN_DTYPES; from++) {
        for (int to = 0; to < GN_DTYPES; to++) {
            pairs[from][to] = (dtype_pair){(gn_dtype)from, (gn_dtype)to};
        }
    }
}

// `pattern` has a letter for each argument, the result last. Its dtype is: 's', the result's; 'b',
// bool; 'w', one of eight bytes; 'a', any. It is uniform only if the result is, unless the letter
// is a capital: then only its first element is read, or its stride is heeded.
static bool takes(const char *pattern, const gn_tape_entry *entry) {
    const int last = entry->arguments - 1;
    bool fits = (int)strlen(pattern) == entry->arguments;
    for (int i = 0; fits && i <= last; i++) {
        const gn_dtype dtype = entry->dtype[i];
        const int letter = tolower(pattern[i]);
        fits = letter == 'a' || dtype == (letter == 'b' ? GN_BOOL : entry->dtype[last]);
        fits = letter == 'w' ? gn_dtype_size(dtype) == 8 : fits;
        fits &= letter != pattern[i] || entry->stride[i] || !entry->stride[last];
    }
    return fits;
}

bool gn_own_loop(const char *name, gn_tape_entry *entry) {
    const struct {
        const char *name;
        const char *pattern;
        gn_loop loop;
        int tables;
    } loops[] = {
        {"cast", "as", cast, 0},
        {"reinterpret", "ww", reinterpret, 0},
        {"spread", "Ss", spread[gn_simd_level], 0},
        {"where", "bsss", where[gn_simd_level], 0},
        {"multiply_add", "ssss", multiply_add[gn_simd_level], 0},
        {"integer_power", "sss", integer_power, 0},
        {"interp", "wWWWw", interp, 2},
        {"gather", "wWWSs", gather, 1},
        {"search", "aWWBw", search, 1},
        {"random_bits", "wWWw", random_bits, 0},
        {"random_below", "wWWWw", random_below, 0},
        {"random_normal", "wWWw", random_normal[gn_simd_level], 0},
        {"random_exponential", "wWWw", random_exponential[gn_simd_level], 0},
    };
    const gn_dtype result = entry->dtype[entry->arguments - 1];
    for (size_t i = 0; i < sizeof loops / sizeof *loops; i++) {
        if (strcmp(name, loops[i].name) == 0) {
            entry->loop = loops[i].loop;
            entry->data = &pairs[entry->dtype[0]][result];
            entry->tables = loops[i].tables;
            entry->table_dtype = entry->loop == search ? entry->dtype[0] : result;
            return takes(loops[i].pattern, entry);
        }
    }
    return false;
}
