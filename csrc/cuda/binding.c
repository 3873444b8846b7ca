#include "cuda/binding.h"

int gn_walk_bytes(int rank) {
    return (int)(sizeof(int64_t) + rank * sizeof(gn_walk_axis));
}

int gn_form_bytes(const gn_operand_form *form) {
    int bytes = sizeof(char *);
    for (int group = 0; group < GN_GROUPS; group++) {
        bytes += gn_walk_bytes(form->rank[group]) + form->seams[group] * (int)sizeof(gn_seam_place);
    }
    return bytes;
}

gn_divisor gn_divisor_for(int64_t value) {
    const int shift = gn_ceil_log2(value);
    const unsigned __int128 excess = (1ULL << shift) - (uint64_t)value;
    return (gn_divisor){value, (uint64_t)((excess << 64) / (uint64_t)value) + 1, shift};
}

static bool resident_is_packed(const gn_operand *operand, int group, int width) {
    const int64_t size = gn_dtype_size(operand->dtype);
    const gn_walk *along = &operand->walk[group];
    if (gn_walk_step(along) != size ||
        (along->rank > 1 && along->extent[along->rank - 1] % width != 0)) {
        return false;
    }
    uint64_t all_offsets = (uintptr_t)operand->data;
    for (int i = 0; i < operand->seams; i++) {
        const gn_seam *seam = &operand->seam[i];
        all_offsets |= (uint64_t)seam->jump;
        if (seam->group == group && seam->cut % width != 0) {
            return false;
        }
    }
    for (int g = 0; g < GN_GROUPS; g++) {
        const int other_axes = operand->walk[g].rank - (g == group);
        for (int axis = 0; axis < other_axes; axis++) {
            all_offsets |= (uint64_t)operand->walk[g].stride[axis];
        }
    }
    return all_offsets % (uint64_t)gn_min(width * size, 16) == 0;
}

static bool staged_is_packed(const gn_operand *operand, const gn_box *box, int group, int width) {
    bool one_row = true;
    for (int g = 0; g < GN_GROUPS; g++) {
        one_row = one_row && (g == group || operand->walk[g].rank == 0);
    }
    return one_row || box->count[group] % width == 0;
}

bool gn_is_broadcast(const gn_operand *operand, const gn_box *box) {
    bool broadcast = false;
    for (int g = 0; g < GN_GROUPS; g++) {
        broadcast = broadcast || (operand->walk[g].rank == 0 && box->count[g] > 1);
    }
    return broadcast;
}

gn_packing gn_packing_of(const gn_operand *operand, const gn_box *box, int group, int width) {
    if (operand->counting) {
        return GN_COUNTING;
    }
    if (operand->walk[group].rank == 0) {
        return GN_REPEATED;
    }
    const bool packed = operand->on_gpu ? resident_is_packed(operand, group, width)
                                        : staged_is_packed(operand, box, group, width);
    return packed ? GN_PACKED : GN_SCATTERED;
}

gn_operand_form gn_describe(const gn_operand *operand, const gn_box *box, int group, int width) {
    gn_operand_form form = {.dtype = operand->dtype,
                            .reused = operand->shared || gn_is_broadcast(operand, box)};
    for (int g = 0; g < GN_GROUPS; g++) {
        const int rank = operand->walk[g].rank;
        form.rank[g] = operand->on_gpu && rank > 1 ? rank : 1;
    }
    for (int i = 0; i < operand->seams; i++) {
        form.seams[operand->seam[i].group]++;
    }
    form.packing =
        width == 1 && !operand->counting ? GN_SCATTERED : gn_packing_of(operand, box, group, width);
    return form;
}

static int64_t *put_axis(int64_t *word, gn_divisor extent, int64_t stride) {
    const gn_walk_axis axis = {extent, stride};
    memcpy(word, &axis, sizeof axis);
    return word + sizeof axis / sizeof *word;
}

// Kernels never divide by the slowest extent.
static const gn_divisor slowest = {0, 0, 0};

static int64_t *put_walk(int64_t *word, const gn_walk *walk, int64_t begin) {
    *word++ = begin;
    word = put_axis(word, slowest, walk->rank ? walk->stride[0] : 0);
    for (int axis = 1; axis < walk->rank; axis++) {
        word = put_axis(word, gn_divisor_for(walk->extent[axis]), walk->stride[axis]);
    }
    return word;
}

void gn_bind_walk(const gn_walk *walk, int64_t begin, gn_words *words) {
    put_walk(words->word, walk, begin);
}

void gn_bind_resident(const gn_operand *operand, const gn_box *piece, gn_words *words) {
    int64_t base = (intptr_t)operand->data;
    int64_t *word = &words->word[1];
    for (int group = 0; group < GN_GROUPS; group++) {
        const gn_walk *walk = &operand->walk[group];
        base += walk->rank == 1 ? piece->begin[group] * walk->stride[0] : 0;
        word = put_walk(word, walk, piece->begin[group]);
    }
    for (int i = 0; i < operand->seams; i++) {
        const gn_seam *seam = &operand->seam[i];
        const gn_seam_place place = {gn_divisor_for(seam->period), seam->cut, seam->jump};
        memcpy(word, &place, sizeof place);
        word += sizeof place / sizeof *word;
    }
    words->word[0] = base;
}

void gn_bind_staged(const char *address, const int64_t stride[GN_GROUPS], gn_words *words) {
    int64_t *word = words->word;
    *word++ = (intptr_t)address;
    for (int group = 0; group < GN_GROUPS; group++) {
        *word++ = 0;
        word = put_axis(word, slowest, stride[group]);
    }
}
