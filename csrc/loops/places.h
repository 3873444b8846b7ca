// Reads a variant's places before a batch, and writes them after it.
#pragma once

#include "loops/variant.h"

typedef struct {
    gnlp_variant *variant;
    PyFrameObject *frame;
    PyObject *const *roots;
    gnlp_border border;
    long *words;
    int64_t largest; // elements in an array among them
    PyObject *result;
} gnlp_places;

// Both say whether the variant holds, or -1. The first only finds the objects, and computes
// nothing.
int gnlp_find_places(gnlp_places *places);
int gnlp_take_places(gnlp_places *places);

// Whether other code, which has had a turn, has left them alone.
bool gnlp_are_unchanged(gnlp_places *places);
bool gnlp_write_places(gnlp_places *places);
// Each is a list, the number of a type, and that type's words.
bool gnlp_append_items(gnlp_places *places, const long *words, long count);
bool gnlp_restore_places(const gnlp_places *places);
void gnlp_release_places(gnlp_places *places);
