// Copies half of a spectrum for cuFFT. The first and the middle term of a row are also among those
// of the other half, so they must be the conjugates of their mirror images. NumPy ignores what is
// not, and cuFFT does not.
#pragma once

#include "map/tiles.cuh"
#include "portable/spectrum.h"

template <class T>
struct Spectrum {
    struct alignas(2 * sizeof(T)) Complex {
        T real;
        T imag;
    };

    gn_spectrum given;

    GN_INLINE void run(int64_t tile) const {
        const int64_t place = tile * GN_BLOCK + threadIdx.x;
        if (place >= given.count) {
            return;
        }
        const auto *terms = reinterpret_cast<const Complex *>(given.from);
        const int64_t width = given.length / 2 + 1;
        const int64_t line = place / width;
        Complex term = terms[place];
        if (place == line * width || 2 * (place - line * width) == given.length) {
            const int64_t row = line % given.rows;
            const int64_t plane = line / given.rows % given.planes;
            const int64_t lines = (row ? given.rows - 2 * row : 0) +
                                  (plane ? given.planes - 2 * plane : 0) * given.rows;
            const Complex image = terms[place + lines * width];
            term = lines ? Complex{term.real / 2 + image.real / 2, term.imag / 2 - image.imag / 2}
                         : Complex{term.real, 0};
        }
        reinterpret_cast<Complex *>(given.to)[place] = term;
    }
};
