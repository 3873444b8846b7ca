// A formula's values for one tile, for the commands that go on to scan or scatter them.
#pragma once

#include "core/formula.h"
#include "cpu/tile.h"

// That a thread needs in scratch->extra.
int64_t gn_formula_bytes(const gn_formula *formula);

// Sets `values` to where each output lies, packed, until the thread's next tile.
void gn_formula_tile(const gn_formula_job *job, const gn_plan *plan, const gn_box *box,
                     const gn_scratch *scratch, char **values);
