// NumPy's own random numbers: the same words, made into numbers in the same ways. The generators
// are PCG64 (O'Neill, 2014) and the twister (Matsumoto and Nishimura, 1998).
#pragma once

#include "portable/random.h"

typedef enum {
    GN_PCG_UNIFORM,
    GN_PCG_NORMAL, // by a ziggurat (Marsaglia and Tsang, 2000)
    GN_TWISTER_UNIFORM,
    GN_TWISTER_NORMAL, // by the polar method, in pairs
} gn_draw_method;

enum {
    GN_LAYERS = 256,
    GN_TWISTER_WORDS = 624,
    GN_TWISTER_REACH = 397,
    GN_LEAD = 8, // words
};

typedef struct {
    double width;  // for one unit of a word's 52 bits
    double inside; // so many units lie under the layer above, give or take a few
    double height;
} gn_layer;

// A draw's table is one of these two.
typedef struct {
    gn_uint128 state;
    gn_uint128 increment;
    gn_layer layer[GN_LAYERS];
} gn_pcg_table;

typedef struct {
    uint64_t position;
    uint64_t key[GN_TWISTER_WORDS];
} gn_twister_table;

// It follows the numbers, as more of them. Only a twister's has a key.
enum {
    GN_END_POSITION,  // the words that PCG64 has given, or the twister's place; -1 if they ran out
    GN_END_IS_UNSURE, // then NumPy must make the draw
    GN_END_KEY,
};

GN_INLINE int64_t gn_ending_length(gn_draw_method method) {
    return GN_END_KEY + (method >= GN_TWISTER_UNIFORM ? GN_TWISTER_WORDS : 0);
}

// x becomes x * factor + addend.
typedef struct {
    gn_uint128 factor;
    gn_uint128 addend;
} gn_leap;

GN_INLINE gn_uint128 gn_leapt(gn_uint128 x, gn_leap leap) {
    const uint64_t low = x.low * leap.factor.low + leap.addend.low;
    const gn_uint128 next = {low, gn_high_product(x.low, leap.factor.low) +
                                      x.low * leap.factor.high + x.high * leap.factor.low +
                                      leap.addend.high + (low < leap.addend.low)};
    return next;
}

GN_INLINE gn_leap gn_then(gn_leap first, gn_leap second) {
    const gn_leap scaling = {second.factor, {0, 0}};
    const gn_leap both = {gn_leapt(first.factor, scaling), gn_leapt(first.addend, second)};
    return both;
}

GN_INLINE gn_leap gn_pcg_step(gn_uint128 increment) {
    const gn_leap step = {{0x4385DF649FCCF645ULL, 0x2360ED051FC65DA4ULL}, increment};
    return step;
}

GN_INLINE gn_leap gn_pcg_steps(gn_uint128 increment, int64_t count) {
    gn_leap all = {{1, 0}, {0, 0}};
    for (gn_leap power = gn_pcg_step(increment); count; count >>= 1) {
        all = count & 1 ? gn_then(all, power) : all;
        power = gn_then(power, power);
    }
    return all;
}

typedef struct {
    gn_uint128 state;
    gn_uint128 increment;
    int64_t position;
} gn_pcg;

GN_INLINE gn_pcg gn_pcg_at(const gn_pcg_table *table, int64_t position) {
    const gn_pcg pcg = {gn_leapt(table->state, gn_pcg_steps(table->increment, position)),
                        table->increment, position};
    return pcg;
}

GN_INLINE uint64_t gn_pcg_word(gn_uint128 state) {
    const uint64_t folded = state.high ^ state.low;
    const uint64_t turn = state.high >> 58;
    return folded >> turn | folded << (-turn & 63);
}

GN_INLINE uint64_t gn_pcg_next(gn_pcg *pcg) {
    pcg->position++;
    pcg->state = gn_leapt(pcg->state, gn_pcg_step(pcg->increment));
    return gn_pcg_word(pcg->state);
}

GN_INLINE double gn_unit_of(uint64_t word) {
    return (double)(int64_t)(word >> 11) * 0x1p-53;
}

// What comes of the attempts that start within a run of words.
typedef struct {
    int64_t count; // of numbers
    int64_t entry; // where the first attempt starts
    int64_t exit;  // where the next one would
    bool is_unsure;
} gn_attempts;

// Another library's exp or log, or the last bits of our layers, could turn a close comparison.
GN_INLINE bool gn_is_below(double a, double b, bool *is_unsure) {
    *is_unsure |= fabs(a - b) <= 0x1p-46 * b;
    return a < b;
}

// For the one attempt in seventy that takes more words. Returns whether it gives a number.
GN_INLINE bool gn_settle_normal(gn_pcg *pcg, const gn_layer *layers, uint64_t word, double *x,
                                bool *is_unsure) {
    const gn_layer *layer = &layers[word % GN_LAYERS];
    if (layer != layers) {
        const double height =
            (layer[-1].height - layer->height) * gn_unit_of(gn_pcg_next(pcg)) + layer->height;
        return gn_is_below(height, exp(-0.5 * *x * *x), is_unsure);
    }
    for (;;) {
        const double beyond = -0.27366123732975828 * log1p(-gn_unit_of(gn_pcg_next(pcg)));
        if (gn_is_below(beyond * beyond, -2 * log1p(-gn_unit_of(gn_pcg_next(pcg))), is_unsure)) {
            *x = (3.6541528853610088 + beyond) * (word >> 17 & 1 ? -1 : 1);
            return true;
        }
    }
}

GN_INLINE bool gn_attempt_normal(gn_pcg *pcg, const gn_layer *layers, double *x, bool *is_unsure) {
    const uint64_t word = gn_pcg_next(pcg);
    const gn_layer *layer = &layers[word % GN_LAYERS];
    const double units = (double)(int64_t)(word >> 9 & ((1ULL << 52) - 1));
    *x = gn_double_of(gn_double_bits(units * layer->width) | word >> 8 << 63);
    if (__builtin_expect(units < layer->inside - 64, 1)) {
        return true;
    }
    *is_unsure |= units < layer->inside + 64;
    return gn_settle_normal(pcg, layers, word, x, is_unsure);
}

// Which words start an attempt depends on all before them. But attempts from a wrong word soon fall
// in with the true ones, so this starts a few words early. The caller checks that the entry is the
// exit of the run before. It stops once it has `room` numbers, and `numbers` may be NULL.
GN_INLINE gn_attempts gn_take_normals(const gn_pcg_table *table, int64_t begin, int64_t end,
                                      double *numbers, int64_t room) {
    gn_pcg pcg = gn_pcg_at(table, gn_max(begin - GN_LEAD, 0));
    gn_attempts made = {0, begin, 0, false};
    while (pcg.position < end && made.count < room) {
        const bool is_own = pcg.position >= begin;
        double x = 0;
        const bool gives = gn_attempt_normal(&pcg, table->layer, &x, &made.is_unsure);
        made.entry = is_own ? made.entry : pcg.position;
        if (is_own && gives && numbers) {
            numbers[made.count] = x;
        }
        made.count += is_own && gives;
    }
    made.exit = pcg.position;
    return made;
}

// The word that takes the place of `own`. `far` lies GN_TWISTER_REACH further on.
GN_INLINE uint32_t gn_twisted(uint32_t own, uint32_t next, uint32_t far) {
    return far ^ ((own & 0x80000000U) | (next & 0x7fffffffU)) >> 1 ^ (-(next & 1) & 0x9908b0dfU);
}

GN_INLINE uint32_t gn_tempered(uint32_t word) {
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680U;
    word ^= word << 15 & 0xefc60000U;
    return word ^ word >> 18;
}

GN_INLINE double gn_twister_unit(uint32_t first, uint32_t second) {
    return (int32_t)(gn_tempered(first) >> 5) * 0x1p-27 +
           (int32_t)(gn_tempered(second) >> 6) * 0x1p-53;
}

// A point of the square from -1 to 1 gives two numbers if this holds: its coordinates, the second
// first, times its gn_polar_factor.
GN_INLINE bool gn_is_in_disc(double x, double y) {
    const double square = x * x + y * y;
    return (square < 1) & (square > 0);
}

GN_INLINE double gn_polar_factor(double x, double y) {
    const double square = x * x + y * y;
    return sqrt(-2 * log(square) / square);
}

// A kernel's parameter.
typedef struct {
    const void *table;
    double *numbers;
    int64_t count;
    int64_t run;     // of words or points, for each thread
    uint32_t *words; // the twister's key, and then those of its next twists
    int64_t twists;
    int32_t *threads; // for each: its numbers, and how far its exit lies past its run
    int64_t *tiles;   // the numbers of each
} gn_draw;

enum {
    GN_UNIFORM_RUN = 32
};
