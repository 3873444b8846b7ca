// Interns records of 64-bit words. They lie one after another, and a record is named by the word at
// which it starts. So the words of a table are a key that is equal for equal histories.
#pragma once

#include "python/api.h"

typedef struct {
    uint32_t hash;
    uint32_t end; // of the record; 0 if the slot is free
} gntr_slot;

// Start it zeroed.
typedef struct {
    int64_t *words;
    int64_t used;
    int64_t capacity;
    gntr_slot *slots;
    int64_t slot_count;
    int64_t records;
} gntr_table;

// Where an equal record starts, after adding it if there was none; or -1. Records of different
// lengths must differ in their first word.
int64_t gntr_intern(gntr_table *table, const void *record, int64_t length);
// Adds a record that gntr_intern will not find.
int64_t gntr_append(gntr_table *table, const void *record, int64_t length);
// It keeps its memory.
void gntr_table_clear(gntr_table *table);
void gntr_table_free(gntr_table *table);
