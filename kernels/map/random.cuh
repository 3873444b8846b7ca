// Neighbouring random numbers share most of their work, so a thread remembers its last.
#pragma once

#include "portable/random.h"

struct Draws {
    uint64_t group = ~0ULL;
    gn_block block = {};
    gn_polar point = {};

    GN_INLINE uint64_t bits(uint64_t position, uint64_t low_key, uint64_t high_key) {
        if (position / 4 != group) {
            group = position / 4;
            block = gn_philox_block(group, {low_key, high_key});
        }
        return gn_word_of(block, position % 4);
    }

    GN_INLINE double normal(uint64_t position, uint64_t low_key, uint64_t high_key) {
        if (position / 2 != group) {
            group = position / 2;
            point = gn_random_point(group, {low_key, high_key});
        }
        return gn_coordinate(point, position % 2);
    }
};
