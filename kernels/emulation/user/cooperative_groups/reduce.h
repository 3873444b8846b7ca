// The reduction of a tile.
#pragma once

#include "emulation/user/cooperative_groups.h"

namespace cooperative_groups {

template <class T>
struct plus {
    T operator()(T a, T b) const {
        return a + b;
    }
};

template <class T>
struct less {
    T operator()(T a, T b) const {
        return b < a ? b : a;
    }
};

template <class T>
struct greater {
    T operator()(T a, T b) const {
        return a < b ? b : a;
    }
};

template <class Tile, class T, class Join>
T reduce(const Tile &tile, T value, const Join &join, gn_site site = gn_emulation::here()) {
    for (int bits = Tile::size() / 2; bits > 0; bits /= 2) {
        value = join(value, tile.shfl_xor(value, bits, site));
    }
    return value;
}

} // namespace cooperative_groups
