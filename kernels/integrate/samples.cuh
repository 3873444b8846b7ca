// What both skeletons for integrals need of their operands and their integrand.
#pragma once

#include "operand.cuh"

template <class Input>
GN_INLINE auto load_one(const Input &input, int64_t member) {
    Pack<Input::DTYPE, 1> pack;
    input.template load<1, GN_INNER>({{0, 0, member}}, pack, 0);
    return pack;
}

GN_INLINE Pack<GN_FLOAT64, 1> as_point(double x) {
    return {{gn_double_bits(x)}};
}

// Writes the first COUNT of an integrand's outputs, `spacing` apart.
template <int COUNT, class Values>
GN_INLINE void unpack(const Values &values, double *to, int spacing) {
    if constexpr (COUNT > 0) {
        to[(COUNT - 1) * spacing] = gn_double_of(pick<COUNT - 1>(values).get(0));
        unpack<COUNT - 1>(values, to, spacing);
    }
}
