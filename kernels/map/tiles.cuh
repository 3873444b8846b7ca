// The skeleton for a map that finds its operands by itself. A block takes one tile at a time.
#pragma once

#include "operand.cuh"

template <class Map, class Outputs>
GN_INLINE void run_tiles(const gn_tiling &tiling, const Map &map, const Outputs & /*outputs*/) {
    for (int64_t tile = tiling.first_tile + blockIdx.x; tile < tiling.tiles; tile += gridDim.x) {
        map.run(tile);
    }
}
