// NumPy hands float64 sines to the C library, one at a time. glibc states that its own are within
// 0.55 ulp, so wherever the exact sine lies within 0.45 ulp of a double, they can only be that
// double. A SIMD loop in extra precision settles those nine in ten, and NumPy's loop is asked for
// the rest.
#include "cpu/sine.h"

#include "cpu/simd.h"

enum {
    BLOCK = 64, // the bits of a mask
    FEWEST = 8, // elements that repay the detour
    TERMS = 10,
    PRECISE_TERMS = 3,
    PROBES = 4096,
};

// The sum of two doubles, of which `low` is of the order of the last bit of `high`.
typedef struct {
    double high;
    double low;
} pair;

static const pair quarter_turn = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54};

// Within these, two doubles of pi leave the remainder accurate to 0.001 ulp.
static const double largest_angle = 0x1p26;
static const double smallest_remainder = 0x1p-20;

// 0.5 / 0.446, which leaves 0.004 ulp for our own error.
static const double doubt = 1.121;

// The terms of sin(r) / r and of cos(r), as Taylor series in r * r, are 1 over these.
static const double divisors[TERMS][2] = {
    {1, 1},
    {-6, -2},
    {120, 24},
    {-5040, -720},
    {362880, 40320},
    {-39916800, -3628800},
    {6227020800, 479001600},
    {-1307674368000, -87178291200},
    {355687428096000, 20922789888000},
    {-121645100408832000.0, -6402373705728000},
};

GN_INLINE pair inverse(double divisor) {
    const double high = 1 / divisor;
    return (pair){high, fma(-high, divisor, 1) / divisor};
}

// By a mask of ones or zeros. Given a condition, the compiler would compute everything both ways.
GN_INLINE double choose(uint64_t mask, double if_set, double if_clear) {
    const uint64_t differing = gn_double_bits(if_set) ^ gn_double_bits(if_clear);
    return gn_double_of(gn_double_bits(if_clear) ^ (mask & differing));
}

GN_INLINE pair term(int number, uint64_t cosine) {
    const pair of_sine = inverse(divisors[number][0]);
    const pair of_cosine = inverse(divisors[number][1]);
    return (pair){choose(cosine, of_cosine.high, of_sine.high),
                  choose(cosine, of_cosine.low, of_sine.low)};
}

GN_INLINE pair times(pair a, pair b) {
    const double high = a.high * b.high;
    return (pair){high, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -high)))};
}

// a * b + c, where the product is at most half of c.
GN_INLINE pair times_plus(pair a, pair b, pair c) {
    const double high = fma(a.high, b.high, c.high);
    const double lost = fma(a.high, b.high, c.high - high);
    return (pair){high, lost + fma(a.high, b.low, fma(a.low, b.high, c.low))};
}

// A block on its way through the loops below. One long loop would wait for its own results.
typedef struct {
    uint64_t quadrant[BLOCK];
    double high[BLOCK]; // of what remains of the angle
    double low[BLOCK];
    double series[BLOCK]; // without its first terms
} block;

GN_INLINE uint64_t cosine_mask(uint64_t quadrant) {
    return -(quadrant & 1);
}

GN_INLINE void reduce_angles(const double *x, int count, uint64_t turns, block *restrict b) {
    const double to_integer = 0x1.8p52; // adding it leaves a whole number in the lowest bits
    for (int i = 0; i < count; i++) {
        const double angle = fabs(x[i]) < largest_angle ? x[i] : 0; // 0 is out of range too
        const double counted = fma(angle, 1 / quarter_turn.high, to_integer);
        const double whole = counted - to_integer;
        const double rough = fma(-whole, quarter_turn.high, angle);
        b->quadrant[i] = gn_double_bits(counted) + turns;
        b->high[i] = fma(-whole, quarter_turn.low, rough);
        b->low[i] = fma(-whole, quarter_turn.low, rough - b->high[i]);
    }
}

GN_INLINE void sum_small_terms(int count, block *b) {
    for (int i = 0; i < count; i++) {
        const uint64_t cosine = cosine_mask(b->quadrant[i]);
        double series = term(TERMS - 1, cosine).high;
#pragma GCC unroll TERMS
        for (int number = TERMS - 2; number >= PRECISE_TERMS; number--) {
            series = fma(series, b->high[i] * b->high[i], term(number, cosine).high);
        }
        b->series[i] = series;
    }
}

// Returns a bit for each sine that the C library might round otherwise.
GN_INLINE uint64_t finish_sines(const block *b, int count, double *restrict sines) {
    uint64_t doubtful = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t cosine = cosine_mask(b->quadrant[i]);
        const pair remainder = {b->high[i], b->low[i]};
        const pair square = times(remainder, remainder);
        pair series = {b->series[i], 0};
#pragma GCC unroll PRECISE_TERMS
        for (int number = PRECISE_TERMS - 1; number >= 0; number--) {
            series = times_plus(square, series, term(number, cosine));
        }
        const pair factor = {choose(cosine, 1, remainder.high), choose(cosine, 0, remainder.low)};
        const pair sine = times(factor, series);
        const double rounded = sine.high + sine.low;
        const double error = (sine.high - rounded) + sine.low;
        sines[i] = gn_double_of(gn_double_bits(rounded) ^ (b->quadrant[i] >> 1 << 63));
        const uint64_t near_a_tie = fma(error, doubt, rounded) != rounded;
        const uint64_t out_of_range = fabs(remainder.high) < smallest_remainder;
        doubtful |= (near_a_tie | out_of_range) << i;
    }
    return doubtful;
}

// sin(x + turns * pi / 2)
GN_INLINE void estimate(const double *x, int count, uint64_t turns, double *sines,
                        uint64_t *doubtful) {
    block b;
    reduce_angles(x, count, turns, &b);
    sum_small_terms(count, &b);
    *doubtful = finish_sines(&b, count, sines);
}

GN_PER_SIMD_LEVEL(estimates,
                  (const double *x, int count, uint64_t turns, double *sines, uint64_t *doubtful),
                  estimate(x, count, turns, sines, doubtful));

typedef struct {
    const char *name;
    uint64_t turns;
    gn_loop numpy; // NULL until it has been probed
    void *data;
    bool agrees;
} function;

static void ask_numpy(const function *f, const double *x, double *sines, intptr_t count) {
    const intptr_t strides[] = {sizeof *x, sizeof *sines};
    f->numpy((char *[]){(char *)x, (char *)sines}, &count, strides, f->data);
}

static void fill_block(const function *f, const double *x, double *sines, int count) {
    uint64_t doubtful = 0;
    estimates[gn_simd_level](x, count, f->turns, sines, &doubtful);
    double questions[BLOCK];
    double answers[BLOCK];
    int asked = 0;
    for (uint64_t left = doubtful; left; left &= left - 1) {
        questions[asked++] = x[__builtin_ctzll(left)];
    }
    ask_numpy(f, questions, answers, asked);
    const double *answer = answers;
    for (uint64_t left = doubtful; left; left &= left - 1) {
        sines[__builtin_ctzll(left)] = *answer++;
    }
}

static void quick_loop(char **argument, const intptr_t *count, const intptr_t *stride, void *data) {
    (void)stride;
    const double *x = (const double *)argument[0];
    double *sines = (double *)argument[1];
    for (int64_t done = 0; done < *count; done += BLOCK) {
        const int some = (int)gn_min(BLOCK, *count - done);
        // Huge angles come in runs, and wide vectors would only slow the processor's clock for
        // them.
        if (some >= FEWEST && fabs(x[done]) < largest_angle) {
            fill_block(data, x + done, sines + done, some);
        } else {
            ask_numpy(data, x + done, sines + done, some);
        }
    }
}

// Another C library, or a NumPy with a SIMD sine of its own, may stray further than glibc.
static bool agrees_with_numpy(const function *f) {
    bool same = true;
    for (int done = 0; same && done < PROBES; done += BLOCK) {
        double x[BLOCK];
        double ours[BLOCK];
        double theirs[BLOCK];
        for (int i = 0; i < BLOCK; i++) {
            x[i] = 0.01 * (done + i);
        }
        fill_block(f, x, ours, BLOCK);
        ask_numpy(f, x, theirs, BLOCK);
        for (int i = 0; i < BLOCK; i++) {
            same = same && ours[i] == theirs[i];
        }
    }
    return same;
}

void gn_quicken_sine(const char *name, gn_tape_entry *entry) {
    static function functions[] = {{.name = "sin", .turns = 0}, {.name = "cos", .turns = 1}};
    for (function *f = functions; f < functions + sizeof functions / sizeof *functions; f++) {
        // The baseline has no fused multiply-add.
        if (strcmp(name, f->name) != 0 || gn_simd_level == GN_SIMD_BASELINE) {
            continue;
        }
        if (!f->numpy) {
            f->numpy = entry->loop;
            f->data = entry->data;
            f->agrees = agrees_with_numpy(f);
        }
        if (f->agrees) {
            entry->loop = quick_loop;
            entry->data = f;
        }
    }
}
