#include "loops/blocks.h"

#include "core/memory.h"

enum {
    // NumPy's loops take buffers that touch for overlapping, and then round differently.
    BLOCK_ALIGNMENT = 64,
    LARGE_BLOCK = 1 << 16,
    FEW_BLOCKS = 256
};

// Large blocks are kept for the next batch, since new memory is slow. The GIL guards this.
static gnlp_owner *spare;

static gnlp_owner *take_spare(gnlp_owner **link, long bytes) {
    for (int tried = 0; *link && tried < FEW_BLOCKS; tried++, link = &(*link)->next) {
        gnlp_owner *owner = *link;
        if (owner->bytes >= bytes && owner->bytes / 2 <= bytes) {
            *link = owner->next;
            return owner;
        }
    }
    return NULL;
}

gnlp_owner *gnlp_add_block(gnlp_owner **owners, gnlp_owner **spares, long bytes) {
    gnlp_owner *owner = spares ? take_spare(spares, bytes) : NULL;
    bytes = owner ? owner->bytes : bytes;
    owner = owner ? owner
                  : gn_allocate((long)sizeof *owner + (bytes < 0 ? 0 : bytes + BLOCK_ALIGNMENT));
    if (owner) {
        char *data = (char *)(owner + 1);
        data += bytes < 0 ? 0 : -(uintptr_t)data % BLOCK_ALIGNMENT;
        *owner = (gnlp_owner){.memory = {data, bytes}, .bytes = bytes, .next = *owners};
        *owners = owner;
    }
    return owner;
}

gnlp_owner *gnlp_new_owner(gnlp_border *border, long bytes) {
    return gnlp_add_block(&border->owners, bytes >= LARGE_BLOCK ? &spare : NULL, bytes);
}

void gnlp_free_blocks(gnlp_owner **blocks) {
    while (*blocks) {
        gnlp_owner *owner = *blocks;
        *blocks = owner->next;
        free(owner);
    }
}

void gnlp_free_spare_blocks(void) {
    gnlp_free_blocks(&spare);
}

void gnlp_free_owners(gnlp_border *border) {
    Py_CLEAR(border->views);
    while (border->owners) {
        gnlp_owner *owner = border->owners;
        border->owners = owner->next;
        Py_XDECREF(owner->array);
        Py_XDECREF(owner->whole);
        if (owner->bytes < LARGE_BLOCK) {
            free(owner);
        } else {
            owner->next = spare;
            spare = owner;
        }
    }
}
