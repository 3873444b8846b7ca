#include "record/table.h"

// Most traces fit in these, which the allocator serves from its quickest lists.
enum {
    FIRST_WORDS = 128,
    FIRST_SLOTS = 64,
    GROWTH = 4,
    SPARSEST =
        32 // slots for each record, past which it is quicker to grow them again than to clear
};

#define MIXER 0x9E3779B97F4A7C15

static uint32_t hash_of(const char *record, int64_t length) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < length; i++) {
        uint64_t word = 0;
        memcpy(&word, record + i * sizeof word, sizeof word);
        hash = (hash << 23 | hash >> 41) + word * MIXER; // no product waits for another
    }
    return (uint32_t)((hash ^ hash >> 32) * MIXER >> 32);
}

int64_t gntr_append(gntr_table *table, const void *record, int64_t length) {
    if (table->used + length > table->capacity) {
        const int64_t needed = table->used + length;
        const int64_t capacity = needed > FIRST_WORDS ? GROWTH * needed : FIRST_WORDS;
        int64_t *words =
            needed < UINT32_MAX ? PyMem_Realloc(table->words, capacity * sizeof *words) : NULL;
        if (!words) {
            PyErr_NoMemory();
            return -1;
        }
        table->words = words;
        table->capacity = capacity;
    }
    memcpy(table->words + table->used, record, length * sizeof *table->words);
    table->used += length;
    return table->used - length;
}

static bool add_slots(gntr_table *table) {
    const int64_t count = table->slot_count ? GROWTH * table->slot_count : FIRST_SLOTS;
    gntr_slot *slots = PyMem_Calloc(count, sizeof *slots);
    if (!slots) {
        PyErr_NoMemory();
        return false;
    }
    for (int64_t old = 0; old < table->slot_count; old++) {
        int64_t at = table->slots[old].hash & (count - 1);
        while (table->slots[old].end && slots[at].end) {
            at = (at + 1) & (count - 1);
        }
        slots[at] = table->slots[old].end ? table->slots[old] : slots[at];
    }
    PyMem_Free(table->slots);
    table->slots = slots;
    table->slot_count = count;
    return true;
}

int64_t gntr_intern(gntr_table *table, const void *record, int64_t length) {
    if (2 * table->records >= table->slot_count && !add_slots(table)) {
        return -1;
    }
    const uint32_t hash = hash_of(record, length);
    const int64_t mask = table->slot_count - 1;
    int64_t at = hash & mask;
    for (; table->slots[at].end; at = (at + 1) & mask) {
        const int64_t start = table->slots[at].end - length;
        if (table->slots[at].hash == hash && start >= 0 &&
            memcmp(table->words + start, record, length * sizeof *table->words) == 0) {
            return start;
        }
    }
    const int64_t start = gntr_append(table, record, length);
    if (start >= 0) {
        table->slots[at] = (gntr_slot){hash, (uint32_t)table->used};
        table->records++;
    }
    return start;
}

void gntr_table_clear(gntr_table *table) {
    if (table->slot_count > SPARSEST * (table->records + FIRST_SLOTS)) {
        PyMem_Free(table->slots);
        table->slots = NULL;
        table->slot_count = 0;
    } else if (table->slots) {
        memset(table->slots, 0, table->slot_count * sizeof *table->slots);
    }
    table->used = 0;
    table->records = 0;
}

void gntr_table_free(gntr_table *table) {
    PyMem_Free(table->words);
    PyMem_Free(table->slots);
}
