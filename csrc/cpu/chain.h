// A chain is a run of float arithmetic on a tape. It takes a block of elements through all its
// entries in SIMD registers, where NumPy's loops would store and load each entry's result. Every
// entry is rounded as it would be alone, so the bits are the same.
#pragma once

#include "core/formula.h"

enum {
    GN_LINKS_PER_ENTRY = 3 // at most: a load, the operation and a store
};

// What a chain does for the ufunc of that name, or GN_LINK_NONE.
gn_link_op gn_link_op_named(const char *ufunc);

// Finds the formula's chains, and what they allow. `links` is room for all of its entries'.
void gn_find_chains(gn_formula *formula, gn_link *links);

// These run the chain that begins at `entry`. The inputs in `repeated` have one value for all
// elements.
void gn_run_chain_avx2(const gn_tape_entry *entry, char *const *place, uint64_t repeated,
                       int64_t count);
void gn_run_chain_avx512(const gn_tape_entry *entry, char *const *place, uint64_t repeated,
                         int64_t count);
