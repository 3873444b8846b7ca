// The skeleton for scans. A block takes some sequences from end to end. If there are too few for
// that, it takes one chunk of them twice: for its total, and then for its results.
#pragma once

#include "scan/chain.cuh"

template <class Map>
struct Scanning {
    gn_scan_pass pass;
    Map map;
};

// A thread maps AT_ONCE elements side by side.
template <bool INTERLEAVED, int AT_ONCE, class Tile, class Value, class Map, class... Inputs>
GN_INLINE void fill_tile(const Tile &tile, Value *values, const Map &map, const Inputs &...inputs) {
#pragma unroll 1
    for (int turn = 0; turn < GN_SCAN_RUN; turn += AT_ONCE) {
        const auto mapped = map(tile.template load<INTERLEAVED, AT_ONCE>(inputs, turn)...);
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            values[tile.template slot<INTERLEAVED>(turn + i)] = mapped.element[i];
        }
    }
}

template <int OP_, int DTYPE_, int AT_ONCE, int ALONG, class Positions, class Map, class Outputs,
          class... Inputs>
GN_INLINE void scan_sequences(const gn_tiling &tiling, const Positions & /*unused*/,
                              const Scanning<Map> &scanning, const Outputs &outputs,
                              const Inputs &...inputs) {
    constexpr auto OP = static_cast<gn_scan_op>(OP_);
    constexpr auto DTYPE = static_cast<gn_dtype>(DTYPE_);
    // With nothing to load, a thread maps its own run, where random numbers share their work.
    constexpr bool INTERLEAVED = ALONG && !(Inputs::COUNTING && ...);
    __shared__ typename Storage<DTYPE>::Type values[GN_BLOCK * (GN_SCAN_RUN + 1)];
    const gn_scan_pass &pass = scanning.pass;
    const gn_running nothing = gn_scan_start(OP, DTYPE);
    for (int64_t next = tiling.first_tile + blockIdx.x; next < tiling.tiles; next += gridDim.x) {
        const int64_t number = take_ticket(pass.links, next);
        const int64_t chunk = divide(number, tiling.outer_tiles);
        ScanTile<ALONG != 0> tile(tiling, (number - chunk * tiling.outer_tiles.value)
                                              << tiling.x_shift);
        const int64_t length = tiling.count[GN_REDUCED];
        const int64_t end = pass.links ? gn_min((chunk + 1) * GN_SCAN_CHUNK, length) : length;
        const int64_t sequence = tile.start.at[GN_OUTER] * pass.all_inner + tile.start.at[GN_INNER];
        gn_scan_carry carry = {pass.goes_on && chunk == 0 ? pass.carries[sequence] : nothing,
                               nothing};
        int64_t &at = tile.start.at[GN_REDUCED];
        at = chunk * GN_SCAN_CHUNK;
        for (bool writes = !pass.links; at < end;) {
            // A tile that is the whole chunk is still there for the second time.
            if (!(writes && pass.links && tile.span() == GN_SCAN_CHUNK)) {
                fill_tile<INTERLEAVED, AT_ONCE>(tile, values, scanning.map, inputs...);
                __syncthreads();
            }
            scan_tile<OP, DTYPE>(tile, values, writes, carry);
            if (writes) {
                __syncthreads();
                outputs([&](const auto &output) { tile.store(output, values); });
                __syncthreads();
            }
            at += tile.span();
            if (!writes && at >= end) {
                gn_scan_link *links = pass.links + 1 + sequence * pass.chunks;
                carry = {look_back<OP, DTYPE>(tile, links, chunk, carry), nothing};
                at = chunk * GN_SCAN_CHUNK;
                writes = true;
            } else if (at % GN_SCAN_CHUNK == 0) {
                carry = {gn_scan_join(OP, DTYPE, carry.chunks, carry.leaves), nothing};
            }
        }
        if (pass.carries && end == length && tile.run == 0 && tile.exists) {
            pass.carries[sequence] = carry.chunks;
        }
    }
}
