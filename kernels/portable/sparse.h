// Sums along the rows of a sparse matrix, as order.h has them.
#pragma once

#include "portable/dtype.h"

// Row r has the entries from starts[r] up to starts[r + 1]. Each entry gives `width` terms: its
// value times a row of x. Without columns and values, entry k gives row k of x itself.
typedef struct {
    const char *starts;
    const char *x;
    const char *columns; // or NULL
    const char *values;
    char *sums; // of int64 or float64
    int64_t rows;
    int64_t entries;
    int64_t x_rows;
    int64_t width;
} gn_sparse;

// `index` is the dtype of the starts and the columns, and `element` that of the values and x.
typedef struct {
    gn_dtype index;
    gn_dtype element;
    bool has_values;
} gn_sparse_kind;

GN_INLINE int64_t gn_sparse_index(gn_sparse_kind kind, const char *indices, int64_t place) {
    return kind.index == GN_INT32 ? ((const int32_t *)indices)[place]
                                  : ((const int64_t *)indices)[place];
}

// Nothing checks a matrix beforehand, so whatever lies outside its arrays is left out.
GN_INLINE int64_t gn_row_start(gn_sparse_kind kind, const gn_sparse *a, int64_t row) {
    return gn_min(gn_max(gn_sparse_index(kind, a->starts, row), 0), a->entries);
}

GN_INLINE gn_bits gn_sparse_element(gn_sparse_kind kind, const char *elements, int64_t place) {
    if (kind.element == GN_FLOAT32) {
        return gn_double_bits(((const float *)elements)[place]);
    }
    return kind.element == GN_FLOAT64 ? gn_double_bits(((const double *)elements)[place])
                                      : ((const gn_bits *)elements)[place];
}

GN_INLINE gn_bits gn_sparse_term(gn_sparse_kind kind, const gn_sparse *a, int64_t entry,
                                 int64_t width, int64_t column) {
    const int64_t row = kind.has_values ? gn_sparse_index(kind, a->columns, entry) : entry;
    const gn_bits x = (uint64_t)row < (uint64_t)a->x_rows
                          ? gn_sparse_element(kind, a->x, row * width + column)
                          : 0;
    if (!kind.has_values) {
        return x;
    }
    const gn_bits value = gn_sparse_element(kind, a->values, entry);
    return kind.element == GN_INT64 ? value * x
                                    : gn_double_bits(gn_double_of(value) * gn_double_of(x));
}

GN_INLINE gn_bits gn_sparse_add(gn_sparse_kind kind, gn_bits sum, gn_bits term) {
    return kind.element == GN_INT64 ? sum + term
                                    : gn_double_bits(gn_double_of(sum) + gn_double_of(term));
}
