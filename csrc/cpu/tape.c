#include "cpu/tape.h"

#include "cpu/backend.h"
#include "cpu/chain.h"

#include <assert.h>

enum {
    STRIP = 1024,
    REGISTER_BYTES = STRIP * 8 + GN_BUFFER_GAP,
};

// The baseline has no chains.
static void (*const run_chain[GN_SIMD_AVX512 + 1])(const gn_tape_entry *, char *const *, uint64_t,
                                                   int64_t) = {
    [GN_SIMD_BASELINE] = NULL,
#ifdef __x86_64__
    [GN_SIMD_AVX2] = gn_run_chain_avx2,
    [GN_SIMD_AVX512] = gn_run_chain_avx512,
#endif
};

int64_t gn_register_bytes(const gn_formula *formula) {
    return (int64_t)formula->registers * REGISTER_BYTES;
}

static void run_loop(const gn_tape_entry *entry, char *const *place, int64_t size) {
    assert(entry->arguments > 0 && entry->arguments <= GN_MAX_ENTRY_ARGUMENTS);
    char *argument[GN_MAX_ENTRY_ARGUMENTS];
    for (int i = 0; i < entry->arguments; i++) {
        argument[i] = place[entry->place[i]];
    }
    const intptr_t count = entry->stride[entry->arguments - 1] ? size : 1;
    entry->loop(argument, &count, entry->stride, entry->data);
}

static void run_strip(const gn_formula *formula, char *const *place, uint64_t repeated,
                      int64_t size, const gn_cancel_token *token) {
    const gn_tape_entry *end = formula->entry + formula->entries;
    const gn_compiled_tape *compiled = formula->compilation->tape;
    compiled = compiled && compiled->repeated == repeated ? compiled : NULL;
    for (const gn_tape_entry *entry = formula->entry; entry < end && !gn_is_cancelled(token);) {
        const int number = (int)(entry - formula->entry);
        const int length = compiled ? compiled->length[number] : entry->chained;
        if (!length) {
            run_loop(entry, place, size);
        } else if (compiled) {
            compiled->run(number, place, size);
        } else {
            run_chain[gn_simd_level](entry, place, repeated, size);
        }
        entry += gn_max(length, 1);
    }
}

void gn_run_tape(const gn_formula_job *job, const gn_rows *rows, int64_t length, char *registers,
                 const gn_cancel_token *token) {
    const gn_formula *formula = job->formula;
    const int arrays = formula->inputs + formula->outputs;
    char *place[arrays + formula->scalars + formula->registers];
    for (int i = 0; i < formula->scalars; i++) {
        place[arrays + i] = (char *)&job->scalars[i];
    }
    for (int i = 0; i < formula->registers; i++) {
        place[arrays + formula->scalars + i] = registers + (int64_t)i * REGISTER_BYTES;
    }
    for (int64_t row = 0; row < rows->count; row++) {
        for (int64_t done = 0; done < length; done += STRIP) {
            for (int i = 0; i < arrays; i++) {
                const int64_t skipped = rows->repeated >> i & 1 ? 0 : done * formula->stride[i];
                place[i] = rows->start[i] + row * rows->stride[i] + skipped;
            }
            run_strip(formula, place, rows->repeated, gn_min(STRIP, length - done), token);
        }
    }
}
